// Has uv or pip unpack wheels into a folder. No Python environment is touched, so PEP 668 does not apply.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

// Only the libraries in the wheels are used. Naming a Python makes the files the same, whichever one is installed.
const FLAGS = ['--no-deps', '--only-binary=:all:', '--python-version=3.12'];
const PIP_FLAGS = ['--implementation=cp', '--abi=cp312', '--ignore-requires-python', '--no-compile', '--no-user'];
const PIPS = [['pip3'], ['pip'], ['python3', '-I', '-m', 'pip']];

// The user's index, proxy and certificates apply, but not their rules for Python environments.
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(PIP|UV)_CONSTRAINT$/.test(name))),
  PIP_DISABLE_PIP_VERSION_CHECK: '1',
  PIP_REQUIRE_VIRTUALENV: '0',
  PIP_ROOT_USER_ACTION: 'ignore',
};

const ask = ([program, ...words]: string[]): string => spawnSync(program, words, { env }).stdout?.toString() ?? '';

/** The start of a command that installs. */
export function findInstaller(): string[] {
  // Before 20.3, pip does not know these wheels' platform tags.
  const pip = PIPS.find((it) => Number.parseFloat(ask([...it, '--version']).slice('pip '.length)) >= 20.3);
  // uv is quicker, but does not read pip's settings.
  const pipIsSetUp = pip && /index|find-links|cert|proxy/.test(ask([...pip, 'config', 'list']));
  if (!pipIsSetUp && ask(['uv', '--version'])) return ['uv', 'pip', 'install', ...FLAGS];
  if (pip) return [...pip, 'install', ...FLAGS, ...PIP_FLAGS];
  throw new Error(
    'pinring install downloads with uv, or with pip 20.3 or later, and found neither on PATH. ' +
      'Install one (on Debian or Ubuntu, `apt install python3-pip`), and run this again.',
  );
}

/** Unpacks into a folder inside `scratch`, and gives that. It returns or throws only when the installer has ended. */
export async function unpack(installer: string[], wheels: string[], scratch: string, stop: AbortSignal) {
  const [program, ...words] = installer;
  const target = join(scratch, 'unpacked');
  const child = spawn(program, [...words, `--target=${target}`, ...wheels], {
    // pip unpacks in TMPDIR first, and /tmp is often too small.
    env: { ...env, TMPDIR: scratch },
    stdio: [0, 2, 2],
    // A process group of its own, since `pip` may be a script that runs the real one as its child, as pyenv's is.
    detached: true,
  });
  const kill = (): unknown => child.pid && process.kill(-child.pid, 'SIGKILL');
  stop.addEventListener('abort', kill);
  const [status] = await once(child, 'exit').finally(() => stop.removeEventListener('abort', kill));
  stop.throwIfAborted();
  if (status !== 0) throw new Error('The download failed, for the reason above. Nothing was changed.');
  return target;
}
