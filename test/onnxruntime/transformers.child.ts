// Does one task with transformers.js, on onnxruntime-node's CPU provider and then on pinring. Arguments: the package, the task.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FOLDER } from '../../bench/models/exported.ts';
import { XENOVA } from '../../bench/text/xenova.ts';
import { GPT2, WHISPER } from '../../bench/transformers/models.ts';

const [name, task] = process.argv.slice(2);
// Each order of the imports is tried.
if (name === 'transformers-3') await import('pinring/onnxruntime');
const { pipeline, env } = await import(name);
await import('pinring/onnxruntime');
env.localModelPath = FOLDER;
env.allowRemoteModels = false;

const WORDS = 'How many people live in the capital of Norway, and how old is the town by the sea?'.split(' ');
const TEXTS = Array.from({ length: 24 }, (_, at) => WORDS.slice(at % 3, 4 + (at % 14)).join(' '));

const TASKS = {
  'feature-extraction': [
    XENOVA,
    async (extract) => {
      const embed = async (texts) => (await extract(texts, { pooling: 'mean', normalize: true })).tolist();
      return (await Promise.all([...TEXTS, TEXTS].map(embed))).flat();
    },
  ],
  'text-generation': [
    GPT2,
    (generate) =>
      Promise.all(
        ['The capital of France is', 'One, two, three,'].map(
          async (text) => (await generate(text, { max_new_tokens: 12, do_sample: false }))[0].generated_text,
        ),
      ),
  ],
  'automatic-speech-recognition': [
    WHISPER,
    async (transcribe) => {
      const audio = new Float32Array(new Uint8Array(readFileSync(join(FOLDER, 'speech.f32'))).buffer);
      return (await transcribe(audio, { language: 'en', max_new_tokens: 20 })).text;
    },
  ],
};

async function answerOf(provider) {
  const [model, use] = TASKS[task];
  const pipe = await pipeline(task, model, { dtype: 'fp32', session_options: { executionProviders: [provider] } });
  const cacheLocations = new Set();
  for (const session of Object.values(pipe.model.sessions)) {
    const run = session.run.bind(session);
    session.run = (feeds) => {
      for (const [key, { size, location }] of Object.entries(feeds))
        if (key.startsWith('past_key_values') && size > 0) cacheLocations.add(location);
      return run(feeds);
    };
  }
  const answer = await use(pipe);
  await pipe.dispose();
  return { answer, cacheLocations: [...cacheLocations] };
}

const answers = { theirs: await answerOf('cpu'), ours: await answerOf('pinring') };
process.stdout.write(`\n${JSON.stringify(answers)}`);
