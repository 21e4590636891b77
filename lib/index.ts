export { type Kernel, kernel } from './compiler/kernel.ts';
export { type Program, program } from './compiler/program.ts';
export type { CompileOptions, ProgramOptions } from './compiler/types.ts';
export { type ArrayHandle, array, DeviceArray } from './device/array.ts';
export { type DeviceId, type DeviceInfo, type DeviceName, devices } from './device/devices.ts';
export type { ElementType } from './device/elements.ts';
export type { StreamEvent } from './device/event.ts';
export { type AdoptOptions, adopt, type ExternalHandles, type ExternalUses, external } from './device/external.ts';
export { bfloat16, float16, type HalfType } from './device/halves.ts';
export type { Extent, KernelArgument, LaunchShape } from './device/launch.ts';
export { type Pin, pin, pinned } from './device/pinned.ts';
export { range } from './device/profiler.ts';
export type { Priority } from './device/scope.ts';
export { Stream, type StreamOptions } from './device/stream.ts';
export type { Compare, Word, WordOperation } from './device/stream-memops.ts';
export { synchronize, type TaskOptions, task, withPriority } from './device/task.ts';
export { type ErrorCode, PinringError } from './errors.ts';
/** @internal */
export { internals } from './internals.ts';
export {
  type DecodedImages,
  type DecodeOptions,
  type ImageDecoder,
  type ImageFiles,
  imageDecoder,
} from './media/decoder.ts';
export type { ImageDecoderOptions, PictureOptions, PixelType } from './media/options.ts';
export { decodeReasons } from './media/reasons.ts';
export type { ImageRegion } from './media/regions.ts';
export { type VideoFrames, videoFrames } from './media/video/frames.ts';
export type { VideoOptions } from './media/video/options.ts';
export { type Model, type ModelOptions, type ModelStats, model } from './models/model.ts';
export type { Tensor, TensorInfo, Tensors } from './models/tensors.ts';
export { type CastOptions, cast } from './ops/cast.ts';
export { type Elementwise, elementwise } from './ops/elementwise.ts';
export { type FftOptions, fft, type RfftOptions, rfft } from './ops/fft.ts';
export { type MatmulOptions, matmul } from './ops/matmul.ts';
export { type RandomOptions, random } from './ops/random.ts';
export { type ReduceOptions, reduce } from './ops/reduce.ts';
export { type ScanOptions, scan } from './ops/scan.ts';
export { type Selection, type SelectOptions, select } from './ops/select.ts';
export { type SortOptions, sort } from './ops/sort.ts';
export { type TopK, type TopKOptions, topK } from './ops/top-k.ts';
export { pipeline } from './pipeline/app/pipeline.ts';
export type { Leg, Stats } from './pipeline/app/stats.ts';
export type {
  Chunk,
  Chunks,
  FinisherResult,
  Job,
  Layout,
  Ragged,
  RaggedChunkField,
  RaggedItems,
  RaggedSlotField,
  Slot,
  Slots,
  WorkerInfo,
} from './pipeline/job-types.ts';
export type {
  Answer,
  BatchedCall,
  BatcherOptions,
  ClaimedSlot,
  FinishedResult,
  FinisherOptions,
  Lease,
  MapOptions,
  Pipeline,
  PipelineOptions,
  Result,
  RunOptions,
  SubmitOptions,
} from './pipeline/pipeline-types.ts';
export { ragged } from './pipeline/shared/ragged.ts';
export type { ServiceState } from './service/core/front.ts';
export type { CallOptions, ServiceMapOptions } from './service/core/options.ts';
export type { Histogram, ServiceStats } from './service/core/stats.ts';
export type { Batching, HostTensor, HostTensors } from './service/tensors/plan.ts';
export { type Service, type ServiceOptions, service } from './service/tensors/service.ts';
export * from './sources/index.ts';
