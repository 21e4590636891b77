// Packs once for all the tests, unless PINRING_TARBALL names a tarball already.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

export default function setup({ config }) {
  const scratch = mkdtempSync(join(tmpdir(), 'pinring-package-'));
  if (!process.env.PINRING_TARBALL) {
    execFileSync('npm', ['pack', '--silent', '--pack-destination', scratch], { cwd: config.root, stdio: [0, 2, 2] });
    process.env.PINRING_TARBALL = join(scratch, readdirSync(scratch)[0]);
  }
  process.env.PINRING_TARBALL = resolve(process.env.PINRING_TARBALL);
  process.env.PINRING_SCRATCH = scratch;
  return () => rmSync(scratch, { recursive: true, force: true });
}
