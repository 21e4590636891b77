// A job for any layout. Task n fills every field with n, and each output gets the input of its name.
export function layout({ input = { x: ['Int32Array', 4] }, output = input } = {}) {
  const typed = (field) => (Array.isArray(field) ? [globalThis[field[0]] ?? field[0], ...field.slice(1)] : field);
  const side = (fields) =>
    fields?.constructor === Object
      ? Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, typed(field)]))
      : fields;
  return { input: side(input), output: side(output) };
}

export function fill(slot, n) {
  for (const view of Object.values(slot.input)) view.fill(typeof view[0] === 'bigint' ? BigInt(n) : n);
  return slot;
}

export async function producer(slots) {
  for await (const slot of slots) {
    if (slot.task === 'throw') throw new Error('A producer threw.');
    if (slot.task === 'skip') slot.skip();
    else if (slot.task === 'fail') slot.fail(new Error('A slot failed.'));
    else if (Number.isInteger(slot.task)) fill(slot, slot.task).publish();
    else slot.publish(undefined, slot.task === 'crash' ? 'crash' : undefined);
  }
}

export async function consumer(chunks) {
  for await (const { input, output, meta } of chunks) {
    if (meta === 'crash') throw new Error('A consumer threw.');
    for (const [name, to] of Object.entries(output)) {
      if (Object.hasOwn(input, name)) to.write(input[name]).catch(() => {}); // the pipeline reports it too
    }
  }
}

export const ping = () => 'pong';
