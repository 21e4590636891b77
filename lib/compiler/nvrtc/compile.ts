// Compiles CUDA C for a GPU.
import { statSync } from 'node:fs';
import { addon } from '../../device/addon/load.ts';
import { hasCode, PinringError } from '../../errors.ts';
import { findCudaHeaders, findNvrtcCopies, nvrtcLibraries, nvrtcNotFound } from '../../platform/cuda-libraries.ts';
import { RUN_INSTALL } from '../../platform/install-folder.ts';
import { adviceFor, TEXTURES } from '../advice.ts';
import type { Included } from '../includes.ts';
import { isConstant, traitsOf } from '../prebuilt/ptx.ts';
import { decodeSignature, epilogueFor, explainName } from '../signature.ts';
import { preludeEnd, stubHeaders } from '../stub-headers.ts';
import type { Compiled, GpuTarget, Unit } from '../types.ts';
import cTypes from './include/prelude.cuh';
import { resolveIncludes } from './includes.ts';

const PRELUDE = 'pinring_prelude.cuh';
const TAG = 'pinring_tag<pinring_signature>';

const prelude = cTypes + preludeEnd;

function stamp(path: string): unknown {
  const stats = statSync(path, { throwIfNoEntry: false });
  return [path, stats?.size, stats?.mtimeMs];
}

/** All but the user's input that decides the image. It does not open NVRTC. */
export function nvrtcIdentity(): unknown {
  const copies = findNvrtcCopies();
  if (copies.length === 0) throw nvrtcNotFound();
  const headers = copies.flatMap(findCudaHeaders);
  return [
    prelude,
    stubHeaders,
    [...copies, ...headers, ...headers.map((folder) => `${folder}/cuda_fp16.h`)].map(stamp),
  ];
}

export function gpuTarget({ architecture }: { architecture: number }): GpuTarget {
  return { kind: 'cuda', architecture, driver: addon().driverVersion() };
}

const versionName = (version: number): string => `${Math.floor(version / 1000)}.${(version % 1000) / 10}`;

/** The first NVRTC whose code for this GPU the driver can load; failing that, one whose PTX the driver can finish. */
export async function chooseNvrtc({ architecture, driver }: GpuTarget): Promise<{ path: string; target: string }> {
  const refusals: string[] = [];
  let older: { path: string; target: string } | undefined;
  // A driver loads cubins of any release of its own major version, and PTX only up to its own release.
  const driverMajor = driver ? Math.floor(driver / 1000) : Number.POSITIVE_INFINITY;
  for (const path of findNvrtcCopies()) {
    try {
      const { major, minor, architectures } = await addon().nvrtcVersion(nvrtcLibraries(path));
      const named = `NVRTC ${major}.${minor} at ${path}`;
      // The suffix allows the instructions that only this architecture has, such as wgmma.
      const target = `sm_${architecture}${architecture >= 90 ? 'a' : ''}`;
      if (major <= driverMajor && architectures.includes(architecture)) return { path, target };
      const lower = architectures.filter((known) => known < architecture);
      if (driver && major * 1000 + minor * 10 > driver && architecture >= Math.min(...architectures)) {
        refusals.push(`${named} is newer than the driver, which runs CUDA up to ${versionName(driver)}.`);
      } else if (lower.length > 0) {
        older ??= { path, target: `compute_${Math.max(...lower)}` };
      } else {
        refusals.push(`${named} starts at sm_${Math.min(...architectures)}.`);
      }
    } catch (error) {
      if (!hasCode(error, 'DEVICE_UNAVAILABLE')) throw error;
      refusals.push(`${path} cannot be used: ${error.message}`);
    }
  }
  if (older) return older;
  const upgrade = driverMajor === 12 && architecture >= 75 ? ' Driver 580 or later runs CUDA 13.' : '';
  throw new PinringError(
    'DEVICE_UNAVAILABLE',
    `No NVRTC here can compile for this GPU (sm_${architecture}). ${refusals.join(' ')} ` +
      `${RUN_INSTALL}, or set PINRING_NVRTC to one that can.${upgrade}`,
  );
}

function explain(unit: Unit, log: string, folders: string[]): PinringError {
  const advice = adviceFor(unit, log, folders);
  const message = `${unit.name} did not compile.${advice ? ` ${advice}` : ''}\n${log.trimEnd()}`;
  return explainName(unit, log) ?? new PinringError('COMPILE_FAILED', message);
}

export async function compileForGpu(unit: Unit, gpu: GpuTarget, included: Included): Promise<Compiled> {
  const { defines, includePaths, fmad, nvrtcOptions } = unit.options;
  const { path, target } = await chooseNvrtc(gpu);
  const folders = [...includePaths, ...findCudaHeaders(path)];
  const { source, headers } = resolveIncludes(unit, included, folders);
  const given = (flag: string): boolean => nvrtcOptions.some((option) => new RegExp(`^--?${flag}\\b`).test(option));
  const { ok, log, image, loweredNames, ptx } = await addon().nvrtcCompile(nvrtcLibraries(path), {
    source: [
      `#include <${PRELUDE}>`,
      ...Object.entries(defines).map(([name, value]) => `#define ${name} ${value}`),
      `#line 1 "${unit.fileName}"`,
      source,
      epilogueFor(unit),
      'template <class> __global__ void pinring_tag() {}\n',
    ].join('\n'),
    // NVRTC looks for headers beside this name, which must not mean the working folder.
    fileName: '/dev/null/kernel.cu',
    options: [
      `-arch=${target}`,
      ...(given('std') ? [] : ['-std=c++17']),
      ...(given('(default-device|device-as-default)') ? [] : ['-default-device']),
      ...(given('device-int128') ? [] : ['-device-int128']),
      // Or it lifts the whole process's limit meanwhile, which children inherit and this thread cannot use.
      ...(given('modify-stack-limit') ? [] : ['-modify-stack-limit=false']),
      ...(fmad ? [] : ['--fmad=false']),
      ...folders.map((folder) => `-I${folder}`),
      ...nvrtcOptions,
    ],
    nameExpressions: [...unit.kernels, ...unit.symbols.map((name) => `&${name}`), TAG],
    headerNames: [PRELUDE, ...headers.keys()],
    headerSources: [prelude, ...headers.values()],
  });
  if (!ok) throw explain(unit, log.replaceAll('/dev/null/', ''), folders);
  const { parameters, elements } = decodeSignature(unit, loweredNames[loweredNames.length - 1]);
  const kernels = parameters.map((list, i) => {
    const { usesTextures, ...traits } = traitsOf(ptx, loweredNames[i]);
    if (usesTextures)
      throw new PinringError('COMPILE_FAILED', `${unit.kernels[i]} uses a texture or a surface. ${TEXTURES}`);
    return { entry: loweredNames[i], parameters: list, ...traits };
  });
  const symbols = elements.map((element, i) => {
    const entry = loweredNames[kernels.length + i];
    return { entry, element: { ...element, constant: isConstant(ptx, entry) } };
  });
  return { image, kernels, symbols };
}
