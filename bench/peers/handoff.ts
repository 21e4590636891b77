// The hand-off alone (no GPU): workers make chunks and transfer them to the main thread, which returns the buffers.
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { Worker } from 'node:worker_threads';
import type { Piscina } from 'piscina';
import { checkChunk } from './handoff-chunk.ts';
import { measure, type Runner } from './peer.ts';

interface Shape {
  bytes: number;
  fill: boolean;
  threads: number;
  buffersEach: number;
}

function openPostMessage({ bytes, fill, threads, buffersEach }: Shape): Runner {
  let unsent = 0;
  let unreceived = 0;
  let finish = (): void => {};
  // A wrong chunk or a worker's error is uncaught, which ends the process.
  const producers = Array.from({ length: threads }, (_, first) => {
    const workerData = { first, step: threads, fill };
    const worker = new Worker(new URL('./handoff-message-worker.ts', import.meta.url), { workerData });
    const idle = Array.from({ length: buffersEach }, () => new ArrayBuffer(bytes));
    const send = (): void => {
      for (; unsent > 0 && idle.length > 0; unsent--) {
        const buffer = idle.pop() as ArrayBuffer;
        worker.postMessage(buffer, [buffer]);
      }
    };
    let k = first;
    worker.on('message', (buffer: ArrayBuffer) => {
      checkChunk(buffer, k, fill);
      k += threads;
      idle.push(buffer);
      send();
      if (--unreceived === 0) finish();
    });
    return { worker, send };
  });
  return {
    run: (chunks) =>
      new Promise((resolve) => {
        unsent = unreceived = chunks;
        finish = resolve;
        for (const { send } of producers) send();
      }),
    close: () => Promise.all(producers.map(({ worker }) => worker.terminate())),
  };
}

function openPiscina(Pool: typeof Piscina, { bytes, fill, threads, buffersEach }: Shape): Runner {
  const pool = new Pool({
    filename: new URL('./handoff-piscina-worker.ts', import.meta.url).href,
    minThreads: threads,
    maxThreads: threads,
    concurrentTasksPerWorker: buffersEach,
    recordTiming: false,
  });
  let buffers = Array.from({ length: threads * buffersEach }, () => new ArrayBuffer(bytes));
  let next = 0;
  async function cycle(buffer: ArrayBuffer, end: number): Promise<ArrayBuffer> {
    while (next < end) {
      const k = next++;
      buffer = await pool.run({ buffer, k, fill }, { transferList: [buffer] });
      checkChunk(buffer, k, fill);
    }
    return buffer;
  }
  return {
    async run(chunks) {
      const end = next + chunks;
      buffers = await Promise.all(buffers.map((buffer) => cycle(buffer, end)));
    },
    close: () => pool.destroy(),
  };
}

const { values } = parseArgs({
  options: {
    peer: { type: 'string' },
    bytes: { type: 'string', default: '65536' },
    seconds: { type: 'string', default: '0.1' },
    samples: { type: 'string', default: '5' },
    fill: { type: 'boolean', default: false },
  },
});
const { peer, fill } = values;
const sizes = values.bytes.split(',').map(Number);
const seconds = Number(values.seconds);
const samples = Number(values.samples);
const positive = [...sizes, seconds, samples].every((value) => value > 0);
if ((peer !== 'postMessage' && peer !== 'piscina') || !positive || sizes.some((bytes) => bytes % 16 !== 0)) {
  console.error(
    'usage: --peer postMessage|piscina [--bytes N,N (multiples of 16)] [--seconds S] [--samples N] [--fill]',
  );
  process.exit(1);
}

let open = openPostMessage;
if (peer === 'piscina') {
  const { Piscina } = await import('piscina').catch((error: Error) => {
    console.log(JSON.stringify({ peer, skipped: `cannot import piscina: ${error.message}` }));
    process.exit(0);
  });
  open = (shape) => openPiscina(Piscina, shape);
}

for (const bytes of sizes) {
  const settings = new Map<string, () => Runner>();
  for (const [threads, buffersEach] of [
    [1, 8],
    [1, 64],
    [2, 32],
    [4, 4],
    [4, 16],
    [8, 8],
  ]) {
    if (threads > availableParallelism()) continue;
    const name = `${threads} ${threads === 1 ? 'thread' : 'threads'}, ${threads * buffersEach} buffers`;
    settings.set(name, () => open({ bytes, fill, threads, buffersEach }));
  }
  console.log(JSON.stringify({ peer, bytes, fill, ...(await measure(settings, seconds, samples)) }));
}
