// Starts a server that prints its URL when it is ready.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

export const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
export const SERVE = [here('../../entry/command.js'), 'serve', '--port', '0'];

export interface Launched {
  child: ChildProcess;
  port: Promise<number>;
}

export function launch(program: string, args: string[]): Launched {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  let stderr = '';
  child.stderr.on('data', (data) => (stderr = (stderr + data).slice(-2000)));
  const ended = once(child, 'close').then(() => Promise.reject(new Error(`${args.join(' ')} ended: ${stderr}`)));
  const port = Promise.race([once(child.stdout, 'data'), ended]).then(([line]) =>
    Number(new URL(String(line).trim()).port),
  );
  port.catch(() => {}); // it may be awaited only later
  return { child, port };
}
