// Runs one shard of ONNX's backend suite on both providers, and prints how each case went. Arguments: the shard, the count.
import 'pinring/onnxruntime';
import { writeSync } from 'node:fs';
import ort from 'onnxruntime-node';
import { agree, backendCases } from '../models/backend-cases.ts';

const [shard, shards] = process.argv.slice(2).map(Number);

async function passes({ file, inputs, outputs }, provider) {
  const options = { executionProviders: [provider], intraOpNumThreads: 1, logSeverityLevel: 4 };
  const session = await ort.InferenceSession.create(file, options);
  try {
    const [given, wanted] = [inputs(), outputs()];
    const feeds = session.inputMetadata.map(({ name, type }, at) => [
      name,
      new ort.Tensor(type, given[at].data, given[at].shape),
    ]);
    const made = await session.run(Object.fromEntries(feeds));
    return wanted.every((tensor, at) => {
      const { type, data, dims } = made[session.outputNames[at]];
      return agree({ shape: dims, data: type === 'float16' ? new Uint16Array(data.buffer) : data }, tensor, type);
    });
  } finally {
    await session.release();
  }
}

for (const [at, each] of [...backendCases()].entries()) {
  if (at % shards !== shard) continue;
  writeSync(1, `${each.name} `);
  const ours = await passes(each, { name: 'pinring', cuda: { use_tf32: false } }).catch((error) => error);
  if (ours.code === 'DEVICE_FAULT') throw ours;
  const theyPass = ours !== true && (await passes(each, 'cpu').catch(() => false));
  writeSync(
    1,
    `${ours === true ? 'passed' : theyPass ? 'onlyTheirs' : 'neither'} ${String(ours.message).slice(0, 99).replace(/\s/g, ' ')}\n`,
  );
}
