// Real models under transformers.js, against the answers of onnxruntime-node itself.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { FOLDER } from '../../bench/models/exported.ts';
import { exportGpt2, fetchEncoder, fetchWhisper } from '../../bench/transformers/models.ts';
import { canRunModels } from '../models/support.ts';
import { lacks } from '../support/gpu.ts';
import { isSample, runScript } from '../support/index.ts';
import { python } from '../text/reference.ts';
import { cosine } from '../text/support.ts';

const LONG_MS = 300_000;

async function prepareSpeech() {
  await fetchWhisper();
  const path = join(FOLDER, 'speech.f32');
  const voice = "flite=voice=slt:text='The weather is very nice today'";
  if (!existsSync(path)) spawnSync('ffmpeg', ['-f', 'lavfi', '-i', voice, '-ar', '16000', '-f', 'f32le', path]);
  return existsSync(path);
}

/** Whether it cannot be had here. */
const isMissing = async (prepare) =>
  !canRunModels ||
  (await prepare.then(
    (result) => lacks(() => result !== false),
    (error) => (error.code === 'MODEL_LOAD_FAILED' ? lacks(() => false) : Promise.reject(error)),
  ));
const [noEncoder, noGpt2, noSpeech] = await Promise.all(
  [fetchEncoder(), exportGpt2(python), prepareSpeech()].map(isMissing),
);

describe.each(['transformers-3', '@huggingface/transformers'])('%s', (name) => {
  const isLeftOut = isSample && name === 'transformers-3';

  async function both(task) {
    const script = new URL('./transformers.child.ts', import.meta.url);
    const { status, signal, stdout, stderr } = await runScript(script, [name, task], { timeoutMs: LONG_MS });
    expect([status, signal], stderr.slice(0, 3000)).toEqual([0, null]);
    return JSON.parse(stdout.split('\n').at(-1));
  }

  test.skipIf(noEncoder)(
    'extracts features for many callers at once',
    async () => {
      const { ours, theirs } = await both('feature-extraction');
      expect(ours.answer).toHaveLength(48);
      for (const [at, vector] of ours.answer.entries())
        expect(cosine(vector, theirs.answer[at])).toBeGreaterThan(0.9999);
    },
    LONG_MS,
  );

  test.skipIf(noGpt2 || isLeftOut)(
    'generates text, with the cache on the device',
    async () => {
      const { ours, theirs } = await both('text-generation');
      expect(ours).toEqual({ answer: theirs.answer, cacheLocations: ['gpu-buffer'] });
      expect(ours.answer[1]).toContain('four, five');
    },
    LONG_MS,
  );

  test.skipIf(noSpeech || isLeftOut)(
    'turns speech into text, with the cache on the device',
    async () => {
      const { ours, theirs } = await both('automatic-speech-recognition');
      expect(ours).toEqual({ answer: theirs.answer, cacheLocations: ['gpu-buffer'] });
      expect(ours.answer).toMatch(/weather is very nice today/i);
    },
    LONG_MS,
  );
});
