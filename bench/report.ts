// Runs the parts of the benchmark, and keeps what they measured.
import { execFile, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { median as medianOf } from './median.ts';
import { type PeerName, type PeerOptions, runPeer } from './peers/index.ts';
import type { Probes } from './probes/main.ts';

export interface Runtime {
  name: 'bun' | 'node';
  version: string;
  path: string;
}

export interface Row {
  section: string;
  name: string;
  bytes: number;
  unit: string;
  median: number;
  min: number;
  max: number;
  note: string;
  /** A peer's time with each setting. */
  tried?: Record<string, number>;
}

export interface Target {
  section: string;
  name: string;
  value: number;
  goal: string;
  met: boolean;
}

type Relation = 'at least' | 'at most';

export const sizeName = (bytes: number): string =>
  bytes >= 2 ** 20 ? `${bytes / 2 ** 20} MiB` : `${bytes / 1024} KiB`;
export const digits = (value: number): string => String(Number(value.toPrecision(3)));
const division = (us: number, otherUs: number): string => `${digits(us)} us / ${digits(otherUs)} us = `;

/** Bun and Node, where each is installed and can run TypeScript. */
export function findRuntimes(): Runtime[] {
  return (['bun', 'node'] as const).flatMap((name) => {
    const path = (process.versions.bun ? 'bun' : 'node') === name ? process.execPath : name;
    const ask =
      name === 'bun'
        ? 'process.versions.bun'
        : "!process.versions.bun && process.features.typescript ? process.versions.node : ''";
    const version = spawnSync(path, ['-p', ask], { encoding: 'utf8' }).stdout?.trim();
    return version ? [{ name, version, path }] : [];
  });
}

export class Report {
  readonly rows: Row[] = [];
  readonly targets: Target[] = [];
  readonly skipped: string[] = [];
  readonly runtimes: Runtime[];
  readonly quick: boolean;
  /** Whether to run the other ways of doing the work. */
  readonly peers: boolean;
  /** How long each sample takes, and how many there are. */
  readonly effort: { seconds: number; samples: number };
  section = '';
  readonly #print: (line: string) => void;

  constructor(
    runtimes: Runtime[],
    { quick, peers, seconds }: { quick: boolean; peers: boolean; seconds?: number },
    print: (line: string) => void,
  ) {
    this.runtimes = runtimes;
    this.quick = quick;
    this.peers = peers;
    this.effort = { seconds: seconds ?? (quick ? 0.05 : 0.25), samples: quick ? 3 : 5 };
    this.#print = print;
  }

  /** Runs one of our programs, and parses what it prints. */
  async run<T>(runtime: Runtime, script: string, args: string[], env: Record<string, string> = {}): Promise<T> {
    const path = fileURLToPath(new URL(script, import.meta.url));
    const options = {
      env: { ...process.env, ...env },
      timeout: 600_000,
      killSignal: 'SIGKILL',
      maxBuffer: 1 << 24,
    } as const;
    return JSON.parse((await promisify(execFile)(runtime.path, [path, ...args], options)).stdout);
  }

  probe<Name extends keyof Probes>(
    runtime: Runtime,
    name: Name,
    cases: Parameters<Probes[Name]>[0][],
  ): Promise<Awaited<ReturnType<Probes[Name]>>[]> {
    return this.run(runtime, './probes/main.ts', [name, JSON.stringify(cases)]);
  }

  /** A peer's median for each size and row; NaN where it could not run. */
  async peer(name: PeerName, options: Omit<PeerOptions, 'seconds' | 'samples'>): Promise<number[]> {
    const results = this.peers ? await runPeer(name, { ...options, ...this.effort }) : { skipped: '--no-peers' };
    if (!Array.isArray(results)) {
      this.skip(`${name}: ${results.skipped}`);
      return options.bytes.map(() => NaN);
    }
    return results.map(({ peer, bytes, usPerChunk, setting, tried, errors = {} }) => {
      const median = this.add(peer, bytes, usPerChunk, setting);
      this.rows[this.rows.length - 1].tried = tried;
      const times = Object.entries(tried).map(([each, us]) => `${each}: ${digits(us)}`);
      if (times.length > 1) this.#print(`      tried ${times.join('; ')}`);
      for (const [each, why] of Object.entries(errors)) this.skip(`${name}, ${each}: ${why}`);
      return median;
    });
  }

  /** The median of an earlier row; NaN if there is none. */
  find(section: string, name: string, bytes?: number): number {
    const found = this.rows.find(
      (row) => row.section === section && row.name === name && row.bytes === (bytes ?? row.bytes),
    );
    return found?.median ?? NaN;
  }

  skip(reason: string): void {
    this.skipped.push(reason);
    this.#print(`  skipped ${reason}`);
  }

  /** Returns the median. */
  add(name: string, bytes: number, samples: number[], note = '', unit = 'us'): number {
    const sorted = samples.toSorted((a, b) => a - b);
    const [min, max] = [sorted[0], sorted[sorted.length - 1]];
    const median = medianOf(samples);
    this.rows.push({ section: this.section, name, bytes, unit, median, min, max, note });
    const spread = samples.length > 1 ? `(${digits(min)} to ${digits(max)})` : '';
    const figure = `${digits(median).padStart(7)} ${unit} ${spread}`;
    this.#print(`  ${name.padEnd(44)}${(bytes ? sizeName(bytes) : '').padStart(8)}${figure.padEnd(32)}${note}`);
    return median;
  }

  /** A target whose baseline could not run is left out. */
  target(name: string, value: number, relation: Relation, bound: number, working = ''): void {
    if (Number.isNaN(value)) return;
    const met = relation === 'at least' ? value >= bound : value <= bound;
    this.targets.push({ section: this.section, name, value, goal: `${relation} ${bound}`, met });
    this.#print(`  ${met ? 'met   ' : 'MISSED'} ${name}: ${working}${digits(value)} (${relation} ${bound})`);
  }

  /** A target for one time over another, printed with both. */
  ratio(name: string, us: number, otherUs: number, relation: Relation, bound: number): void {
    this.target(name, us / otherUs, relation, bound, division(us, otherUs));
  }

  /** The same with no target. */
  compare(name: string, us: number, otherUs: number): void {
    if (!Number.isNaN(us / otherUs)) this.#print(`         ${name}: ${division(us, otherUs)}${digits(us / otherUs)}`);
  }
}
