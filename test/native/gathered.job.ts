// Consumers whose work must not suffer from being gathered for a graph. `params.body` chooses one.
import { adopt, array, external, kernel, pinned, Stream } from 'pinring';

// The input is too large for its copy to join a graph, which would keep the chunks in order.
export const layout = { input: { bytes: [Uint8Array, 1 << 17] }, output: { words: [Uint32Array, 1] } };

/** For each chunk. */
export const TICKETS = 8;
const ONE = { grid: 1, block: 1 };

/** Without pointer(), as with memory that another library has allocated. */
async function addressOf(memory) {
  const where = await kernel('__global__ void where(uint32_t* of, uint64_t* to) { *to = (uint64_t)of; }', 'where');
  const address = array(BigUint64Array, 1);
  where(ONE, memory, address);
  return (await address.read())[0];
}

/** Launched once already, since a kernel's first launch is never gathered. */
async function loadSet() {
  const set = await kernel('__global__ void set(uint32_t* to, uint32_t value) { *to = value; }', 'set');
  set(ONE, array(Uint32Array, 1), 0);
  return (to, value) => set(ONE, to, value);
}

let counter;

async function takeTickets(type, member = '', pack = (address) => address) {
  const source = `struct alignas(16) Box { uint32_t other; uint32_t* address; };
    __global__ void take(${type} counter, uint32_t* to) { *to = ++*(uint32_t*)counter${member}; }`;
  const take = await kernel(source, 'take');
  counter = array(Uint32Array, 1);
  const address = pack(await addressOf(counter));
  return ({ output }) => {
    for (let i = 0; i < TICKETS; i++) take(ONE, address, output.words);
  };
}

/** Tells the test that the work is queued, and blocks the thread until the test answers. */
function block(latch) {
  Atomics.add(latch, 0, 1);
  while (Atomics.load(latch, 1) === 0) Atomics.wait(latch, 1, 0, 1);
}

const bodies = {
  addressAsPointer: () => takeTickets('uint32_t*'),
  addressAsInteger: () => takeTickets('uint64_t'),
  addressInStruct: () => takeTickets('Box', '.address', (address) => BigUint64Array.of(0n, address)),
  addressInArray: () => takeTickets('const Box*', '->address', (address) => array(BigUint64Array.of(0n, address))),

  async addressFromExternal() {
    await external({}, () => {});
    return takeTickets('uint64_t');
  },

  async launchOnWord({ word, latch }) {
    const [set, opened] = [await loadSet(), array(word)];
    return () => {
      set(opened, 1);
      block(latch);
    };
  },

  fillWord({ word, latch }) {
    const opened = array(word);
    return () => {
      opened.fill(1);
      block(latch);
    };
  },

  async watchAdopted() {
    const [set, word] = [await loadSet(), pinned(Uint32Array, 1)];
    const adopted = adopt(await addressOf(word), Uint32Array, 1);
    return () => {
      set(adopted, 1);
      while (Atomics.load(word, 0) === 0) Atomics.wait(new Int32Array(word.buffer), 0, 0, 1);
    };
  },

  // The output counts the launches that a parked stream accepted.
  async fillBacklog() {
    const [set, gate] = [await loadSet(), pinned(Uint32Array, 1)];
    // Before the batch begins, since a wait within it would end the gathering.
    Stream.current.waitValue(gate, 1);
    return async ({ output }) => {
      try {
        for (let count = 1; count <= 2 ** 21; count++) set(output.words, count);
      } catch (error) {
        if (error.code !== 'QUEUE_FULL') throw error;
      }
      Atomics.store(gate, 0, 1);
      await Stream.current.synchronize();
    };
  },
};

export async function consumer(chunks, params) {
  const body = await bodies[params.body](params);
  for await (const chunk of chunks) await body(chunk);
}
