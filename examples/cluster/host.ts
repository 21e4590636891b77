// One process for each machine: one pipeline over all its GPUs, fed by BullMQ.
import { Worker } from 'bullmq';
import type { Redis } from 'ioredis';
import { devices, PinringError, pipeline, Stream } from 'pinring';
import type * as count from './count.job.ts';

export interface HostOptions {
  connection: Redis;
  queue: string;
  job: URL | string;
  /** How long a task stays with a host that has gone silent. */
  lockMs: number;
  onDone(done: number): void;
}

/** Works until SIGTERM or SIGINT, and resolves to the number of tasks done. If it rejects, the process must exit. */
export async function work({ connection, queue, job, lockMs, onDone }: HostOptions): Promise<number> {
  const gpus = devices().filter(({ kind }) => kind === 'cuda');
  const consumers = Stream.current.device.startsWith('cuda') ? gpus : 1;
  const pipe = await pipeline<typeof count>(job, { consumers, ordered: false });
  const concurrency = pipe.slots * pipe.devices.length;

  const broken = Promise.withResolvers<never>();
  pipe.closed.catch(broken.reject);

  // BullMQ stores what this returns only while this host holds the task's lock. So a task that ran twice, here and
  // on a host that took it over, still has one result.
  async function run({ data }: { data: count.Block }): Promise<number[]> {
    try {
      return [...(await pipe.submit(data)).output.bins];
    } catch (error) {
      if (error instanceof PinringError && ['PRODUCER_FAILED', 'CHUNK_FAILED'].includes(error.code)) throw error;
      // The host is at fault, not the task. Failing it would use up its attempts, and this host would take the next.
      broken.reject(error);
      return new Promise(() => {});
    }
  }

  const worker = new Worker(queue, run, {
    connection,
    concurrency,
    lockDuration: lockMs,
    stalledInterval: lockMs,
    // Past this, a task is taken to be what kills its hosts, and fails.
    maxStalledCount: 3,
  });
  let done = 0;
  worker.on('completed', () => onDone(++done));
  worker.on('error', (error) => console.error(`Redis: ${error.message}`));
  const stopped = new Promise((resolve) => process.once('SIGTERM', resolve).once('SIGINT', resolve));
  console.log(`Taking ${concurrency} tasks at a time on ${pipe.devices.join(', ')}.`);

  await Promise.race([stopped.then(() => worker.close()), broken.promise]);
  await pipe.close();
  return done;
}
