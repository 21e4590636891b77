// Runs one shard of ONNX's backend suite, and prints how each case went. Arguments: the shard, and how many there are.
import { writeSync } from 'node:fs';
import { array, model } from 'pinring';
import { agree, backendCases } from './backend-cases.ts';

const [shard, shards] = process.argv.slice(2).map(Number);

async function run(net, tensors) {
  const feed = ({ name, type }, i) => [name, { shape: tensors[i].shape, data: array(tensors[i].data).view(type) }];
  const made = await net.run(Object.fromEntries(net.inputs.map(feed)));
  return Promise.all(net.outputs.map(async ({ name }) => ({ ...made[name], data: await made[name].data.read() })));
}

async function attempt({ file, inputs, outputs }) {
  using net = await model(file, { threads: 1, cuda: { use_tf32: false } });
  const [given, wanted] = [inputs(), outputs()];
  if (wanted.length !== net.outputs.length) return 'refused an output';
  const allAgree = (got, others) => got.every((tensor, i) => agree(tensor, others[i], net.outputs[i].onnxType));
  // Other floats of the same shapes. They run first, when there is no graph, and last, when there is one.
  const changed = given.map((it) => ([1, 10, 11].includes(it.type) ? { ...it, data: it.data.toReversed() } : it));
  const plain = await run(net, changed).catch(() => undefined);
  for (let lap = 0; lap < 4; lap++) if (!allAgree(await run(net, given), wanted)) return 'differs';
  const isReplayed = plain && net.stats().replayed > 0;
  return isReplayed && !allAgree(await run(net, changed), plain) ? 'replayDiffers' : 'passed';
}

for (const [at, each] of [...backendCases()].entries()) {
  if (at % shards !== shard) continue;
  writeSync(1, `${each.name} `);
  const outcome = await attempt(each).catch((error) => {
    if (error.code === 'DEVICE_FAULT') throw error;
    return `refused ${error.message.replace(/\s+/g, ' ').slice(-150)}`;
  });
  writeSync(1, `${outcome}\n`);
}
