// The folder that `pinring install` fills. Its record is written last, so it never names a wheel that is not whole.
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { children } from '../../platform/cuda-libraries.ts';
import { installFolder } from '../../platform/install-folder.ts';
import { readText } from '../../platform/read-text.ts';
import type { Cuda, Group } from './wheels.ts';

export interface Contents {
  cuda: Cuda;
  groups: Group[];
  wheels: string[];
}

export const folder = installFolder();
const record = join(folder, 'pinring.json');
const NOTHING: Contents = { cuda: null, groups: [], wheels: [] };
const FROM_WHEELS = /^(nvidia|onnxruntime)($|[_-].*\.dist-info$)/;

export function readContents(): Contents {
  if (!existsSync(record) && children(folder, FROM_WHEELS).length > 0) {
    throw new Error(
      `${folder} holds wheels that pinring did not put there. Set PINRING_INSTALL_DIR to another folder.`,
    );
  }
  try {
    return { ...NOTHING, ...JSON.parse(readText(record)) };
  } catch {
    return NOTHING;
  }
}

/** A new folder on the same file system. It also removes those that killed processes have left. */
export function makeScratch(): string {
  for (const path of children(folder, /^\.scratch-\d+$/)) {
    if (!existsSync(`/proc/${path.split('-').at(-1)}`)) rmSync(path, { recursive: true, force: true });
  }
  const path = join(folder, `.scratch-${process.pid}`);
  try {
    rmSync(path, { recursive: true, force: true });
    mkdirSync(path, { recursive: true });
  } catch (error) {
    throw new Error(`${(error as Error).message}. Set PINRING_INSTALL_DIR to a folder that you can write.`);
  }
  return path;
}

function merge(from: string, to: string): void {
  mkdirSync(to, { recursive: true });
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    (entry.isDirectory() ? merge : renameSync)(join(from, entry.name), join(to, entry.name));
  }
}

/** Moves the unpacked wheels in, beside the old ones or in their place. It does not yield, so no signal interrupts it. */
export function moveIn(unpacked: string, contents: Contents, replace: boolean): void {
  if (replace) {
    writeFileSync(record, JSON.stringify(NOTHING));
    for (const path of children(folder, FROM_WHEELS)) rmSync(path, { recursive: true });
  }
  for (const name of readdirSync(unpacked).filter((it) => FROM_WHEELS.test(it))) {
    merge(join(unpacked, name), join(folder, name));
  }
  writeFileSync(record, `${JSON.stringify(contents, null, 2)}\n`);
}
