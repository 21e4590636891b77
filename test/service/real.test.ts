// Real models through service(), against onnxruntime-node's answers on the CPU.
//   PINRING_SILERO_VAD   silero_vad.onnx, from silero_vad/data in the PyPI package silero-vad (MIT)
//   PINRING_MINILM_ONNX  the folder onnx of Xenova/all-MiniLM-L6-v2 (Apache-2.0), which otherwise comes from the Hub
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openSource } from '../../lib/text/hub.ts';
import { canRunModels, ocrModels } from '../models/support.ts';
import { onGpu } from '../support/index.ts';
import { optional } from '../support/optional.ts';
import { expectClose, withService } from './support.ts';

const ort = optional('onnxruntime-node');
const { PINRING_SILERO_VAD: silero = '' } = process.env;
const TOLERANCE = onGpu ? 0.02 : 1e-3;
const LONG_MS = 180_000;

async function miniLm(name) {
  const folder = process.env.PINRING_MINILM_ONNX;
  if (folder) return join(folder, name);
  if (!canRunModels || !ort) return '';
  return openSource('Xenova/all-MiniLM-L6-v2')
    .then((source) => source.get(`onnx/${name}`))
    .catch((error) => (error.code === 'MODEL_LOAD_FAILED' ? '' : Promise.reject(error)));
}
const [plain, quantised] = await Promise.all(['model.onnx', 'model_quantized.onnx'].map(miniLm));

async function theirs(file) {
  const session = await ort.InferenceSession.create(file, { logSeverityLevel: 3, intraOpNumThreads: 1 });
  return async (inputs) => {
    const feeds = Object.entries(inputs).map(([name, { data, shape }]) => [name, new ort.Tensor(data, shape)]);
    const outputs = await session.run(Object.fromEntries(feeds));
    return Object.fromEntries(
      session.outputNames.map((name) => [name, { data: outputs[name].data, shape: outputs[name].dims }]),
    );
  };
}

describe.skipIf(!canRunModels || !ort)('service()', () => {
  test.skipIf(!existsSync(silero)).each([false, true])(
    'gives each of 50 clients of silero its own state, with isolate %s',
    (isolate) =>
      withService(silero, { isolate, cuda: { use_tf32: false } }, async (served) => {
        expect(served.batching).toEqual({ dimension: 'batch', why: null });
        const reference = await theirs(silero);
        async function client(number) {
          const [rate, length] = number % 5 ? [16_000, 576] : [8000, 288];
          const steps = [];
          let state = { data: new Float32Array(2 * 128), shape: [2, 1, 128] };
          for (let step = 0; step < 12; step++) {
            // A voice of its own pitch, with overtones.
            const sound = (_, i) => {
              const phase = (2 * Math.PI * (90 + 4 * number + 3 * step) * (step * length + i)) / rate;
              return [1, 2, 3, 5, 7].reduce((sum, overtone) => sum + Math.sin(overtone * phase) / (4 + overtone), 0);
            };
            const input = { data: Float32Array.from({ length }, sound), shape: [1, length] };
            const inputs = { input, state, sr: { data: BigInt64Array.of(BigInt(rate)), shape: [] } };
            const answer = await served.run(inputs);
            steps.push({ inputs, answer });
            state = answer.stateN;
          }
          return steps;
        }
        for (const { inputs, answer } of (
          await Promise.all(Array.from({ length: 50 }, (_, at) => client(at)))
        ).flat()) {
          const { output, stateN } = await reference(inputs);
          expectClose({ stateN: answer.stateN }, { stateN }, TOLERANCE);
          expect(Math.abs(answer.output.data[0] - output.data[0])).toBeLessThan(TOLERANCE);
        }
        expect(served.stats().meanBatch).toBeGreaterThan(3);
      }),
    LONG_MS,
  );

  test.skipIf(!existsSync(ocrModels.recognizer))(
    "runs PaddleOCR's recogniser on lines of two widths",
    () =>
      // With TF32, a choice between two characters moves by more than the tolerance.
      withService(ocrModels.recognizer, { cuda: { use_tf32: false } }, async (served) => {
        expect(served.batching.why).toBe(null);
        const lines = Array.from({ length: 8 }, (_, at) => {
          const width = at % 2 ? 64 : 96;
          const ink = (_, i) => (Math.sin((i % width) * (0.5 + at / 10)) + Math.sin(i * 0.002 * at) > 0.4 ? -0.9 : 0.9);
          return { x: { data: Float32Array.from({ length: 3 * 48 * width }, ink), shape: [1, 3, 48, width] } };
        });
        const wanted = await Promise.all(lines.map(await theirs(ocrModels.recognizer)));
        // The second time, the outputs' shapes are known, and so the runs go through slots.
        for (let lap = 0; lap < 2; lap++) {
          const answers = await Promise.all(lines.map((it) => served.run(it)));
          for (const [at, answer] of answers.entries()) expectClose(answer, wanted[at], TOLERANCE);
        }
        expect(served.stats().meanBatch).toBe(4);
      }),
    LONG_MS,
  );

  const texts = Array.from({ length: 20 }, (_, at) => {
    const length = 3 + ((at * 7) % 29);
    const tensor = (value) => ({
      data: BigInt64Array.from({ length }, (_, i) => BigInt(value(i))),
      shape: [1, length],
    });
    const token = (i) => (i === 0 ? 101 : i === length - 1 ? 102 : 2000 + ((at * 977 + i * 131) % 9000));
    return { input_ids: tensor(token), attention_mask: tensor(() => 1), token_type_ids: tensor(() => 0) };
  });

  test.skipIf(!existsSync(plain))(
    'pads and batches MiniLM',
    () =>
      withService(plain, { pad: { sequence_length: [16, 32] } }, async (served) => {
        expect(served.batching).toEqual({ dimension: 'batch_size', why: null });
        const reference = await theirs(plain);
        const answers = await Promise.all(texts.map((it) => served.run(it)));
        for (const [at, answer] of answers.entries()) expectClose(answer, await reference(texts[at]), TOLERANCE);
        expect(served.stats().meanBatch).toBeGreaterThan(3);
      }),
    LONG_MS,
  );

  test.skipIf(!existsSync(quantised))(
    'runs quantised MiniLM one call at a time',
    () =>
      withService(quantised, {}, async (served) => {
        expect(served.batching).toEqual({ dimension: null, why: expect.stringContaining('DynamicQuantizeLinear') });
        const reference = await theirs(quantised);
        const answers = await Promise.all(texts.map((it) => served.run(it)));
        for (const [at, answer] of answers.entries()) {
          // Another device's rounding moves some values to the next of their 256 levels.
          expectClose(answer, await reference(texts[at]), onGpu ? 0.2 : TOLERANCE);
          expectClose(answer, await served.run(texts[at]), 0);
        }
      }),
    LONG_MS,
  );
});
