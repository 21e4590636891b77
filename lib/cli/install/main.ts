// `pinring install`: fetches the libraries that suit this machine into a folder that pinring's search looks in first.
import { rmSync } from 'node:fs';
import { constants } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { addon } from '../../device/addon/load.ts';
import { gpuArchitectures } from '../../models/runtime.ts';
import { findJpegLibrary, jpegLibraryMissing } from '../../platform/jpeg-libraries.ts';
import { parseFlags, refuse } from '../flags.ts';
import { folder, makeScratch, moveIn, readContents } from './folder.ts';
import { findInstaller, unpack } from './installer.ts';
import { type Cuda, cudaFor, GROUPS, type Group, wheelsFor } from './wheels.ts';

const USAGE = `
Usage: pinring install [kernels|models|images]... [--cuda 12|13]

Fetches the libraries that suit this machine's driver and GPUs, with uv or pip and your own index settings.
With no GPU, it fetches what the CPU device needs for models. By default it takes all three groups:

  kernels       NVRTC, CUDA's headers, cuBLAS and cuFFT
  models        ONNX Runtime, cuDNN and what they need
  images        nvJPEG and NVRTC
  --cuda 12|13  choose for a GPU that is not here, as in an image build

They go into PINRING_INSTALL_DIR, or else ~/.local/share/pinring.`;

const { values, positionals } = parseFlags(USAGE, { cuda: { type: 'string' } }, true);
const unknown = positionals.find((name) => !GROUPS.includes(name as Group));
if (unknown !== undefined) refuse(`There is no group '${unknown}'. Choose from ${GROUPS.join(', ')}`);
if (!['12', '13', undefined].includes(values.cuda)) refuse(`--cuda takes 12 or 13, not '${values.cuda}'`);
const asked: readonly string[] = positionals.length > 0 ? positionals : GROUPS;

function chooseCuda(installed: Cuda): Cuda {
  if (values.cuda) return Number(values.cuda) as Cuda;
  const architectures = gpuArchitectures();
  // What is there stays if it works here. A GPU's libraries serve the CPU device too, and CUDA 12 serves every GPU.
  if (architectures.length === 0 || installed === 12) return installed;
  return cudaFor(addon().driverVersion(), architectures);
}

const stop = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => {
    process.exitCode = 128 + constants.signals[signal];
    stop.abort();
  });
}

async function install(): Promise<Cuda> {
  const before = readContents();
  const cuda = chooseCuda(before.cuda);
  const groups = GROUPS.filter((group) => asked.includes(group) || before.groups.includes(group));
  const wheels = wheelsFor(cuda, groups);
  const replace = before.wheels.length === 0 || before.wheels.some((wheel) => !wheels.includes(wheel));
  const missing = wheels.filter((wheel) => replace || !before.wheels.includes(wheel));
  const what = `${groups.join(', ')} for ${cuda ? `CUDA ${cuda}` : 'the CPU device'}`;
  if (missing.length === 0) {
    console.log(wheels.length > 0 ? `Nothing to do: ${folder} already has ${what}.` : `Nothing to fetch for ${what}.`);
    return cuda;
  }

  const installer = findInstaller();
  console.log(
    `Installing ${what} into ${folder}, with ${installer[0] === 'uv' ? 'uv' : 'pip'}:\n  ${missing.join('\n  ')}`,
  );
  console.log(
    "Their makers' licences apply, not pinring's: MIT for ONNX Runtime" +
      `${cuda ? ", and NVIDIA's own terms for the nvidia-* wheels" : ''}. The texts are installed with them.`,
  );
  const scratch = makeScratch();
  try {
    const unpacked = await unpack(installer, missing, scratch, stop.signal);
    // Another install has finished meanwhile.
    if (!isDeepStrictEqual(readContents(), before)) return await install();
    moveIn(unpacked, { cuda, groups, wheels }, replace);
  } finally {
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  }
  console.log('Installed. `npx pinring doctor` tries them out.');
  return cuda;
}

try {
  if (!(await install())) {
    console.log("No GPU was found. To fetch a GPU's libraries anyway, add --cuda 12 or --cuda 13.");
    if (asked.includes('images') && !findJpegLibrary('cpu')) console.log(jpegLibraryMissing('cpu'));
  }
} catch (error) {
  if (!stop.signal.aborted) throw error;
  console.error('Stopped. Nothing was changed.');
}
