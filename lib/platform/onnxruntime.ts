// Finds ONNX Runtime by looking at files: nothing is opened or spawned. Any thread.
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { workerData } from 'node:worker_threads';
import { PinringError } from '../errors.ts';
import { children, folders, isFile, real, remember, sitePackages, wheelsIn } from './cuda-libraries.ts';
import { dynamicNames } from './dynamic-names.ts';
import { installFolder } from './install-folder.ts';
import { mainScript } from './main-script.ts';
import { readText } from './read-text.ts';

/** One copy of ONNX Runtime. */
export interface OnnxRuntime {
  readonly path: string;
  /** The CUDA provider beside it. */
  readonly cudaProvider: string | undefined;
  /** Such as `'1.30.0'`, or `''` if the file does not say. Undefined if it is not a whole library. */
  readonly release: string | undefined;
}

const CUDA_PROVIDER = 'libonnxruntime_providers_cuda.so';
const IN_NPM_PACKAGE = `bin/napi-v6/linux/${process.arch}`;

const librariesIn = (folder: string): string[] => children(folder, /^libonnxruntime\.so(\.\d+)*$/).filter(isFile);

function ancestors(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestors(parent)];
}

function chosen(choice: string): string[] {
  const path = resolve(choice);
  const inside = ['', 'lib', 'lib64', 'capi', IN_NPM_PACKAGE].map((part) => join(path, part));
  const found = isFile(path) ? [path] : inside.flatMap(librariesIn);
  if (found.length > 0) return found;
  throw new PinringError(
    'DEVICE_UNAVAILABLE',
    `PINRING_ONNXRUNTIME is ${choice}, which is neither a file nor a folder with libonnxruntime.so. ` +
      'Correct it, or unset it to search the usual places.',
  );
}

function search(addonPath: string): string[] {
  // A job may lie in another project than the main script, and a linked or bundled addon outside both.
  const job = String(workerData?.jobUrl).startsWith('file:///') ? fileURLToPath(workerData.jobUrl) : '';
  const programs = [mainScript(), job, addonPath].filter(isAbsolute);
  const packages = programs.flatMap(ancestors).map((folder) => join(folder, 'node_modules/onnxruntime-node'));
  return [
    ...packages.map((folder) => join(folder, IN_NPM_PACKAGE)),
    ...sitePackages().map((site) => join(site, 'onnxruntime/capi')),
    ...folders(),
    '/usr/local/lib',
  ].flatMap(librariesIn);
}

function describe(path: string): OnnxRuntime {
  const names = dynamicNames(path);
  const release = names.length > 0 ? (/ VERS_([\d.]+)/.exec(names.join(' '))?.[1] ?? '') : undefined;
  return { path, cudaProvider: [join(dirname(path), CUDA_PROVIDER)].find(isFile), release };
}

/** Every copy: that of `pinring install`, and then the newest first. Throws if PINRING_ONNXRUNTIME is wrong. */
export function findOnnxRuntimes(addonPath: string): OnnxRuntime[] {
  const choice = process.env.PINRING_ONNXRUNTIME;
  if (choice === 'none') return [];
  const installed = choice ? [] : librariesIn(join(installFolder(), 'onnxruntime/capi'));
  const others = choice ? chosen(choice) : remember('onnxruntime', () => search(addonPath));
  const copies = [...new Set([...installed, ...others].map(real))].map(describe);
  const numbers = ({ release = '' }: OnnxRuntime): number =>
    release.split('.').reduce((sum, it) => sum * 1000 + +it, 0);
  const first = copies.splice(0, installed.length);
  return [...first, ...copies.sort((a, b) => numbers(b) - numbers(a))];
}

/** A library that the CUDA provider needs, in a toolkit or a pip wheel, where the system's loader does not look. */
export function findProviderDependency(provider: string, name: string): string | undefined {
  // From pip or conda, the provider is in lib/python3.x/site-packages/onnxruntime/capi.
  const [ownSite, ownLib] = [resolve(provider, '../../..'), resolve(provider, '../../../../..')];
  const own = basename(dirname(provider)) === 'capi' ? [...wheelsIn(ownSite), ownLib] : [];
  return [...own, ...folders()].map((folder) => join(folder, name)).find(isFile);
}

/**
 * cuDNN and its parts, each after those that it needs. Left to itself, it would prefer the parts in LD_LIBRARY_PATH.
 * A copy that is open already takes the place of `found`, since the parts of two releases do not work together.
 */
export function cudnnLibraries(found: string): string[] {
  const cudnn = /\/.*\/libcudnn\.so\.9[.\d]*$/m.exec(readText('/proc/self/maps'))?.[0] ?? found;
  const parts = (names: string): string[] => children(dirname(cudnn), new RegExp(`^libcudnn_${names}\\.so\\.9$`));
  return [...new Set([cudnn, ...['graph', 'ops', '\\w+'].flatMap(parts)])];
}
