// An engine in a child process, as its parent sees it.
import childModule from 'inline:./child.ts';
import { type ChildProcess, spawn } from 'node:child_process';
import { existsSync, readlinkSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { deserialize, serialize } from 'node:v8';
import { onAbort } from '../../abort.ts';
import { type Deferred, deferred, now, within } from '../../clock.ts';
import { addon } from '../../device/addon/load.ts';
import { messageOf, PinringError } from '../../errors.ts';
import { Pace } from '../../pipeline/app/slots/pace.ts';
import { mainScript } from '../../platform/main-script.ts';
import type { CallMemory } from '../core/call-memory.ts';
import type { EngineRequest } from '../core/engine.ts';
import type { Engine } from '../core/types.ts';
import { CHANNEL_BYTES, Channel } from './channel.ts';
import { CHILD_FILES, type FromChild, type ToChild } from './protocol.ts';

/** A process that is stuck in the driver may take any time to go, and nothing should wait for that. */
const EXIT_GRACE_MS = 5000;
/** Twice a pipeline's limit. The child's pipeline sees a steady caller only while both processes stay awake. */
const STEADY_WAIT_MS = 3;

// The child's program is too long for an argument. This works whether the runtime takes it for a script or a module.
const BOOTSTRAP = `/* pinring service */ Promise.all(['fs', 'vm', 'module'].map((name) => import('node:' + name))).then(([fs, vm, module]) => {
  const source = Buffer.alloc(fs.fstatSync(${CHILD_FILES.script}).size);
  fs.readSync(${CHILD_FILES.script}, source, 0, source.length, 0);
  vm.compileFunction(source.toString(), ['module', 'require'], { filename: 'pinring:child' })({}, module.createRequire('/'));
});`;

// Flags and preloaded scripts are for the application. In the child they would wait for a debugger, or take its ports.
const RUNTIME_SETTINGS = /^(NODE_OPTIONS|BUN_OPTIONS|BUN_INSPECT.*)$/;
const RUNTIME_FLAGS = process.versions.bun ? ['--config=/dev/null'] : [];
const CHILD_SETTINGS = {
  PINRING_CHILD: '1',
  // Makes a program from `bun build --compile` act as Bun itself.
  BUN_BE_BUN: '1',
  // Only JPEG decoding gains from more hardware queues. With 32, the driver takes seconds to report a fault.
  CUDA_DEVICE_MAX_CONNECTIONS: '8',
};

function startChild(channelFile: number, memory: CallMemory): ChildProcess {
  // A single-file executable that ignores its arguments would start itself without end.
  if (process.env.PINRING_CHILD) {
    throw new PinringError(
      'UNSUPPORTED',
      `isolate needs Node or Bun, and ${process.execPath} only runs its own program.`,
    );
  }
  const script = addon().createMemoryFile(0);
  try {
    writeFileSync(script, childModule.source);
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !RUNTIME_SETTINGS.test(name)));
    return spawn(process.execPath, [...RUNTIME_FLAGS, '-e', BOOTSTRAP], {
      // Neither runtime starts in a folder that has been deleted.
      cwd: existsSync(readlinkSync('/proc/self/cwd')) ? undefined : '/',
      env: { ...env, ...CHILD_SETTINGS, PINRING_ADDON: addon().path },
      stdio: ['pipe', 'pipe', 'inherit', script, channelFile, memory.file],
    });
  } finally {
    addon().closeMemoryFile(script);
  }
}

class ChildEngine implements Engine {
  info: unknown;
  lanes = 0;
  readonly pid: number | undefined;
  readonly opened = deferred<void>();
  readonly #death = deferred<never>();
  readonly closed = this.#death.promise;
  readonly #exited = deferred<void>();
  readonly #child: ChildProcess;
  readonly #channel: Channel;
  readonly #tasks = new Map<number, Deferred<unknown>>();
  readonly #pace = new Pace(STEADY_WAIT_MS);
  #lastId = 0;

  constructor(request: EngineRequest, memory: CallMemory) {
    const opening: ToChild = ['open', serialize(request), mainScript()];
    const file = addon().createMemoryFile(CHANNEL_BYTES);
    const release = (): void => {
      addon().clearMemoryFile(file, 0, CHANNEL_BYTES);
      addon().closeMemoryFile(file);
    };
    try {
      this.#channel = new Channel(file, 0, {
        receive: (message) => this.#receive(message as FromChild),
        wakeOther: () => this.#child.stdin?.write('.'),
        numberOf: (buffer) => memory.pageOf(buffer),
      });
      this.#child = startChild(file, memory);
    } catch (error) {
      release();
      throw error;
    }
    const child = this.#child;
    this.pid = child.pid;
    void this.#exited.promise.then(release);
    child.on('error', (cause) => {
      this.#gone(
        new PinringError('DEVICE_UNAVAILABLE', `The model's process did not start: ${messageOf(cause)}`, { cause }),
      );
    });
    child.on('exit', (status, signal) => {
      this.#gone(new PinringError('DEVICE_FAULT', `The model's process ended with ${signal ?? `status ${status}`}.`));
    });
    child.stdout?.on('data', () => this.#channel.look());
    // A pipe breaks only when the child has gone, which 'exit' reports.
    for (const pipe of [child.stdin, child.stdout]) pipe?.on('error', () => {});
    // The front keeps the process alive while it has calls.
    for (const handle of [child, child.stdin, child.stdout]) (handle as Socket | null)?.unref?.();
    this.#channel.send(opening);
  }

  run(task: unknown): Promise<unknown> {
    const id = ++this.#lastId;
    this.#pace.called(now());
    this.#channel.send(['run', id, task, this.#pace.awakeMs] satisfies ToChild);
    this.#channel.stayAwake(this.#pace.pollMs);
    const result = deferred<unknown>();
    this.#tasks.set(id, result);
    return result.promise;
  }

  async close(): Promise<void> {
    this.#channel.close();
    this.#child.kill('SIGKILL');
    await within(this.#exited.promise, EXIT_GRACE_MS);
  }

  #receive(message: FromChild): void {
    if (message[0] === 'opened') {
      this.info = deserialize(message[1]);
      this.lanes = message[2];
      this.opened.resolve();
    } else if (message[0] === 'died') {
      this.#death.reject(message[1]);
    } else {
      const [type, id, value] = message;
      this.#tasks.get(id)?.[type === 'result' ? 'resolve' : 'reject'](value);
      this.#tasks.delete(id);
      this.#pace.answered(now());
      if (this.#tasks.size === 0) this.#channel.stayAwake(0);
    }
  }

  #gone(cause: PinringError): void {
    this.#channel.close();
    this.#child.stdin?.destroy();
    this.#child.stdout?.destroy();
    this.#death.reject(cause);
    this.#exited.resolve();
  }
}

/** If the child dies, `closed` rejects, and the tasks that it had never settle. */
export async function openEngineInChild(
  request: EngineRequest,
  memory: CallMemory,
  signal: AbortSignal,
): Promise<Engine> {
  const engine = new ChildEngine(request, memory);
  const stopListening = onAbort(signal, () => void engine.close());
  try {
    await Promise.race([engine.opened.promise, engine.closed]);
    return engine;
  } catch (error) {
    await engine.close();
    throw error;
  } finally {
    stopListening();
  }
}
