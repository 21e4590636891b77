// Plain JavaScript, so that any Node loads it whatever its flags.
export const layout = { input: { n: [Int32Array, 1] } };

const actions = {
  log() {
    for (let i = 0; i < 20; i++) {
      console.log(`log ${i}`);
      process.stdout.write(Buffer.from(`bytes ${i}\n`).toString('hex'), 'hex');
      console.error(`error ${i}`);
      process.stderr.write(Buffer.from(`bytes ${i}\n`));
    }
  },
  flood() {
    console.error('flooding');
    console.log('é'.repeat(2 ** 20));
    for (let i = 0; i < 20_000; i++) console.log(i);
  },
  write: () => process.stdout.write('written\n'),
  console: () => console.log('written'),
};

export async function producer(slots, { action, ending } = {}) {
  for await (const slot of slots) {
    actions[action]();
    if (ending === 'throw') throw new Error('boom');
    slot.publish();
    // No later tick or turn of this thread may be needed.
    if (ending === 'exit') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  }
}

export async function consumer(chunks) {
  for await (const _ of chunks);
}

export const surroundings = () => ({
  globals: ['__dirname', '__filename', 'require', 'module', 'exports', 'fs', 'os'].filter((it) => it in globalThis),
  script: process.argv[1],
  preloads: globalThis.preloads,
});
