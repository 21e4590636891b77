// Finds out what `pinring doctor` says. One failed check never hides the others.

import { spawnSync } from 'node:child_process';
import { findToolchain } from '../../compiler/cpu/toolchain.ts';
import { kernel } from '../../compiler/kernel.ts';
import { chooseNvrtc, gpuTarget } from '../../compiler/nvrtc/compile.ts';
import { addon } from '../../device/addon/load.ts';
import { array } from '../../device/array.ts';
import {
  type DeviceId,
  type DeviceInfo,
  deviceNameFromEnvironment,
  devices,
  findDevice,
} from '../../device/devices.ts';
import { pinned } from '../../device/pinned.ts';
import { task } from '../../device/task.ts';
import { messageOf } from '../../errors.ts';
import { type Engines, videoEnginesOf } from '../../media/video/codecs.ts';
import { openRuntime } from '../../models/runtime.ts';
import {
  findCublas,
  findCudaHeaders,
  findNvrtc,
  NO_CUBLAS,
  nvrtcLibraries,
  nvrtcNotFound,
} from '../../platform/cuda-libraries.ts';
import { findCufft, NO_CUFFT } from '../../platform/cufft.ts';
import { findJpegLibrary, jpegLibraryMissing } from '../../platform/jpeg-libraries.ts';
import { findOnnxRuntimes } from '../../platform/onnxruntime.ts';
import { readText } from '../../platform/read-text.ts';
import { runTinyModel } from './tiny-model.ts';

export interface Trial {
  device: DeviceId;
  /** Between page-locked memory and the device, in units of 10^9 bytes a second. */
  pinnedGBps: { toDevice: number; toHost: number } | null;
  kernelRuns: boolean;
  /** Null if no ONNX Runtime is installed that suits the device. */
  modelRuns: boolean | null;
  /** The kinds of video that a GPU decodes, each with its number of engines. Null if the driver's library is missing. */
  videoEngines: Engines | null;
}

export interface Report {
  /** Nothing stops kernels from running on the devices that were tried, and no test model failed. */
  ok: boolean;
  runtime: { name: string; version: string; platform: string; path: string };
  addon: string | null;
  driver: { version: string | null; path: string } | null;
  gpus: DeviceInfo[];
  nvrtc: { version: string; path: string; headers: string | null } | null;
  cublas: { path: string } | null;
  cufft: { path: string } | null;
  nvjpeg: { path: string } | null;
  turbojpeg: { path: string } | null;
  onnxruntime: { version: string; path: string; cudaProvider: string | null } | null;
  cpuCompiler: { path: string } | null;
  /** It decodes video for the CPU device. */
  ffmpeg: { version: string } | null;
  trials: Trial[];
  /** Each message ends with its remedy. */
  problems: { severity: 'error' | 'warning'; message: string }[];
}

const COPY_BYTES = 64 << 20;
const NO_GPU =
  'No NVIDIA GPU was found, so only the CPU device works. Install driver 525 or later, and check nvidia-smi and ' +
  'CUDA_VISIBLE_DEVICES; a container also needs --gpus all.';

/** The copy that listing the devices has opened. */
function findDriver(): Report['driver'] {
  const path = /\/\S*\/libcuda\.so\S*/.exec(readText('/proc/self/maps'))?.[0];
  if (!path) return null;
  const version = readText('/sys/module/nvidia/version').trim() || /\.so\.(\d{3}[\d.]+)$/.exec(path)?.[1];
  return { version: version ?? null, path };
}

function findFfmpeg(): Report['ffmpeg'] {
  const version = /version (\S+)/.exec(
    spawnSync('ffmpeg', ['-version'], { encoding: 'utf8', timeout: 5000 }).stdout,
  )?.[1];
  return version ? { version } : null;
}

async function describeNvrtc(gpu?: DeviceInfo): Promise<Report['nvrtc']> {
  const first = findNvrtc();
  if (!first) throw new Error(nvrtcNotFound().message.split('\n')[0]);
  const { path } = gpu ? await chooseNvrtc(gpuTarget(findDevice(gpu))) : { path: first };
  const { major, minor } = await addon().nvrtcVersion(nvrtcLibraries(path));
  return { version: `${major}.${minor}`, path, headers: findCudaHeaders(path)[0] ?? null };
}

async function bestGBps(copy: () => Promise<unknown>): Promise<number> {
  let bestMs = Infinity;
  for (let round = 0; round < 5; round++) {
    const start = performance.now();
    await copy();
    bestMs = Math.min(bestMs, performance.now() - start);
  }
  return Number((COPY_BYTES / bestMs / 1e6).toPrecision(3));
}

