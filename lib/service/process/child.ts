// The whole program of a child process: it opens one engine, and runs the parent's tasks until the parent kills it.
import { writeSync } from 'node:fs';
import { deserialize, serialize } from 'node:v8';
import { addon } from '../../device/addon/load.ts';
import { mapPage } from '../core/call-memory.ts';
import { openEngineHere } from '../core/engine.ts';
import type { Engine } from '../core/types.ts';
import { Channel } from './channel.ts';
import { CHILD_FILES, type FromChild, type ToChild } from './protocol.ts';

// An orderly exit would wait for the device.
const end = (): void => void process.kill(process.pid, 'SIGKILL');
const send = (...message: FromChild): void => channel.send(message);
const die = (cause: unknown): void => send('died', cause);

const pages: ArrayBuffer[] = [];
let engine: Engine;

async function open(request: Uint8Array, mainScript: string): Promise<void> {
  // ONNX Runtime is looked for near the application's script.
  process.argv[1] = mainScript;
  engine = await openEngineHere(deserialize(request));
  engine.closed.catch(die);
  send('opened', serialize(engine.info), engine.lanes);
}

async function run(id: number, task: unknown, awakeMs: number): Promise<void> {
  channel.stayAwake(awakeMs);
  try {
    send('result', id, await engine.run(task));
  } catch (error) {
    send('failed', id, error);
  }
}

addon().endWithParent();
addon().leaveProcessGroup();
const channel = new Channel(CHILD_FILES.channel, 1, {
  receive(received) {
    const message = received as ToChild;
    if (message[0] === 'run') void run(message[1], message[2], message[3]);
    else open(message[1], message[2]).catch(die);
  },
  wakeOther: () => writeSync(1, '.'),
  bufferOf: (page) => (pages[page] ??= mapPage(CHILD_FILES.callMemory, page)),
});
process.on('uncaughtException', die).on('unhandledRejection', die);
// The input ends if the parent died before endWithParent() could take effect.
process.stdin.on('data', () => channel.look());
process.stdin.on('end', end).on('error', end);
