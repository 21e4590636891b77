// Finds NVIDIA's libraries by looking at files: nothing is opened or spawned. Any thread.
import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { PinringError } from '../errors.ts';
import { installFolder, RUN_INSTALL } from './install-folder.ts';
import { readText } from './read-text.ts';

const triplet = process.arch === 'arm64' ? 'aarch64-linux-gnu' : 'x86_64-linux-gnu';
const targets = process.arch === 'arm64' ? ['sbsa-linux', 'aarch64-linux'] : ['x86_64-linux'];
const prefixVariables = ['CUDA_HOME', 'CUDA_PATH', 'CONDA_PREFIX'];
const variables = [...prefixVariables, 'LD_LIBRARY_PATH', 'VIRTUAL_ENV', 'PYTHONPATH', 'PATH', 'HOME'];
const remembered = new Map<string, string[]>();

/** A search gives the same answer for as long as the environment stays the same. */
export function remember(what: string, search: () => string[]): string[] {
  const key = [what, installFolder(), ...variables.map((name) => process.env[name])].join('\0');
  const found = remembered.get(key) ?? search();
  remembered.set(key, found);
  return found;
}

function attempt<T>(action: () => T, otherwise: T): T {
  try {
    return action();
  } catch {
    return otherwise;
  }
}

/** Highest version first. */
export function children(folder: string, pattern: RegExp): string[] {
  const padded = (name: string): string => name.replace(/\d+/g, (digits) => digits.padStart(8, '0'));
  return (existsSync(folder) ? attempt(() => readdirSync(folder), []) : [])
    .filter((name) => pattern.test(name))
    .sort((a, b) => (padded(a) < padded(b) ? 1 : -1))
    .map((name) => join(folder, name));
}

export const real = (path: string): string => attempt(() => realpathSync(path), path);
export const isFile = (path: string): boolean => existsSync(path) && attempt(() => statSync(path).isFile(), false);

/** Relative entries are left out, so that the working folder never supplies code. */
const pathList = (name: string): string[] => (process.env[name] ?? '').split(':').filter((path) => path[0] === '/');

const toolkits = (): string[] => ['/usr/local/cuda', ...children('/usr/local', /^cuda-\d/), '/opt/cuda'];

function below(prefix: string): string[] {
  return ['lib64', 'lib', ...targets.map((target) => `targets/${target}/lib`)].map((path) => join(prefix, path));
}

