// Cuts files into tasks, and adds up the results that the hosts store.
import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Job, Queue } from 'bullmq';
import type { Redis } from 'ioredis';
import type { Block } from './count.job.ts';

export function blocksOf(path: string, blockBytes: number): Block[] {
  const { size } = statSync(path);
  return Array.from({ length: Math.ceil(size / blockBytes) }, (_, i) => ({
    path: resolve(path),
    offset: i * blockBytes,
    length: Math.min(blockBytes, size - i * blockBytes),
  }));
}

const DAY_SECONDS = 86_400;
const PAGE = 256;

/** Queues the blocks, and gives the stored result of each, in order. */
export async function* results(connection: Redis, name: string, blocks: Block[]): AsyncGenerator<number[]> {
  const keep = { age: DAY_SECONDS };
  const defaultJobOptions = { attempts: 3, removeOnComplete: keep, removeOnFail: keep };
  const queue = new Queue<Block, number[]>(name, { connection, defaultJobOptions });
  queue.on('error', (error) => console.error(`Redis: ${error.message}`));
  const jobs: Job<Block, number[]>[] = [];
  for (let at = 0; at < blocks.length; at += PAGE) {
    jobs.push(...(await queue.addBulk(blocks.slice(at, at + PAGE).map((data) => ({ name: 'count', data })))));
  }
  for (const { id, data } of jobs) {
    let job = await queue.getJob(id as string);
    while (job && !job.finishedOn) job = await sleep(20).then(() => queue.getJob(id as string));
    if (!job?.returnvalue) {
      throw new Error(`${data.path} at ${data.offset}: ${job?.failedReason ?? 'its task was removed from Redis.'}`);
    }
    yield job.returnvalue;
  }
  await queue.close();
}
