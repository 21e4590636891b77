import { ok } from 'node:assert';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { internals } from 'pinring';
import { embedder } from 'pinring/text';

const [, , name, folder] = process.argv;
const collect = () => (globalThis.Bun?.gc ?? internals.addon().collectV8Garbage)(true);

if (name === 'dropped') {
  const pid = await embedder(folder, { isolate: true }).then((embed) => embed.stats().pid);
  for (; existsSync(`/proc/${pid}`); await sleep(10)) collect();
} else if (name === 'moved') {
  process.chdir(folder);
  await using embed = await embedder('.');
  process.chdir('..');
  await embed.reload();
} else {
  await using embed = await embedder(folder);
  const file = Buffer.from('the cat '.repeat(5e5));
  const before = process.memoryUsage.rss();
  const calls = Array.from({ length: 100 }, (_, at) => {
    if (at % 10 === 0) collect();
    return embed(file.toString());
  });
  const held = (process.memoryUsage.rss() - before) / file.length;
  ok(held < 50, `It holds as much as ${held} whole texts.`);
  await Promise.all(calls);
}
