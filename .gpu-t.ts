// The front alone, with a stand-in engine.
import { internals } from 'pinring';
import { TextPolicy } from './lib/text/policy.ts';
import { realTexts } from './bench/text/texts.ts';
import { PerformanceObserver } from 'node:perf_hooks';
const texts = JSON.parse(JSON.stringify(realTexts()));
const source = `let free = 0; const src = new Float32Array(1024*384); module.exports.open = async () => ({ info: { taskTokens: 32768, maxTokens: 256, dimensions: 384, bert: {}, defaultPrompt: '' }, lanes: 9, closed: new Promise(()=>{}), close: async()=>{},
 async run(items) { Buffer.from(JSON.stringify(items)); const now = performance.now(); free = Math.max(free, now) + items.length * 0.0095; await new Promise(r => setTimeout(r, free - now)); return { vectors: src.slice(0, items.length*384), lengths: items.map(() => 89), paddedTokens: 1 }; } })`;
const front = await internals.openFront({ engine: { inlined: 'x', source }, params: {}, policy: (p, l) => new TextPolicy(p, l) }, {});
const gcs = []; new PerformanceObserver((l) => { for (const e of l.getEntries()) gcs.push(`${e.detail.kind}:${e.duration.toFixed(1)}`); }).observe({ entryTypes: ['gc'] });
const { watchLoop } = await import('./bench/probes/timing.ts');
for (let lap = 0; lap < 3; lap++) { let n = 0; gcs.length = 0; const t = performance.now(), c = process.cpuUsage(), stop = watchLoop();
await Promise.all(Array.from({ length: 1000 }, async () => { while (n < 100000) await front.run(texts[n++ % texts.length]); }));
console.log((performance.now() - t).toFixed(0), 'ms; cpu', process.cpuUsage(c).user / 1000, 'p99', stop().toFixed(2), gcs.join(' ')); }
await front.close();
