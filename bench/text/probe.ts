// One side of the text benchmark, in a process of its own: probe.ts SIDE MODEL FOLDER TEXTS. Prints JSON.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Stream } from 'pinring';
import { type Embedder, embedder } from 'pinring/text';
import { watchLoop } from '../probes/timing.ts';

/** Microseconds for each text in each sample. */
export interface Timing {
  us: number[];
  note: string;
  delayMs?: number;
  /** Of the first texts. */
  vectors?: number[][];
}

const CHECKED = 64;
const [side, source, folder, count] = process.argv.slice(2);
const [short, ...all]: string[] = JSON.parse(readFileSync(join(folder, 'texts.json'), 'utf8'));
const texts = all.slice(0, Number(count));
const quarter = Math.floor(texts.length / 4);
const LAPS = texts.length > 10_000 ? 6 : 1;

type Got = (vector: Float32Array, at: number) => void;

/**
 * `work` calls `got` for each vector of its list. The first quarter warms up, and the rest, which no cache has seen, is
 * timed in one piece. A part of it would not do: a map reads so far ahead that a part can be done before it is timed.
 */
async function time(embed: Embedder, work: (list: string[], got: Got) => Promise<unknown>): Promise<Timing> {
  const vectors: number[][] = [];
  await work(Array.from({ length: LAPS }, () => texts.slice(0, quarter)).flat(), (vector, at) => {
    if (at < CHECKED) vectors[at] = [...vector];
  });
  const [rest, stopWatching, start] = [texts.slice(quarter), watchLoop(), performance.now()];
  let done = 0;
  await work(rest, () => done++);
  const us = [((performance.now() - start) * 1000) / done];
  const { meanBatch, padding } = embed.stats();
  const note = `runs of ${Math.round(meanBatch)}, ${(100 * padding).toFixed(1)}% padding`;
  return { us, vectors, delayMs: stopWatching(), note };
}

async function map(): Promise<Timing[]> {
  await using embed = await embedder(source);
  const timing = await time(embed, async (list, got) => {
    let at = 0;
    for await (const vector of embed.map(list)) got(vector, at++);
  });
  return [timing];
}

async function oneAtATime(embed: (text: string) => Promise<unknown>, calls: number): Promise<Timing> {
  const us: number[] = [];
  for (let i = 0; i < 2 * calls; i++) {
    const start = performance.now();
    await embed(short);
    us.push((performance.now() - start) * 1000);
  }
  return { us: us.slice(calls), note: '' };
}

/** 1,000 callers, and then one. */
async function callers(): Promise<Timing[]> {
  await using embed = await embedder(source);
  const busy = await time(embed, (list, got) => {
    let next = 0;
    const caller = async (): Promise<void> => {
      for (let at = next++; at < list.length; at = next++) got(await embed(list[at]), at);
    };
    return Promise.all(Array.from({ length: 1000 }, caller));
  });
  return [busy, await oneAtATime(embed, 1000)];
}

/** The note has the MiB in use on the host and on the device, after each fifth of a million texts. */
async function million(): Promise<Timing[]> {
  await using embed = await embedder(source);
  function* many(): Iterable<string> {
    for (let at = 0; at < 1e6; at++) yield texts[at % texts.length];
  }
  const [us, memory]: [number[], string[]] = [[], []];
  let [done, start] = [0, performance.now()];
  for await (const _ of embed.map(many())) {
    if (++done % 200_000 !== 0) continue;
    us.push((performance.now() - start) / 200);
    const device = execFileSync('nvidia-smi', ['--query-gpu=memory.used', '--format=csv,noheader,nounits', '--id=0']);
    memory.push(`${Math.round(process.memoryUsage.rss() / 2 ** 20)}/${Number(device)}`);
    start = performance.now();
  }
  return [{ us, note: `MiB on the host/device: ${memory.join(', ')}` }];
}

/** transformers.js on onnxruntime-node, given texts that are sorted by length, in each type and size of batch. */
async function transformers(): Promise<Timing[]> {
  const { pipeline, env } = await import('@huggingface/transformers');
  env.localModelPath = folder;
  const device = Stream.current.device.startsWith('cuda') ? 'cuda' : 'cpu';
  const sorted = texts.map((text, at) => ({ text, at })).sort((a, b) => a.text.length - b.text.length);
  const timings: Timing[] = [];
  for (const dtype of device === 'cuda' ? (['fp16', 'fp32'] as const) : (['fp32'] as const)) {
    const extract = await pipeline('feature-extraction', source, { device, dtype, local_files_only: true });
    for (const size of device === 'cuda' ? [128, 32] : [32, 8]) {
      const vectors: number[][] = [];
      const timing: Timing = { us: [], note: `${dtype}, sorted batches of ${size}`, vectors };
      for (let lap = 0; lap < 2; lap++) {
        const start = performance.now();
        for (let from = 0; from < sorted.length; from += lap === 0 ? 4 * size : size) {
          const batch = sorted.slice(from, from + size);
          const made = await extract(
            batch.map(({ text }) => text),
            { pooling: 'mean', normalize: true },
          );
          // It cuts the closing token off a long text, so only shorter ones can be compared.
          for (const [row, { at, text }] of batch.entries())
            if (at < CHECKED && text.length < 700) vectors[at] = made.slice(row).tolist();
        }
        timing.us = [((performance.now() - start) * 1000) / sorted.length];
      }
      timings.push(timing);
    }
  }
  return timings.sort((a, b) => a.us[0] - b.us[0]);
}

const sides = { map, callers, million, transformers };
export type Side = keyof typeof sides;
console.log(JSON.stringify(await sides[side as Side]()));
