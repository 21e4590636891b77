// Builds and runs the programs that the benchmark compares pinring with.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, renameSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const CUDA_PEERS = ['limit', 'textbook', 'expert', 'graphs', 'round_trip'] as const;
const PYTHON_PEERS = { cupy: 'cupy_threads.py', dataloader: 'dataloader.py', operators: 'operators.py' };
export type PeerName = (typeof CUDA_PEERS)[number] | 'cub' | keyof typeof PYTHON_PEERS;

/** What a peer prints, as one line of JSON for each size and row. */
export interface PeerResult {
  /** The row's name. */
  peer: string;
  bytes: number;
  /** The fastest setting tried, which the samples used. */
  setting: string;
  usPerChunk: number[];
  /** Microseconds a chunk in each setting's one short trial. */
  tried: Record<string, number>;
  /** Why a setting could not be tried. */
  errors?: Record<string, string>;
}

export interface PeerOptions {
  bytes: number[];
  seconds: number;
  samples: number;
  /** Fill each chunk by a memory copy. `limit` never fills. */
  fill?: boolean;
  /** `limit` only: an equal copy out at the same time. */
  both?: boolean;
}

type Skipped = { skipped: string };
type Command = string[];

const SOURCES = fileURLToPath(new URL('.', import.meta.url));
const BUILT = join(SOURCES, '../../build/peers');
const BUILD_TIMEOUT_MS = 120_000;

function findProgram(name: string, alsoIn: string[] = []): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter).filter(Boolean), ...alsoIn];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

function execute([program, ...args]: Command, timeoutMs: number): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(program, args, { timeout: Math.ceil(timeoutMs), killSignal: 'SIGKILL' }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const cause = error.killed ? `was stopped after ${timeoutMs} ms` : `failed (${error.signal ?? error.code})`;
      reject(new Error(`${[program, ...args].join(' ')} ${cause}\n${stderr}${stdout}`));
    });
  });
}

async function build(name: PeerName, nvcc: string): Promise<Command> {
  const program = join(BUILT, name);
  const builtMs = statSync(program, { throwIfNoEntry: false })?.mtimeMs ?? -1;
  const inputs = readdirSync(SOURCES).filter((file) => /\.(h|cu)$|^index\.ts$/.test(file));
  if (inputs.some((file) => statSync(join(SOURCES, file)).mtimeMs > builtMs)) {
    mkdirSync(BUILT, { recursive: true });
    const partial = `${program}.${process.pid}`; // so that an interrupted build never looks fresh
    const source = join(SOURCES, `${name}.cu`);
    await execute([nvcc, '-arch=native', '-std=c++17', '-O3', source, '-o', partial], BUILD_TIMEOUT_MS);
    renameSync(partial, program);
  }
  return [program];
}

let cudaBuilds: Map<PeerName, Promise<Command>> | undefined;

/** Builds them all side by side, and waits for all, so that no compiler runs during a measurement. */
async function buildCuda(name: PeerName, nvcc: string): Promise<Command> {
  cudaBuilds ??= new Map(CUDA_PEERS.map((peer) => [peer, build(peer, nvcc)]));
  await Promise.allSettled(cudaBuilds.values());
  return cudaBuilds.get(name) as Promise<Command>;
}

async function commandFor(name: PeerName): Promise<Command | Skipped> {
  if (name in PYTHON_PEERS) {
    const python = findProgram('python3');
    const script = join(SOURCES, PYTHON_PEERS[name as keyof typeof PYTHON_PEERS]);
    return python ? [python, '-B', script] : { skipped: 'python3 is not in PATH' };
  }
  const homes = [process.env.CUDA_HOME, '/usr/local/cuda'].flatMap((home) => (home ? [join(home, 'bin')] : []));
  const nvcc = findProgram('nvcc', homes);
  if (!nvcc) return { skipped: 'nvcc is not in PATH, CUDA_HOME or /usr/local/cuda' };
  // Asked first: without a GPU, -arch=native would build for a default architecture, and that build would be kept.
  if (!existsSync('/dev/nvidiactl') && !existsSync('/dev/dxg')) return { skipped: 'no NVIDIA GPU' };
  // CUB takes long to build, and only one section needs it.
  return name === 'cub' ? build(name, nvcc) : buildCuda(name, nvcc);
}

/** One result for each size and row. Rejects if the peer does not build, gets a wrong result or runs out of time. */
export async function runPeer(name: PeerName, options: PeerOptions): Promise<PeerResult[] | Skipped> {
  const { bytes, seconds, samples, fill, both } = options;
  if (both && name !== 'limit') throw new RangeError(`Only the limit can copy both ways; leave out 'both' for ${name}`);
  const program = await commandFor(name);
  if ('skipped' in program) return program;

  const command = [...program, '--bytes', bytes.join(','), '--seconds', String(seconds), '--samples', String(samples)];
  if (fill) command.push('--fill');
  if (both) command.push('--both');
  const output = await execute(command, 1000 * (40 + bytes.length * (15 + 8 * seconds * (samples + 10))));

  // Libraries print lines of their own.
  const lines = output.split('\n').filter((line) => line.startsWith('{"peer"'));
  const results = lines.map((line): PeerResult | Skipped => JSON.parse(line));
  const skip = results.find((result) => 'skipped' in result);
  if (skip) return { skipped: skip.skipped };
  if (results.length === 0 || results.length % bytes.length !== 0)
    throw new Error(`${name} did not print a result for each size:\n${output}`);
  return results as PeerResult[];
}
