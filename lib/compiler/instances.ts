// Compiles a request for one device, and loads its kernels there.
import { addon } from '../device/addon/load.ts';
import { type Device, findDeviceLater, openDevice } from '../device/devices.ts';
import { accessOf, type LaunchLimits, offsetsOf } from '../device/launch.ts';
import { currentDeviceName } from '../device/scope.ts';
import { messageOf } from '../errors.ts';
import { compile } from './index.ts';
import { gpuTarget } from './nvrtc/compile.ts';
import type { CompileRequest } from './request.ts';
import type { Compiled } from './types.ts';

/** One kernel on one device. */
export interface Instance {
  readonly device: Device;
  readonly handle: number;
  limits: LaunchLimits;
}

const collected = new FinalizationRegistry<number>((handle) => addon().releaseKernel(handle));

function compileFor(request: CompileRequest, device: Device): Promise<Compiled> {
  return compile(request, device.kind === 'cuda' ? gpuTarget(device) : { kind: 'cpu' });
}

function createInstance(device: Device, launchEarly: boolean, like?: Instance): Instance {
  const limits = like?.limits ?? { maxThreadsPerBlock: 1024, maxSharedBytes: device.maxSharedBytes, syncsGrid: false };
  return { device, handle: addon().createKernel(device.number, launchEarly), limits };
}

async function load({ image, kernels, symbols }: Compiled, instances: Instance[], isPrivate: boolean): Promise<void> {
  const limits = await addon().loadKernels(
    image,
    kernels.map((kernel, i) => ({ ...kernel, handle: instances[i].handle, offsets: offsetsOf(kernel.parameters) })),
    symbols.map(({ entry, element }) => ({ entry, access: accessOf(element) })),
    isPrivate,
  );
  for (const [i, instance] of instances.entries()) {
    const { maxThreadsPerBlock, maxSharedBytes } = limits[i];
    instance.limits = { maxThreadsPerBlock, maxSharedBytes, syncsGrid: kernels[i].syncsGrid };
    collected.register(instance, instance.handle);
  }
}

/** With `isPrivate`, the kernels get a copy of the source's variables that no other call shares. */
export async function loadOnCurrentDevice(
  request: CompileRequest,
  isPrivate: boolean,
): Promise<{ compiled: Compiled; instances: Instance[] }> {
  const device = await findDeviceLater(currentDeviceName());
  const [compiled] = await Promise.all([compileFor(request, device), openDevice(device)]);
  const instances = compiled.kernels.map(() => createInstance(device, false));
  try {
    await load(compiled, instances, isPrivate);
    return { compiled, instances };
  } catch (error) {
    for (const { handle } of instances) addon().releaseKernel(handle);
    throw error;
  }
}

/**
 * Adds an instance of a request's only kernel to `known`. Launches may begin at once: their streams wait for the
 * compiler, and report its failure to whoever waits for them.
 */
export function loadBehindLaunches(request: CompileRequest, device: Device, known: Instance[]): Instance {
  const instance = createInstance(device, true, known[0]);
  compileFor(request, device)
    .then((compiled) => load(compiled, [instance], false))
    .catch((error) => {
      addon().releaseKernel(instance.handle, messageOf(error));
      known.splice(known.indexOf(instance), 1);
    });
  known.push(instance);
  return instance;
}
