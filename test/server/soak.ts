// The server's load test: `bun test/server/soak.ts [MINUTES]`, or the same with node. Good requests go among bad bodies,
// hang-ups, slow clients, reloads and killed children. Each must get the right answer or a 429, and memory must stay flat.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { embedder } from 'pinring/text';
import { scratchFolder } from '../support/index.ts';
import { cosine, sentence } from '../text/support.ts';
import { rowsOf, start, writeModels } from './support.ts';

const [EMBED, DOUBLE] = ['/v1/embeddings', '/v2/models/double/infer'];
const totalMs = 60_000 * Number(process.argv[2] ?? 10);
const below = (limit) => Math.floor(Math.random() * limit);
const pick = (list) => list[below(list.length)];

const folder = scratchFolder();
const paths = writeModels(folder.path);
const texts = Array.from({ length: 200 }, (_, at) => sentence(1 + (at % 40), at));
const embed = await embedder(paths.embed);
const vectors = await embed(texts);
await embed.close();
const server = await start([paths.embed, paths.double, '--max-queued', 24], { timeoutMs: totalMs + 120_000 });
process.on('exit', () => server.child.kill('SIGKILL'));

const counts = { right: 0, refused: 0, bad: 0, hangUps: 0, slow: 0, kills: 0, reloads: 0 };
const residentMib = [];

async function good(path, body, check) {
  const { status, json, text } = await server.ask(path, body);
  if (status === 429) return counts.refused++;
  assert.equal(status, 200, text);
  check(json);
  counts.right++;
}

function goodTexts() {
  const chosen = Array.from({ length: pick([1, 1, 4, 32]) }, () => below(texts.length));
  return good(EMBED, { input: chosen.map((at) => texts[at]), encoding_format: 'base64' }, ({ data }) => {
    for (const [at, text] of chosen.entries()) {
      const got = new Float32Array(new Uint8Array(Buffer.from(data[at].embedding, 'base64')).buffer);
      assert(cosine(got, vectors[text]) > 0.9999, 'a wrong vector');
    }
  });
}

function goodRows() {
  const rows = Array.from({ length: 1 + below(8) }, () => [below(1000), 1 + below(1000)]);
  const wanted = rows.flatMap(([a, b]) => [2 * a + b, -b]);
  return good(DOUBLE, rowsOf(...rows), ({ outputs }) => assert.deepEqual(outputs[0].data, wanted));
}

const BAD = ['{"input": [', '['.repeat(1e6), `{"input":[${'[],'.repeat(1e6)}0]}`, { input: [[-1]] }, rowsOf([1e39, 0])];

async function bad() {
  const { status } = await server.ask(pick([EMBED, DOUBLE]), pick(BAD));
  assert([400, 413, 429].includes(status), `a bad body got ${status}`);
  counts.bad++;
  await sleep(50);
}

async function hangUp() {
  const body = JSON.stringify({ input: texts });
  const socket = server.begin(EMBED, body.slice(0, pick([100, body.length])), body.length);
  await sleep(below(100));
  socket.destroy();
  counts.hangUps++;
}

async function slow() {
  const body = JSON.stringify(rowsOf([1, 2]));
  const socket = server.begin(DOUBLE, body.slice(0, 10), body.length);
  await sleep(2000);
  socket.write(body.slice(10));
  let reply = '';
  while (reply.length < 12) reply += await once(socket, 'data');
  assert.match(reply, /^HTTP\/1.1 (200|429)/);
  socket.destroy();
  counts.slow++;
}

async function disturb() {
  await sleep(15_000);
  if ((await server.ask('/health')).status !== 200) return;
  if (counts.kills > 2 * counts.reloads) counts.reloads += Number(server.child.kill('SIGHUP'));
  else counts.kills += Number(process.kill(pick(server.children()), 'SIGKILL'));
}

async function watchMemory() {
  await sleep(1000);
  residentMib.push((await server.metric('process_resident_memory_bytes')) / 2 ** 20);
}

const endMs = Date.now() + totalMs;
const clients = [
  ...Array(32).fill(goodTexts),
  ...Array(32).fill(goodRows),
  bad,
  hangUp,
  hangUp,
  slow,
  disturb,
  watchMemory,
];
await Promise.all(
  clients.map(async (client) => {
    while (Date.now() < endMs) await client();
  }),
);

const fifths = [0, 1, 2, 3, 4].map((at) => {
  const part = residentMib.filter((_, index) => Math.floor((5 * index) / residentMib.length) === at);
  return Math.round(part.sort((a, b) => a - b)[part.length >> 1]);
});
const heldBytes = await server.metric('pinring_request_memory_bytes');
const { status, stderr } = await server.stop();
folder.remove();
console.log(JSON.stringify({ ...counts, heldBytes, status, 'median MiB in each fifth': fifths }));
assert.deepEqual([heldBytes, status], [0, 0], stderr);
assert(counts.right > 0 && counts.kills > 0, 'it was too short');
assert(fifths[4] < 1.2 * Math.max(fifths[1], fifths[2]), "the server's memory grew");