async function measureCopies(): Promise<Trial['pinnedGBps']> {
  const host = pinned(Uint8Array, COPY_BYTES);
  using onDevice = array(Uint8Array, COPY_BYTES);
  return { toDevice: await bestGBps(() => onDevice.write(host)), toHost: await bestGBps(() => onDevice.read(host)) };
}

async function runKernel(): Promise<boolean> {
  const number = await kernel('__global__ void number(int* out) { out[threadIdx.x] = threadIdx.x; }', 'number');
  using out = array(Int32Array, 32);
  number({ grid: 1, block: 32 }, out);
  if ((await out.read()).every((value, i) => value === i)) return true;
  throw new Error('A test kernel gave wrong results. Check the device with nvidia-smi -q, and reboot.');
}

export async function examine(): Promise<Report> {
  const problems: Report['problems'] = [];
  const note = (severity: 'error' | 'warning', message: string): void => {
    const known = problems.find((problem) => message.startsWith(problem.message));
    if (!known) problems.push({ severity, message });
    else if (severity === 'error') known.severity = severity;
  };
  async function check<T>(severity: 'error' | 'warning', look: () => T | Promise<T>): Promise<T | null> {
    try {
      return await look();
    } catch (error) {
      note(severity, messageOf(error));
      return null;
    }
  }

  await check('error', deviceNameFromEnvironment);
  const addonPath = await check('error', () => addon().path);
  const listed = addonPath ? await check('error', devices) : null;
  const gpus = listed?.filter(({ kind }) => kind === 'cuda') ?? [];
  if (listed && gpus.length === 0) note(process.env.PINRING_DEVICE?.startsWith('cuda') ? 'error' : 'warning', NO_GPU);
  const nvrtc = addonPath ? await check('warning', () => describeNvrtc(gpus[0])) : null;
  const cublas = await check('warning', findCublas);
  if (cublas === undefined && gpus.length > 0) note('warning', NO_CUBLAS);
  const cufft = await check('warning', findCufft);
  if (cufft === undefined && gpus.length > 0) note('warning', NO_CUFFT);
  const nvjpeg = await check('warning', () => findJpegLibrary('cuda'));
  if (nvjpeg === undefined && gpus.length > 0) note('warning', jpegLibraryMissing('cuda'));
  const turbojpeg = await check('warning', () => findJpegLibrary('cpu'));
  if (turbojpeg === undefined && gpus.length === 0) note('warning', jpegLibraryMissing('cpu'));
  // Only those who run models need it, so without a GPU its absence is no problem.
  const copies = (addonPath && (await check('warning', () => findOnnxRuntimes(addonPath)))) || [];
  const forGpu = gpus.length > 0 ? await check('warning', () => openRuntime(true)) : null;
  const onnx = forGpu ?? (copies.length > 0 ? await check('warning', () => openRuntime(false)) : null);
  const compiler = await check('warning', () => findToolchain().program);

  const trials: Trial[] = [];
  const toTry: DeviceId[] = gpus.length > 0 ? gpus.map(({ id }) => id) : addonPath ? ['cpu:0'] : [];
  for (const device of toTry) {
    const pinnedGBps = await check('error', () => task(measureCopies, { device }));
    const kernelRuns = (await check('error', () => task(runKernel, { device }))) ?? false;
    const hasRuntime = gpus.length > 0 ? forGpu : onnx;
    const modelRuns = hasRuntime && ((await check('error', () => task(runTinyModel, { device }))) ?? false);
    const videoEngines = await check('warning', () => videoEnginesOf(findDevice(device)));
    trials.push({ device, pinnedGBps, kernelRuns, modelRuns, videoEngines });
  }

  const { bun, node } = process.versions;
  const platform = `${process.platform}-${process.arch}`;
  return {
    ok: problems.every(({ severity }) => severity !== 'error'),
    runtime: { name: bun ? 'Bun' : 'Node', version: bun ?? node, platform, path: process.execPath },
    addon: addonPath,
    driver: findDriver(),
    gpus,
    nvrtc,
    cublas: cublas ? { path: cublas } : null,
    cufft: cufft ? { path: cufft } : null,
    nvjpeg: nvjpeg ? { path: nvjpeg } : null,
    turbojpeg: turbojpeg ? { path: turbojpeg } : null,
    onnxruntime: onnx && { version: onnx.version, path: onnx.path, cudaProvider: onnx.cudaProvider ?? null },
    cpuCompiler: compiler ? { path: compiler } : null,
    ffmpeg: findFfmpeg(),
    trials,
    problems,
  };
}
