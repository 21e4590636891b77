import { ok } from 'node:assert';
import { internals } from 'pinring';
import { embedder } from 'pinring/text';

await using embed = await embedder(process.argv[2]);
const file = Buffer.from('the cat '.repeat(5e5));
const before = process.memoryUsage.rss();
const calls = Array.from({ length: 100 }, (_, at) => {
  if (at % 10 === 0) (globalThis.Bun?.gc ?? internals.addon().collectV8Garbage)(true);
  return embed(file.toString());
});
const held = (process.memoryUsage.rss() - before) / file.length;
ok(held < 50, `It holds as much as ${held} whole texts.`);
await Promise.all(calls);
