// Builds the addon: quickly for this machine, or portably for the tarball. It needs nothing from npm but headers.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { canRun, place, root, run, write } from './common.mjs';

const TRIPLETS = { x64: 'x86_64-conda-linux-gnu', arm64: 'aarch64-conda-linux-gnu' };
const PORTABLE_LINK = '-s -static-libstdc++ -static-libgcc -Wl,--gc-sections -Wl,--version-script=scripts/exports.map';

export function checkCanBuild() {
  const isGlibc = process.platform === 'linux' && !existsSync('/etc/alpine-release');
  if (!isGlibc) throw new Error('pinring needs Linux with glibc: on Windows use WSL 2, and elsewhere a container.');
  const missing = ['make', process.env.CXX?.trim().split(/\s+/)[0] || 'g++'].filter((program) => !canRun(program));
  if (missing.length > 0) {
    throw new Error(`Building pinring needs ${missing.join(' and ')}. On Debian or Ubuntu: apt install make g++`);
  }
}

export function make(settings = {}, cwd = root) {
  const jobs = /(^|\s)-j/.test(process.env.MAKEFLAGS ?? '') ? [] : [`-j${availableParallelism()}`];
  run('make', ['--silent', ...jobs, ...Object.entries(settings).map((pair) => pair.join('='))], { cwd });
}

export function buildForHost() {
  checkCanBuild();
  make();
  place(join(root, 'build/pinring.node'), join(root, 'dist/pinring.node'));
}

/** Fills dist/prebuilds with what the toolchains in .tools can make, and gives the files by architecture. */
export function buildPortable() {
  const built = {};
  for (const [arch, triplet] of Object.entries(TRIPLETS)) {
    const compiler = `.tools/linux-${arch}/bin/${triplet}-g++`;
    const missing = `pinring: there is no toolchain in .tools/linux-${arch} (scripts/tools.sh installs it)`;
    let folder = `build/linux-${arch}`;
    if (existsSync(join(root, compiler))) {
      // conda's own specs would write the toolchain's folder into the addon, as a place to load libraries from.
      write(join(root, folder, 'specs'), execFileSync(join(root, compiler), ['-dumpspecs']));
      make({ BUILD: folder, CXX: compiler, LDFLAGS: `-specs=${folder}/specs ${PORTABLE_LINK}` });
    } else if (arch === process.arch) {
      console.error(`${missing}, so the ${arch} addon needs a glibc and a libstdc++ as new as this machine's.`);
      buildForHost();
      folder = 'build';
    } else {
      console.error(`${missing}, so the tarball has no ${arch} addon.`);
      continue;
    }
    built[arch] = join(root, `dist/prebuilds/linux-${arch}.node`);
    place(join(root, folder, 'pinring.node'), built[arch]);
  }
  return built;
}