function loaderFolders(): string[] {
  const cached = readText('/etc/ld.so.cache').match(
    /\/[^\0]*(?=\/lib(?:nvrtc|cublas|cufft|nvjpeg|turbojpeg|nvtx3interop|nvToolsExt)\.so)/g,
  );
  const configured = ['/etc/ld.so.conf', ...children('/etc/ld.so.conf.d', /\.conf$/)].flatMap(
    (file) => readText(file).match(/^\/[^\s#]+/gm) ?? [],
  );
  return [...(cached ?? []), ...configured];
}

export function sitePackages(): string[] {
  const python = pathList('PATH').find((folder) => existsSync(join(folder, 'python3')));
  const prefixes = [
    ...pathList('VIRTUAL_ENV'),
    ...pathList('CONDA_PREFIX'),
    ...(python ? [dirname(python), dirname(dirname(real(join(python, 'python3'))))] : []),
    ...pathList('HOME').map((home) => join(home, '.local')),
    '/usr/local',
    '/usr',
  ];
  const versions = [...new Set(prefixes)].flatMap((prefix) =>
    ['lib', 'lib64'].flatMap((lib) => children(join(prefix, lib), /^python3/)),
  );
  return [...pathList('PYTHONPATH'), ...versions.flatMap((v) => [join(v, 'site-packages'), join(v, 'dist-packages')])];
}

/** The library folders of NVIDIA's wheels in a site-packages. */
export const wheelsIn = (site: string): string[] => children(join(site, 'nvidia'), /./).map((it) => join(it, 'lib'));

/** Every folder that may hold one of the libraries, the most deliberate choice first. */
export function folders(): string[] {
  return remember('folders', () => {
    const all = [
      // First, so that `pinring install` is also the remedy for a copy that does not suit the machine.
      ...wheelsIn(installFolder()),
      ...prefixVariables.flatMap(pathList).flatMap(below),
      ...pathList('LD_LIBRARY_PATH'),
      ...toolkits().flatMap(below),
      `/usr/lib/${triplet}`,
      '/usr/lib64',
      '/usr/lib',
      ...loaderFolders(),
      ...sitePackages().flatMap(wheelsIn),
    ];
    // A toolkit's stubs link, and do nothing.
    return [...new Set(all)].filter((folder) => basename(folder) !== 'stubs' && existsSync(folder));
  });
}

/** CUDA 13 needs driver 580, which reports 13000, and a GPU from Turing on. */
export const runsCuda13 = (driver: number, architecture: number): boolean => driver >= 13000 && architecture >= 75;

function copiesIn(places: string[], names: string[]): string[] {
  const files = places.flatMap((folder) => names.map((name) => join(folder, name))).filter(isFile);
  return files.filter((file, index) => files.findIndex((other) => real(other) === real(file)) === index);
}

/** The copies of `stem`, by default those for CUDA 13 and 12. If `variable` is set, it alone decides. */
export function copies(stem: string, variable: string, versions = [13, 12]): string[] {
  const choice = process.env[variable];
  if (choice === 'none') return [];
  return remember(`${stem} ${choice ? resolve(choice) : ''}`, () => {
    const names = versions.map((version) => `${stem}.so.${version}`);
    const path = choice && resolve(choice);
    if (path && isFile(path)) return [path];
    const found = copiesIn(path ? [path, ...below(path)] : folders(), names);
    if (path && found.length === 0) {
      throw new PinringError(
        'DEVICE_UNAVAILABLE',
        `${variable} is ${choice}, which is neither a file nor a folder with ${names.join(' or ')}. ` +
          'Correct it, or unset it to search the usual places.',
      );
    }
    // CUDA 13 needs driver 580, so under an older driver CUDA 12 goes first.
    if (!(Number.parseInt(readText('/sys/module/nvidia/version'), 10) < 580)) return found;
    const isOlder = (file: string): boolean => file.endsWith(`.${versions.at(-1)}`);
    return [...found.filter(isOlder), ...found.filter((file) => !isOlder(file))];
  });
}

/** Every NVRTC on this machine, in order of preference. Throws if PINRING_NVRTC is wrong. */
export function findNvrtcCopies(): string[] {
  return copies('libnvrtc', 'PINRING_NVRTC');
}

/** The path of the preferred NVRTC. Throws if PINRING_NVRTC is wrong. */
export function findNvrtc(): string | undefined {
  return findNvrtcCopies()[0];
}

export const NO_CUBLAS = `cuBLAS was not found, so matmul uses a slower kernel. ${RUN_INSTALL}, or name it in PINRING_CUBLAS.`;

/** The path of cuBLAS. Throws if PINRING_CUBLAS is wrong. */
export function findCublas(): string | undefined {
  return copies('libcublas', 'PINRING_CUBLAS')[0];
}

/** The path of a library with NVTX's functions. */
export function findNvtx(): string | undefined {
  return remember('nvtx', () => copiesIn(folders(), ['libnvtx3interop.so.1', 'libnvToolsExt.so.1']))[0];
}

/** What to open for this NVRTC, in order: a pip wheel's cannot find its own builtins. */
export function nvrtcLibraries(nvrtc: string): string[] {
  return remember(`builtins ${nvrtc}`, () => {
    const file = real(nvrtc);
    const [, variant = '', major = '\\d+', minor = '\\d+'] = /(\.alt)?\.so\.(\d+)(?:\.(\d+))?[.\d]*$/.exec(file) ?? [];
    const builtins = children(dirname(file), new RegExp(`^libnvrtc-builtins${variant}\\.so\\.${major}\\.${minor}$`));
    return [...builtins.slice(0, 1), nvrtc];
  });
}

/** A copy's major version, which its name tells. */
const majorOf = (library: string): string | undefined => /\.so\.(\d+)[.\d]*$/.exec(real(library))?.[1];

/** The folders with CUDA's own headers of this NVRTC's major version: beside it, or else in a toolkit. */
export function findCudaHeaders(nvrtc: string): string[] {
  const suits = (folder: string): boolean => {
    const major = /#define\s+CUDART_VERSION\s+(\d+)\d{3}\b/.exec(readText(join(folder, 'cuda_runtime_api.h')))?.[1];
    return !major || major === (majorOf(nvrtc) ?? major);
  };
  return remember(`headers ${nvrtc}`, () => {
    const beside = [real(nvrtc), nvrtc].map((file) => dirname(dirname(file)));
    const prefixes = [
      ...beside.flatMap((prefix) => [prefix, join(prefix, '../cuda_runtime')]),
      ...prefixVariables.flatMap(pathList),
      ...toolkits(),
      '/usr',
      ...sitePackages().flatMap((site) => children(join(site, 'nvidia'), /^(cu\d+|cuda_runtime)$/)),
    ];
    const include = prefixes
      .flatMap((prefix) => [prefix, ...targets.map((target) => join(prefix, 'targets', target))])
      .map((prefix) => join(prefix, 'include'))
      .find((folder) => existsSync(join(folder, 'cuda_fp16.h')) && suits(folder));
    if (!include) return [];
    // CUDA 13 keeps libcu++ in a subfolder, and the wheels of CUDA 12 spread the headers over several packages.
    const others = ['cccl', ...['cuda_nvcc', 'cuda_cccl', 'curand'].map((wheel) => `../../${wheel}/include`)];
    return [include, ...others.map((path) => join(include, path)).filter((folder) => existsSync(folder))];
  });
}

/** The error for a machine without NVRTC. */
export function nvrtcNotFound(): PinringError {
  const looked =
    process.env.PINRING_NVRTC === 'none'
      ? 'PINRING_NVRTC is none.'
      : `Looked for libnvrtc.so.13 and libnvrtc.so.12 under ${installFolder()}, ${prefixVariables.join(', ')}, LD_LIBRARY_PATH, ` +
        `/usr/local/cuda*, /opt/cuda, the system's library folders and Python's site-packages. ` +
        `Of those, these exist: ${folders().join(', ')}.`;
  return new PinringError(
    'DEVICE_UNAVAILABLE',
    `NVRTC, which compiles kernels for the GPU, was not found. ${RUN_INSTALL}, or set PINRING_NVRTC to its folder.\n${looked}`,
  );
}
