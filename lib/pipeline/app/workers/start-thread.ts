// Starts a worker thread from source text, so that a bundler has no file to miss.
import { type MessagePort, setEnvironmentData, Worker } from 'node:worker_threads';

const SOURCE_KEY = 'pinring:source';

// Node gives an `eval` worker CommonJS's globals and none of the `--import` preloads, so its entry is a module.
// The source stays out of that module's URL, which errors quote. `_compile`, unlike eval() and node:vm, allows
// import() under every flag and with no warning.
const ENTRY = `data:text/javascript,${encodeURIComponent(
  `import M from'node:module';import w from'node:worker_threads';new M()._compile(w.getEnvironmentData('${SOURCE_KEY}'),'/pinring')`,
)}`;

export function startThread(
  source: string,
  options: { name: string; workerData: unknown; transferList: MessagePort[] },
): Worker {
  if ('bun' in process.versions) return new Worker(source, { ...options, eval: true });
  setEnvironmentData(SOURCE_KEY, source);
  try {
    // A job that asks whether it is the main script needs a string in process.argv[1], and not its own path.
    return new Worker(new URL(ENTRY), { ...options, argv: ['[worker eval]'] });
  } finally {
    // Or the application's own workers would each get a copy.
    setEnvironmentData(SOURCE_KEY, undefined);
  }
}
