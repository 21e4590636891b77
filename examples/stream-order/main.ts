// Launches return at once, and the legacy stream waits only for blocking streams.
import { array, kernel, Stream, synchronize } from 'pinring';
import { commandLine, fail, integer } from '../support/cli.ts';

const { values } = commandLine(
  `
Usage: npm run example -- stream-order [--cycles N]

Kernel 1 spins on the clock on a created stream, then prints. Kernel 2 prints on the legacy stream.
Both host lines come first. Then the kernels print 1, 2 if the stream is blocking, and 2, 1 if not.

  --cycles N   how long kernel 1 spins, in clock cycles (default 256M)`,
  { cycles: { type: 'string', default: '256M' } },
);
const cycles = integer('cycles', values.cycles);

const say = await kernel(
  String.raw`__global__ void say(int number, long long cycles, int* turns) {
    // In steps, since a block that is pre-empted may resume under another multiprocessor's clock.
    for (long long left = cycles, last = clock64(), now; left > 0; last = now) {
      now = clock64();
      left -= min(max(now - last, 0ll), 1ll << 24);
    }
    printf("kernel %d\n", number);
    turns[1 + atomicAdd(turns, 1)] = number;
  }`,
  'say',
);
const oneThread = { grid: 1, block: 1 };

async function show(blocking: boolean, expected: string): Promise<void> {
  console.log(`${blocking ? 'A blocking' : 'A non-blocking'} stream:`);
  // Untracked, or pinring would order the two kernels itself, since both write `turns`.
  using stream = new Stream({ blocking, track: false });
  using turns = array(Int32Array, 3);
  await synchronize();

  console.log('host: before the launches');
  stream.run(() => say(oneThread, 1, cycles, turns));
  // A short spin too: the CPU device prints at once, where a GPU keeps the text until a synchronize().
  Stream.legacy.run(() => say(oneThread, 2, Math.floor(cycles / 4), turns));
  console.log('host: after the launches');
  await synchronize(stream.device);

  const order = (await turns.read()).subarray(1).join(', ');
  if (order !== expected) fail(`The kernels ran in the order ${order}, not ${expected}. Try more --cycles.`);
}

await show(true, '1, 2');
await show(false, '2, 1');
