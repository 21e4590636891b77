// A chunk is a batch of requests. Each has one row of every input, and gets one row of every output.
import { type Chunks, model, type Slots, Stream } from 'pinring';
import { byName, type Field, type Row, tensorsOf, typeOf } from './rows.ts';

type Params = { path: string; dimensions: Record<string, number>; batch: number; inputs: Field[]; outputs: Field[] };

export function layout({ inputs, outputs, batch }: Params) {
  const room = (field: Field) => [typeOf(field), batch * field.length] as const;
  return { input: byName(inputs, room), output: byName(outputs, room) };
}

export async function producer(slots: Slots<typeof layout, Record<string, Row>[]>, { inputs }: Params): Promise<void> {
  for await (const slot of slots) {
    for (const [row, request] of slot.task.entries()) {
      for (const { name, length } of inputs) slot.input[name].set(request[name] as never, row * length);
    }
    slot.publish(byName(inputs, ({ length }) => slot.task.length * length));
  }
}

export async function consumer(chunks: Chunks<typeof layout>, params: Params): Promise<void> {
  const { path, dimensions, batch, inputs, outputs } = params;
  // On a GPU a shape's first two runs are slow. So there are few shapes, and all run before serving.
  const batchSizes = Stream.current.device.startsWith('cuda') ? [batch] : [];
  for (const size of batchSizes) if (size > 1) batchSizes.push(Math.ceil(size / 2));
  const net = await model(path, { dimensions, batchSizes });
  for (const rows of batchSizes.flatMap((size) => [size, size])) await net.run(tensorsOf(inputs, rows));

  for await (const chunk of chunks) {
    try {
      const rows = chunk.input[inputs[0].name].length / inputs[0].length;
      // run() gives each output at its real length, which may differ from the one that the model declares.
      const results = await net.run(tensorsOf(inputs, rows, chunk.input));
      for (const { name, length } of outputs) {
        using data = results[name].data;
        if (data.length !== rows * length) throw new RangeError(`The length of '${name}' depends on the data.`);
        void chunk.output[name].subarray(0, data.length).write(data);
      }
    } catch (error) {
      chunk.fail(error);
    }
  }
}
