// Opens an engine in the process that calls this: the application's, or a child.
import { addon } from '../../device/addon/load.ts';
import type { DeviceName } from '../../device/devices.ts';
import { evaluate, type Inlined } from '../../inlined.ts';
import { pipeline } from '../../pipeline/app/pipeline.ts';
import type { Engine, EngineContext, EngineModule } from './types.ts';

export interface EngineRequest {
  readonly engine: Inlined;
  readonly params: unknown;
  readonly devices: readonly DeviceName[];
  readonly earlier: unknown;
}

export async function openEngineHere({ engine, params, devices, earlier }: EngineRequest): Promise<Engine> {
  // An inlined module cannot find the addon's file, and shares the addon that this thread has loaded.
  addon();
  const context = { pipeline: pipeline as EngineContext['pipeline'], devices, earlier };
  return evaluate<EngineModule>(engine).open(params, context);
}
