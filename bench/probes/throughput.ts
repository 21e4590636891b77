// Chunks through a pipeline, timed and checked.
import { type Pipeline, type PipelineOptions, pipeline, type Stats } from 'pinring';
import type * as job from './work.job.ts';
import { type Body, pattern, randomLength, type Work } from './work.job.ts';

export type Settings = Omit<PipelineOptions<typeof job>, 'params'>;
export interface Case {
  work: Work;
  settings?: Settings;
  seconds: number;
  samples: number;
}

/** A pipeline that remembers what its total must be. */
export class Rig {
  readonly pipe: Pipeline<typeof job>;
  readonly #work: Work;
  readonly #pattern: Uint32Array;
  /** Element i is the sum of the pattern's first i + 1 words. */
  readonly #sums: Uint32Array;
  #expected = 0;

  static async open(work: Work, settings: Settings = {}): Promise<Rig> {
    return new Rig(
      await pipeline<typeof job>(new URL('./work.job.ts', import.meta.url), { ...settings, params: work }),
      work,
    );
  }

  constructor(pipe: Pipeline<typeof job>, work: Work) {
    this.pipe = pipe;
    this.#work = work;
    this.#pattern = pattern(work.bytes / 4);
    this.#sums = this.#pattern.slice();
    for (let i = 1; i < this.#sums.length; i++) this.#sums[i] += this.#sums[i - 1];
  }

  #checkSum({ kernels, apart, changing }: Body, index: number, task: number, sum: number): void {
    const words = changing === 'length' ? randomLength(index, this.#sums.length) : this.#sums.length;
    const expected = Math.imul(kernels, this.#sums[words - 1] + task + (changing === 'scalar' ? index : 0)) >>> 0;
    if (sum !== expected) throw new Error(`Task ${task} gave ${sum}, and should give ${expected}.`);
    if (!apart) this.#expected = (this.#expected + expected) >>> 0;
  }

  async run(count: number): Promise<void> {
    const { both, body } = this.#work;
    const words = this.#pattern;
    let seen = 0;
    if (both) {
      for await (const result of this.pipe.run(count, { lease: true })) {
        const { task, output } = result;
        const at = 1 + ((task * 7919) % (words.length - 1)); // a different word of each chunk
        if (output.echo[0] !== task || output.echo[at] !== words[at]) throw new Error(`Task ${task} came back wrong.`);
        result.release();
        seen++;
      }
    } else if (body) {
      for await (const { index, task, output } of this.pipe.run(count)) {
        this.#checkSum(body, index, task, output.sum[0]);
        seen++;
      }
    } else {
      const patternSum = this.#sums[words.length - 1];
      for await (const { task } of this.pipe.run(count)) {
        this.#expected = (this.#expected + patternSum + task) >>> 0;
        seen++;
      }
    }
    if (seen !== count) throw new Error(`${count} tasks gave ${seen} results.`);
  }

  /** About how many chunks take this long. It also warms the pipeline up. */
  async countFor(seconds: number): Promise<number> {
    const least = 4 * this.pipe.slots * this.pipe.consumers.length;
    await this.run(least);
    for (let count = least; ; count *= 2) {
      const start = performance.now();
      await this.run(count);
      const tookSeconds = (performance.now() - start) / 1000;
      if (tookSeconds > seconds / 3) return Math.max(least, Math.ceil((count * seconds) / tookSeconds));
    }
  }

  async checkAndClose(): Promise<void> {
    const totals = await Promise.all(this.pipe.consumers.map((consumer) => consumer.total()));
    const total = totals.reduce((sum, part) => (sum + part) >>> 0);
    await this.pipe.close();
    if (total !== this.#expected) throw new Error(`The device's total is ${total}, and should be ${this.#expected}.`);
  }
}

export interface Throughput {
  usPerChunk: number[];
  setting: string;
  bottleneck: string | null;
  /** The share of the samples' chunks that were replayed as graphs. */
  replayed: number;
  /** Each leg's time for one chunk during the samples, on whichever worker had it. */
  legUs: Record<string, number>;
}

const WARM_CHUNKS = 20_000;

const replayedChunks = ({ chunks, replayed }: Stats): number => chunks * replayed;

export async function throughput({ work, settings, seconds, samples }: Case): Promise<Throughput> {
  const rig = await Rig.open(work, settings);
  // A body's graphs are built over its first ten thousand chunks or so.
  if (work.body && settings?.graphs !== false) await rig.run(WARM_CHUNKS);
  const count = await rig.countFor(seconds);
  const warm = rig.pipe.stats();
  const usPerChunk: number[] = [];
  while (usPerChunk.length < samples) {
    const start = performance.now();
    await rig.run(count);
    usPerChunk.push(((performance.now() - start) * 1000) / count);
  }
  const { producers, consumers, slots } = rig.pipe;
  const setting = `${producers.length} producers, ${consumers.length} x ${slots} slots, ${settings?.release ?? 'auto'}`;
  const stats = rig.pipe.stats();
  const { bottleneck, legMs, chunks } = stats;
  const replayed = (replayedChunks(stats) - replayedChunks(warm)) / (chunks - warm.chunks);
  const legs = Object.keys(legMs) as (keyof typeof legMs)[];
  const legUs = Object.fromEntries(
    legs.map((leg) => [leg, ((legMs[leg] - warm.legMs[leg]) * 1000) / (chunks - warm.chunks)]),
  );
  await rig.checkAndClose();
  return { usPerChunk, setting, bottleneck, replayed, legUs };
}
