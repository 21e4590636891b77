// `pinring demo`: shows that a pipeline takes as long as its longer leg, where a serial loop takes as long as both.
import { writeFileSync } from 'node:fs';
import { parseFlags, refuse, wholeNumber } from '../flags.ts';
import { measure, type Setup, timeline } from './measure.ts';
import { format, report } from './report.ts';

const USAGE = `
Usage: pinring demo [flags]     (in a clone: npm start -- [flags])

Fills chunks on the CPU and runs a kernel on each, first serially and then pipelined, and checks the outputs.
It uses the GPU if there is one; PINRING_DEVICE names another device. If a gate fails, the exit status is 1.

  --chunks N         chunks in each leg (24)
  --chunk-size SIZE  bytes in a chunk: a multiple of 4, up to 1G (1M)
  --slots N          slots for each consumer (2)
  --producers N      producer workers (1)
  --consumers N      consumer workers; with 2, one takes the even chunks and one the odd (1)
  --fill-ms MS       the time to fill a chunk (5)
  --kernel-ms MS     the time that the kernel computes for, beyond reading its chunk (1)
  --rounds N         how often each leg is timed (5)
  --timeline FILE    draw serial above pipelined, as SVG
  --corrupt RUN      flip a bit of input, to see gates fail: both (gate 1), serial (gate 2) or pipelined (1 and 2)
  --json             print the figures as JSON
  --help             print this

The two times are turned into amounts of arithmetic at the start, so the legs come out near them.`;

const MAX_COST_MS = 500;

function costMs(flag: string, text: string): number {
  if (/^(\d+\.?\d*|\.\d+)$/.test(text) && Number(text) <= MAX_COST_MS) return Number(text);
  return refuse(`--${flag} takes a number from 0 to ${MAX_COST_MS}, not '${text}'`);
}

const { values: flags } = parseFlags(USAGE, {
  chunks: { type: 'string', default: '24' },
  'chunk-size': { type: 'string', default: '1M' },
  slots: { type: 'string', default: '2' },
  producers: { type: 'string', default: '1' },
  consumers: { type: 'string', default: '1' },
  'fill-ms': { type: 'string', default: '5' },
  'kernel-ms': { type: 'string', default: '1' },
  rounds: { type: 'string', default: '5' },
  timeline: { type: 'string' },
  corrupt: { type: 'string' },
  json: { type: 'boolean' },
});
if (flags.corrupt !== undefined && !['both', 'serial', 'pipelined'].includes(flags.corrupt)) {
  refuse(`--corrupt takes both, serial or pipelined, not '${flags.corrupt}'`);
}
const chunkBytes = wholeNumber('chunk-size', flags['chunk-size'], 4, 1 << 30);
if (chunkBytes % 4 !== 0) refuse(`--chunk-size takes a multiple of 4, not ${chunkBytes}`);
const chunks = wholeNumber('chunks', flags.chunks);
const corrupt = { chunk: chunks >> 1, serial: flags.corrupt !== 'pipelined', pipelined: flags.corrupt !== 'serial' };

const setup: Setup = {
  job: new URL('./demo.job.ts', import.meta.url),
  params: { words: chunkBytes / 4, corrupt: flags.corrupt ? corrupt : undefined },
  chunks,
  slots: wholeNumber('slots', flags.slots),
  producers: wholeNumber('producers', flags.producers),
  consumers: wholeNumber('consumers', flags.consumers),
  fillMs: costMs('fill-ms', flags['fill-ms']),
  kernelMs: costMs('kernel-ms', flags['kernel-ms']),
  rounds: wholeNumber('rounds', flags.rounds),
};

const measured = await measure(setup);
const figures = report(setup, measured);
console.log(flags.json ? JSON.stringify(figures, null, 2) : format(figures));
if (Object.values(figures.gates).some(({ passed }) => !passed)) process.exitCode = 1;

if (flags.timeline !== undefined) {
  try {
    writeFileSync(flags.timeline, await timeline(setup, measured.steps, figures.device.name));
  } catch (error) {
    throw new Error(`The timeline was not written: ${(error as Error).message}`);
  }
  if (!flags.json) console.log(`\nThe timeline is in ${flags.timeline}.`);
}
