// One program for transformers.js, on either provider: probe.ts PROVIDER TEXTS. Prints JSON.
import 'pinring/onnxruntime';
import { env, pipeline } from '@huggingface/transformers';
import { FOLDER } from '../models/exported.ts';
import { realTexts, SHORT_TEXT } from '../text/texts.ts';
import { XENOVA } from '../text/xenova.ts';
import { GPT2 } from './models.ts';

/** Microseconds for each text or token in each sample, and the answers. */
export interface Timings {
  concurrent: number[];
  single: number[];
  token: number[];
  vectors: number[][];
  generated: string;
}

const [CALLERS, NEW_TOKENS] = [64, 64];
const [provider, count, withGpt2] = process.argv.slice(2);
const texts = realTexts().slice(0, Number(count));
const options = { dtype: 'fp32', local_files_only: true, session_options: { executionProviders: [provider] } } as const;
env.localModelPath = FOLDER;

/** The first `warm` samples are left out. */
async function time(warm: number, samples: number, items: number, work: () => Promise<unknown>): Promise<number[]> {
  const us: number[] = [];
  while (us.length < warm + samples) {
    const start = performance.now();
    await work();
    us.push((1000 * (performance.now() - start)) / items);
  }
  return us.slice(warm);
}

const extract = await pipeline('feature-extraction', XENOVA, options);
const embed = (text: string) => extract(text, { pooling: 'mean', normalize: true });
const vectors: number[][] = [];
// One lap shows a provider every shape, but the runtime is still compiling transformers.js in the next.
const concurrent = await time(2, 3, texts.length, () => {
  let next = 0;
  const caller = async (): Promise<void> => {
    for (let at = next++; at < texts.length; at = next++) {
      const { data } = await embed(texts[at]);
      if (at < CALLERS) vectors[at] = [...(data as Float32Array)];
    }
  };
  return Promise.all(Array.from({ length: CALLERS }, caller));
});
const single = await time(texts.length, texts.length / 2, 1, () => embed(SHORT_TEXT));
await extract.dispose();

const timings: Timings = { concurrent, single, token: [], vectors, generated: '' };
if (withGpt2) {
  const generate = await pipeline('text-generation', GPT2, options);
  const settings = { min_new_tokens: NEW_TOKENS, max_new_tokens: NEW_TOKENS, do_sample: false };
  timings.token = await time(2, 3, NEW_TOKENS, async () => {
    timings.generated = (await generate('One, two, three, four,', settings))[0].generated_text;
  });
  await generate.dispose();
}
console.log(JSON.stringify(timings));
