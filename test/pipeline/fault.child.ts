// A kernel fails on chunk 5 while the ring is full. Prints the codes of all that was pending and of later calls.
import { pipeline } from 'pinring';

const job = new URL('./fault.job.ts', import.meta.url);
const pipe = await pipeline(job, { producers: 2, slots: 2, release: process.argv[2] });
const ends = await Promise.allSettled(Array.from({ length: 12 }, (_, n) => pipe.submit(n)));
const codeOf = (promise) => promise.catch((error) => error.code);
console.log(
  JSON.stringify({
    ends: ends.map(({ reason }) => reason?.code ?? 'ok'),
    cudaError: ends.at(-1).reason?.cudaError,
    later: [await codeOf(pipe.submit(0)), await codeOf(pipe.closed), await codeOf(pipeline(job, { producers: 1 }))],
    closed: await pipe.close(),
  }),
);
