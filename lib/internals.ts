// What pinring's own tests and other entries reach for. Not part of the API.

import { compile, prepare } from './compiler/index.ts';
import { prepareProgram } from './compiler/request.ts';
import { addon } from './device/addon/load.ts';
import { findDevice } from './device/devices.ts';
import { videoEnginesOf } from './media/video/codecs.ts';
import { openRuntime } from './models/runtime.ts';
import { findCublas, findCudaHeaders, findNvrtc, findNvrtcCopies } from './platform/cuda-libraries.ts';
import { openFront } from './service/core/front.ts';

/** @internal */
export const internals = {
  addon,
  /** With the first kernel's facts beside the image. */
  compile: (...args: Parameters<typeof compile>) => compile(...args).then((it) => ({ ...it, ...it.kernels[0] })),
  findCublas,
  findCudaHeaders,
  findDevice,
  findNvrtc,
  findNvrtcCopies,
  openFront,
  openRuntime,
  prepare,
  prepareProgram,
  videoEnginesOf,
};
