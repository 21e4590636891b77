// What many tests share. Tests run on the default device, so one suite checks both the GPU and the CPU device.
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { devices, Stream } from 'pinring';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const hasGpu = devices().some(({ kind }) => kind === 'cuda');
export const onGpu = Stream.current.device.startsWith('cuda');
/** `npm test` sets this for its second runtime. A comparison of a real model's numbers then takes only a sample. */
export const isSample = process.env.PINRING_SAMPLE === '1';

/** Runs a script in a new process of this runtime. It is killed after `timeoutMs`, and `signal` then says so. */
export function runScript(script, args = [], { env = {}, input, cwd = root, timeoutMs = 50_000, onSpawn } = {}) {
  const path = script instanceof URL ? fileURLToPath(script) : join(root, script);
  const child = spawn(process.execPath, [path, ...args.map(String)], {
    cwd,
    env: { ...process.env, ...env },
    timeout: timeoutMs,
    killSignal: 'SIGKILL',
  });
  const [out, err] = [[], []];
  child.stdout.on('data', (data) => out.push(data));
  child.stderr.on('data', (data) => err.push(data));
  child.stdin.on('error', () => {});
  child.stdin.end(input);
  onSpawn?.(child);
  return new Promise((resolve, reject) => {
    child.on('error', reject);
    child.on('close', (status, signal) => {
      const bytes = Buffer.concat(out);
      resolve({ status, signal, bytes, stdout: bytes.toString(), stderr: Buffer.concat(err).toString() });
    });
  });
}

/** The error that a promise rejects with, or that a function throws or rejects with. */
export async function failureOf(attempt) {
  try {
    await (typeof attempt === 'function' ? attempt() : attempt);
  } catch (error) {
    return error;
  }
  throw new Error('It did not fail.');
}

/** Polls for a state that nothing announces. The test's own time limit ends it. */
export async function until(condition) {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 1));
}

/** A new folder, and a function that removes it. */
export function scratchFolder() {
  const path = mkdtempSync(join(tmpdir(), 'pinring-test-'));
  return { path, remove: () => rmSync(path, { recursive: true, force: true }) };
}
