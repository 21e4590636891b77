import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** The remedy for every library that `pinring install` brings. */
export const RUN_INSTALL = 'Run `npx pinring install`';

/** Where `pinring install` unpacks its wheels, laid out as Python's site-packages is. */
export function installFolder(): string {
  const { PINRING_INSTALL_DIR: chosen, XDG_DATA_HOME: base } = process.env;
  if (chosen) return resolve(chosen);
  return join(base?.startsWith('/') ? base : join(homedir(), '.local/share'), 'pinring');
}
