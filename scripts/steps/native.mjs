// Builds the addon: quickly for this machine, or portably for the tarball. It needs nothing from npm but headers.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { canRun, place, root, run, write } from './common.mjs';

const TRIPLETS = { x64: 'x86_64-conda-linux-gnu', arm64: 'aarch64-conda-linux-gnu' };
const FOR_HOST = { '--unity': {}, '--quick': { BUILD: 'build/quick', OPTIMIZE: '-O1' } };
const SANITIZE = { address: '-fsanitize=address,undefined -fno-sanitize-recover=all', thread: '-fsanitize=thread' };
const PORTABLE_LINK = '-s -static-libstdc++ -static-libgcc -Wl,--gc-sections -Wl,--version-script=scripts/exports.map';

export function checkCanBuild() {
  const isGlibc = process.platform === 'linux' && !existsSync('/etc/alpine-release');
  if (!isGlibc) throw new Error('pinring needs Linux with glibc: on Windows use WSL 2, and elsewhere a container.');
  const missing = ['make', process.env.CXX?.trim().split(/\s+/)[0] || 'g++'].filter((program) => !canRun(program));
  if (missing.length > 0) {
    throw new Error(`Building pinring needs ${missing.join(' and ')}. On Debian or Ubuntu: apt install make g++`);
  }
}

/** Gives the addon's path. Each native folder is one unit, unless UNITY is ''. */
export function make(changes = {}, cwd = root) {
  const settings = { UNITY: 1, BUILD: 'build/unity', ...changes };
  const jobs = /(^|\s)-j/.test(process.env.MAKEFLAGS ?? '') ? [] : [`-j${availableParallelism()}`];
  run('make', ['--silent', ...jobs, ...Object.entries(settings).map((pair) => pair.join('='))], { cwd });
  return join(cwd, settings.BUILD, 'pinring.node');
}

export function buildForHost(flags) {
  checkCanBuild();
  const settings = Object.entries(FOR_HOST).find(([flag]) => flags.includes(flag))?.[1];
  place(make(settings ?? { UNITY: '', BUILD: 'build' }), join(root, 'dist/pinring.node'));
}

export function makeSanitized(name) {
  return make({ BUILD: `build/${name}`, OPTIMIZE: `-O1 -g1 -fno-omit-frame-pointer ${SANITIZE[name]}` });
}

/** Gives undefined if .tools has no toolchain for `arch`. */
export function makePortable(arch) {
  const compiler = `.tools/linux-${arch}/bin/${TRIPLETS[arch]}-g++`;
  if (!existsSync(join(root, compiler))) return undefined;
  const folder = `build/linux-${arch}`;
  // conda's own specs would write the toolchain's folder into the addon, as a place to load libraries from.
  write(join(root, folder, 'specs'), execFileSync(join(root, compiler), ['-dumpspecs']));
  return make({ BUILD: folder, CXX: compiler, LDFLAGS: `-specs=${folder}/specs ${PORTABLE_LINK}` });
}

/** Fills dist/prebuilds with what the toolchains in .tools can make, and gives the files by architecture. */
export function buildPortable() {
  const built = {};
  for (const arch of Object.keys(TRIPLETS)) {
    const missing = `pinring: there is no toolchain in .tools/linux-${arch} (scripts/tools.sh installs it)`;
    let addon = makePortable(arch);
    if (!addon && arch !== process.arch) {
      console.error(`${missing}, so the tarball has no ${arch} addon.`);
      continue;
    }
    if (!addon) {
      console.error(`${missing}, so the ${arch} addon needs a glibc and a libstdc++ as new as this machine's.`);
      checkCanBuild();
      addon = make();
    }
    built[arch] = join(root, `dist/prebuilds/linux-${arch}.node`);
    place(addon, built[arch]);
  }
  return built;
}
