// Opens an engine in the process that calls this: the application's, or a child.
import { addon } from '../../device/addon/load.ts';
import { type DeviceName, findDevice } from '../../device/devices.ts';
import { evaluate, type Inlined } from '../../inlined.ts';
import { pipeline } from '../../pipeline/app/pipeline.ts';
import type { Engine, EngineContext, EngineModule } from './types.ts';

export interface EngineRequest {
  readonly engine: Inlined;
  readonly params: unknown;
  readonly devices: readonly DeviceName[];
  readonly earlier: unknown;
}

const FAULT_CHECK_MS = 250;

/** A GPU reports a fault only when it is asked, and an idle service would never ask. */
function watchForFaults(devices: readonly DeviceName[], until: Promise<unknown>): void {
  const ask = (name: DeviceName): void => {
    try {
      addon().checkFault(findDevice(name).number);
    } catch {
      // Every pipeline on the device has now been told.
    }
  };
  const timer = setInterval(() => devices.forEach(ask), FAULT_CHECK_MS).unref();
  const stop = (): void => clearInterval(timer);
  until.then(stop, stop);
}

export async function openEngineHere({ engine, params, devices, earlier }: EngineRequest): Promise<Engine> {
  // An inlined module cannot find the addon's file, and shares the addon that this thread has loaded.
  addon();
  const context = { pipeline: pipeline as EngineContext['pipeline'], devices, earlier };
  const opened = await evaluate<EngineModule>(engine).open(params, context);
  watchForFaults(devices, opened.closed);
  return opened;
}
