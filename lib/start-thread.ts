// Starts a worker thread from source text, so that a bundler has no file to miss.
import { type MessagePort, Worker } from 'node:worker_threads';

// Node gives an `eval` worker CommonJS's globals and none of the `--import` preloads, so its entry is a module.
// The source stays out of that module's URL, which errors quote. Code that node:vm compiles can call import() only
// through an experimental option that prints a warning, so the entry lends the source its own import().
const ENTRY = `
  import { compileFunction } from 'node:vm';
  import { workerData } from 'node:worker_threads';
  compileFunction(workerData.source, ['importModule'])((url) => import(url));`;

export function startThread(
  script: string,
  options: { name: string; workerData: object; transferList: MessagePort[] },
): Worker {
  if ('bun' in process.versions) return new Worker(script, { ...options, eval: true });
  return new Worker(new URL(`data:text/javascript,${encodeURIComponent(ENTRY)}`), {
    ...options,
    workerData: { ...options.workerData, source: script.replace(/\bimport\(/g, 'importModule(') },
    // A job that asks whether it is the main script needs a string in process.argv[1], and not its own path.
    argv: ['[worker eval]'],
  });
}
