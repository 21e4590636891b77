// What the timings mean, as data and as text.
import { availableParallelism, loadavg } from 'node:os';
import { type DeviceId, devices } from 'pinring';
import type { LegName, Measured, Setup } from './measure.ts';

export interface Report {
  device: { id: DeviceId; name: string };
  runtime: string;
  host: { cores: number; loadAverage: number };
  settings: Omit<Setup, 'job' | 'params'> & { chunkBytes: number };
  legs: Record<LegName, { totalMs: number; chunkMs: number }>;
  /** The longer leg, when all the producers share the fill and all the consumers the rest. */
  bound: { leg: 'fill' | 'device'; totalMs: number };
  /** These two are negative for a time that is less. */
  aboveBoundPercent: number;
  serialAboveSumPercent: number;
  speedUp: number;
  chunksByConsumer: number[];
  /** What the consumers after the first did, if there are any. */
  consumersEffect: string | null;
  gates: Record<keyof Measured['failures'], { passed: boolean; failure: string | null }>;
}

const TITLES = { fill: 'fill', device: 'copy and kernel' };
/** A smaller gain than this may be noise. */
const LEAST_GAIN = 0.1;

const ms = (value: number): string => `${value.toFixed(1)} ms`;
const count = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? '' : 's'}`;
const offBy = (percent: number): string => `${Math.abs(percent).toFixed(1)}% ${percent < 0 ? 'below' : 'above'}`;

export function describeConsumers(consumers: number, totalMs: Measured['totalMs']): string | null {
  if (consumers === 1) return null;
  const { fillSplit, device, deviceSplit } = totalMs;
  const who = consumers === 2 ? 'The second consumer' : `The ${consumers - 1} added consumers`;
  if (deviceSplit > device * (1 - LEAST_GAIN)) {
    return `${who} shortened neither leg: copy and kernel went from ${ms(device)} to ${ms(deviceSplit)}, and consumers do not fill.`;
  }
  const shortened = `${who} shortened copy and kernel from ${ms(device)} to ${ms(deviceSplit)}`;
  if (fillSplit >= device)
    return `${shortened}, but the fill (${ms(fillSplit)}) was the longer leg, so the bound stays.`;
  return `${shortened}, which lowered the bound to ${ms(Math.max(fillSplit, deviceSplit))}.`;
}

export function report({ job: _, params, ...settings }: Setup, measured: Measured): Report {
  const { device: id, totalMs, failures, chunksByConsumer } = measured;
  const boundMs = Math.max(totalMs.fillSplit, totalMs.deviceSplit);
  const legs = Object.entries(totalMs).map(([leg, all]) => [leg, { totalMs: all, chunkMs: all / settings.chunks }]);
  const gate = (failure: string | null) => ({ passed: failure === null, failure });
  return {
    device: { id, name: devices().find((device) => device.id === id)?.name ?? id },
    runtime: process.versions.bun ? `Bun ${process.versions.bun}` : `Node ${process.versions.node}`,
    host: { cores: availableParallelism(), loadAverage: loadavg()[0] },
    settings: { ...settings, chunkBytes: params.words * Uint32Array.BYTES_PER_ELEMENT },
    legs: Object.fromEntries(legs),
    bound: { leg: boundMs === totalMs.fillSplit ? 'fill' : 'device', totalMs: boundMs },
    aboveBoundPercent: (totalMs.pipelined / boundMs - 1) * 100,
    serialAboveSumPercent: (totalMs.serial / (totalMs.fill + totalMs.device) - 1) * 100,
    speedUp: totalMs.serial / totalMs.pipelined,
    chunksByConsumer,
    consumersEffect: describeConsumers(settings.consumers, totalMs),
    gates: { reference: gate(failures.reference), serial: gate(failures.serial) },
  };
}

export function format({ device, runtime, host, settings, legs, bound, gates, ...figures }: Report): string {
  const { chunks, chunkBytes, slots, producers, consumers, rounds } = settings;
  const unit = Math.min(2, Math.floor(Math.log2(chunkBytes & -chunkBytes) / 10));
  const size = `${chunkBytes / 1024 ** unit} ${['bytes', 'KiB', 'MiB'][unit]}`;
  const row = (name: string, total: string, each: string): string =>
    `${name.padEnd(32)}${total.padStart(11)}${each.padStart(12)}`;
  const leg = (title: string, name: LegName): string =>
    row(title, ms(legs[name].totalMs), `${legs[name].chunkMs.toFixed(2)} ms`);
  const gate = (n: number, claim: string, { failure }: { failure: string | null }): string =>
    `Gate ${n} (${claim}): ${failure === null ? 'passed' : `FAILED: ${failure}`}`;
  const crowded = figures.aboveBoundPercent > 10 && host.loadAverage > host.cores - 1;
  const load = `${host.loadAverage.toFixed(1)} on ${count(host.cores, 'core')}`;
  return [
    `Device: ${device.name} (${device.id}), under ${runtime}`,
    `${count(chunks, 'chunk')} of ${size}, ${count(slots, 'slot')}${consumers > 1 ? ' for each consumer' : ''}, ` +
      `${count(producers, 'producer')}, ${count(consumers, 'consumer')}; the median of ${count(rounds, 'round')}`,
    '',
    row('', 'total', 'per chunk'),
    leg('fill only', 'fill'),
    ...(producers > 1 ? [leg(`  shared by ${producers} producers`, 'fillSplit')] : []),
    leg('copy and kernel only', 'device'),
    ...(consumers > 1 ? [leg(`  shared by ${consumers} consumers`, 'deviceSplit')] : []),
    leg('serial, on one thread', 'serial'),
    leg('pipelined', 'pipelined'),
    '',
    `Lower bound: ${ms(bound.totalMs)}, the longer leg (${TITLES[bound.leg]})`,
    `Pipelined:   ${offBy(figures.aboveBoundPercent)} the bound`,
    `Serial:      ${offBy(figures.serialAboveSumPercent)} the sum of the two legs`,
    `Speed-up:    ${figures.speedUp.toFixed(2)}x over serial`,
    ...(crowded ? [`The machine's load is ${load}, and legs overlap only when each has a free core.`] : []),
    ...(figures.consumersEffect ? [figures.consumersEffect] : []),
    '',
    gate(1, 'every chunk matches the CPU reference', gates.reference),
    gate(2, 'pipelined is bit-identical to serial', gates.serial),
  ].join('\n');
}
