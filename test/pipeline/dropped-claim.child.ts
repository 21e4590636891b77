// Drops two pipelines that each have a claim, and keeps the slot of one. Only the other may close.
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { pipeline } from 'pinring';

if (!globalThis.Bun) setFlagsFromString('--expose-gc');
const collectGarbage = globalThis.Bun ? () => Bun.gc(true) : runInNewContext('gc');

async function claim(keep) {
  const pipe = await pipeline(new URL('./probe.job.ts', import.meta.url), { producers: 0, slots: 2 });
  const slot = await pipe.claim();
  return { closed: pipe.closed, slot: keep ? slot : undefined };
}

const kept = await claim(true);
const { closed } = await claim(false);
while (await Promise.race([closed, sleep(50, true)])) collectGarbage();
await kept.slot.publish();
console.log('published');
