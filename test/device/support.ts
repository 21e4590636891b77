// Latches, and the kernels that several of these files use.
import { Worker } from 'node:worker_threads';
import { array, kernel, pinned, Stream, synchronize } from 'pinring';
import { runScript } from '../support/index.ts';

// One buffer for all words, since unpinning a collected one would wait for the device in the middle of a test.
const words = pinned(BigUint64Array, 4096);
let used = 0;

/** A fresh pinned word. */
export function word(Type = Uint32Array) {
  return new Type(words.buffer, 8 * used++, 1);
}

const closed = new Set();

/** Parks the streams until the function that it returns is called. */
export function latch(...streams) {
  const gate = word();
  for (const stream of streams.length ? streams : [Stream.current]) stream.waitValue(gate, 1);
  const open = () => {
    Atomics.store(gate, 0, 1);
    closed.delete(open);
  };
  closed.add(open);
  return open;
}

/** For afterEach, so that no test begins with a stream still parked. */
export async function openLatches() {
  for (const open of closed) open();
  await synchronize(Stream.current.device);
}

/**
 * Whether an event or promise is still pending after another stream has done several round trips.
 * Work that is rightly held always gives true, however slow the machine.
 */
export async function isHeld(awaited) {
  let settled = false;
  const note = () => {
    settled = true;
  };
  (awaited.synchronize?.() ?? awaited).then(note, note);
  using other = new Stream();
  using probe = other.run(() => array(Uint8Array, 1));
  for (let i = 0; i < 4; i++) await other.run(() => probe.fill(i).read());
  await new Promise((resolve) => setTimeout(resolve, 5));
  return !settled;
}

export const listOf = async (values) => [...(await values.read())];

/** `to[i] = from[i] + amount`. */
export const loadAdd = () =>
  kernel(
    `__global__ void add(int* to, const int* from, int amount, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) to[i] = from[i] + amount;
    }`,
    'add',
  );

/** Starts peer.ts. `call(name, ...args)` runs one of its functions, one at a time. */
export function startPeer() {
  const worker = new Worker(new URL('./peer.ts', import.meta.url));
  const call = (name, ...args) =>
    new Promise((resolve, reject) => {
      worker.once('error', reject);
      worker.once('message', ({ value, error }) => {
        worker.off('error', reject);
        if (error) reject(new Error(error));
        else resolve(value);
      });
      worker.postMessage({ name, args });
    });
  return { call, end: () => worker.terminate() };
}

/** Runs one function of scenarios.ts in a new process, and adds what it returned as `value`. */
export async function scenario(name, env = {}) {
  const result = await runScript(new URL('./scenarios.ts', import.meta.url), [name], { env });
  if (result.status !== 0) throw new Error(`${name} ended with ${result.signal ?? result.status}: ${result.stderr}`);
  return { ...result, value: JSON.parse(result.stdout || 'null') };
}
