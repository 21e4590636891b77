// Opens the best copy of ONNX Runtime that works here, or says why none does.
import { basename } from 'node:path';
import { addon } from '../device/addon/load.ts';
import { devices } from '../device/devices.ts';
import { hasCode, messageOf, PinringError } from '../errors.ts';
import { nvrtcLibraries, runsCuda13 } from '../platform/cuda-libraries.ts';
import { dynamicNames } from '../platform/dynamic-names.ts';
import { RUN_INSTALL } from '../platform/install-folder.ts';
import { cudnnLibraries, findOnnxRuntimes, findProviderDependency, type OnnxRuntime } from '../platform/onnxruntime.ts';

type Opened = OnnxRuntime & { version: string };

/** By the copies that were found, so that one which failed is not tried again for each model. */
const opened = new Map<string, Opened>();

const unavailable = (message: string): PinringError => new PinringError('DEVICE_UNAVAILABLE', message);

/** Such as 90, for each GPU. */
export const gpuArchitectures = (): number[] =>
  devices().flatMap(({ computeCapability }) => (computeCapability ? Math.round(Number(computeCapability) * 10) : []));

/** Gives the major version of CUDA that the provider was built for, if its file shows that it can work here. */
function checkProvider(provider: string): number {
  const names = dynamicNames(provider);
  if (names.length === 0) throw unavailable(`${provider} is not a whole library.`);
  if (!names.includes('GetProvider')) throw unavailable(`${provider} is a plug-in provider, which pinring cannot use.`);
  const cuda = Number(/ lib(?:cudart|cublas)\.so\.(\d+)/.exec(names.join(' '))?.[1]);
  const gpus = gpuArchitectures();
  if (cuda === 13 && gpus.length > 0 && !gpus.some((gpu) => runsCuda13(addon().driverVersion(), gpu))) {
    throw unavailable(`${provider} is for CUDA 13, which needs driver 580 and a GPU of compute capability 7.5.`);
  }
  return cuda;
}

// The loader names one missing library at a time. Each is looked for where pip and the toolkits put it.
async function openProvider(path: string, provider: string): Promise<void> {
  for (const needed: string[] = []; ; ) {
    try {
      await addon().openOnnxRuntime(path, needed, true);
      return;
    } catch (error) {
      const named = /(\S+): cannot open shared object file/.exec(messageOf(error))?.[1];
      if (!named) throw unavailable(`${provider} did not load: ${messageOf(error)}`);
      const missing = basename(named);
      const found = findProviderDependency(provider, missing);
      if (!found || needed.includes(found)) {
        const owner = missing === 'libcuda.so.1' ? " It comes with NVIDIA's driver." : '';
        throw unavailable(`${provider} needs ${missing}, which was not found.${owner}`);
      }
      needed.unshift(found);
    }
  }
}

// The provider and cuDNN open these by bare name when an operator needs them, which finds a copy that is open already.
async function preload(path: string, provider: string, cuda: number): Promise<void> {
  const find = (name: string): string[] => [findProviderDependency(provider, name) ?? []].flat();
  for (const nvrtc of find(`libnvrtc.so.${cuda}`)) await addon().nvrtcVersion(nvrtcLibraries(nvrtc));
  const libraries = [...find('libcudnn.so.9').flatMap(cudnnLibraries), ...find(`libcufft.so.${cuda - 1}`)];
  await addon().openOnnxRuntime(path, libraries, false);
}

async function open({ path, cudaProvider, release }: OnnxRuntime, forGpu: boolean): Promise<string> {
  if (release === undefined) throw unavailable(`${path} is not a whole library.`);
  if (!forGpu) return addon().openOnnxRuntime(path, [], false);
  if (!cudaProvider) throw unavailable(`${path} has no CUDA provider beside it.`);
  const cuda = checkProvider(cudaProvider);
  const version = await addon().openOnnxRuntime(path, [], false);
  await openProvider(path, cudaProvider);
  await preload(path, cudaProvider, cuda);
  return version;
}

/** Opens the library, and for a GPU its CUDA provider, off the event loop. */
export async function openRuntime(forGpu: boolean): Promise<Opened> {
  const copies = findOnnxRuntimes(addon().path);
  const key = JSON.stringify([forGpu, copies]);
  const refusals: string[] = [];
  for (const copy of copies) {
    try {
      const runtime = opened.get(key) ?? { ...copy, version: await open(copy, forGpu) };
      opened.set(key, runtime);
      return runtime;
    } catch (error) {
      if (!hasCode(error, 'DEVICE_UNAVAILABLE')) throw error;
      refusals.push(` ${error.message.replace(/[.\s]*$/, '.')}`);
    }
  }
  const problem = copies.length > 0 ? `has no copy here that works${forGpu ? ' on a GPU' : ''}` : 'was not found';
  const remedy = process.env.PINRING_ONNXRUNTIME
    ? 'and unset PINRING_ONNXRUNTIME'
    : 'or set PINRING_ONNXRUNTIME to its folder';
  throw unavailable(
    `ONNX Runtime (libonnxruntime.so), which runs models, ${problem}.${refusals.join('')} ${RUN_INSTALL}, ${remedy}.`,
  );
}
