export { type ArrayHandle, array, DeviceArray } from './device/array.ts';
export type { CompileOptions } from './device/compiler/types.ts';
export { type DeviceId, type DeviceInfo, type DeviceName, devices } from './device/devices.ts';
export type { StreamEvent } from './device/event.ts';
export { type Kernel, kernel } from './device/kernel.ts';
export type { Extent, KernelArgument, LaunchShape } from './device/launch.ts';
export { type Elementwise, elementwise } from './device/ops/elementwise.ts';
export { type MatmulOptions, matmul } from './device/ops/matmul.ts';
export { type RandomOptions, random } from './device/ops/random.ts';
export { type Pin, pin, pinned } from './device/pinned.ts';
export { range } from './device/profiler.ts';
export type { Priority } from './device/scope.ts';
export { Stream, type StreamOptions } from './device/stream.ts';
export { synchronize, type TaskOptions, task, withPriority } from './device/task.ts';
export type { Compare, Word, WordOperation } from './device/words.ts';
export type { ElementType } from './elements.ts';
export { type ErrorCode, PinringError } from './errors.ts';
/** @internal */
export { internals } from './internals.ts';
export type { Chunk, Chunks, Job, Layout, Slot, Slots, WorkerInfo } from './pipeline/job.ts';
export { pipeline } from './pipeline/pipeline.ts';
export type { Leg, Stats } from './pipeline/stats.ts';
export type {
  ClaimedSlot,
  Lease,
  Pipeline,
  PipelineOptions,
  Result,
  RunOptions,
  SubmitOptions,
} from './pipeline/types.ts';
export * from './sources/index.ts';
