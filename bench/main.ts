// npm run bench
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { devices, Stream } from 'pinring';
import { commandLine, fail } from '../examples/support/cli.ts';
import { drawChart } from './chart.ts';
import { findRuntimes, Report } from './report.ts';
import { SECTIONS } from './sections.ts';
import { drawTexts } from './text/chart.ts';

const { values, positionals } = commandLine(
  `
Usage: npm run bench -- [SECTION...] [OPTIONS]

Measures pinring beside its peers, checks every result, and says which targets are met.
With no section, all of them:

${Object.entries(SECTIONS)
  .map(([name, { about }]) => `  ${name.padEnd(14)}${about}`)
  .join('\n')}

  --quick             fewer and shorter samples
  --seconds S         the length of each sample, for pinring and its peers; the warm-up grows with it (default 0.25)
  --no-peers          pinring alone, with no target that needs a peer
  --runtime bun|node  only this runtime (default: Bun, and Node if it is 22.18 or later)
  --json              everything as JSON on standard output; the table goes to standard error
  --chart FILE.svg    draws the sections 'in', 'fill', 'seed', 'cupy', 'loader' and 'graphs'
  --text-chart FILE   draws the sections 'text' and 'textjs', as SVG`,
  {
    quick: { type: 'boolean' },
    seconds: { type: 'string' },
    'no-peers': { type: 'boolean' },
    json: { type: 'boolean' },
    runtime: { type: 'string' },
    chart: { type: 'string' },
    'text-chart': { type: 'string' },
  },
);

const unknown = positionals.find((name) => !Object.hasOwn(SECTIONS, name));
if (unknown) fail(`There is no section '${unknown}'. There are: ${Object.keys(SECTIONS).join(', ')}.`, 2);
const seconds = values.seconds === undefined ? undefined : Number(values.seconds);
if (seconds !== undefined && !(seconds > 0 && seconds <= 5))
  fail(`--seconds takes a number above 0 and up to 5, not '${values.seconds}'.`, 2);
const runtimes = findRuntimes().filter(({ name }) => (values.runtime ?? name) === name);
if (runtimes.length === 0)
  fail(`--runtime takes bun or node, installed and able to run TypeScript, not '${values.runtime}'.`, 2);

const print = values.json ? console.error : console.log;
// This also keeps the GPU awake, so that no part pays for its first opening.
const device = devices().find(({ id }) => id === Stream.current.device);
const hardware = {
  device: `${device?.id} ${device?.name}`,
  processor: cpus()[0]?.model,
  cores: availableParallelism(),
};
print(`${hardware.device}; ${hardware.cores} cores of ${hardware.processor}`);
print(runtimes.map(({ name, version }) => `${name} ${version}`).join(', '));

const report = new Report(runtimes, { quick: values.quick ?? false, peers: !values['no-peers'], seconds }, print);
if (!values.runtime && runtimes.length < 2)
  report.skip('the second runtime: it needs both Bun, and Node 22.18 or later');
const failures: string[] = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(SECTIONS)) {
  print(`\n${name}: ${SECTIONS[name].about}`);
  report.section = name;
  const startMs = performance.now();
  await SECTIONS[name].run(report).catch((error: Error) => {
    failures.push(`${name}: ${error.message}`);
    console.error(`  FAILED ${error.message}`);
  });
  print(`  (${((performance.now() - startMs) / 1000).toFixed(1)} s)`);
}

const { effort, rows, targets, skipped } = report;
print(`\n${targets.filter(({ met }) => met).length} of ${targets.length} targets met.`);
if (values.chart) writeFileSync(values.chart, drawChart(rows, hardware.device));
if (values['text-chart']) writeFileSync(values['text-chart'], drawTexts(rows, device?.name ?? ''));
const versions = Object.fromEntries(runtimes.map(({ name, version }) => [name, version]));
if (values.json)
  console.log(JSON.stringify({ hardware, runtimes: versions, effort, rows, targets, skipped, failures }));
process.exitCode = failures.length > 0 ? 1 : 0;
