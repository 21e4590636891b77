// What pinring's own tests reach for. Not part of the API.
import { addon } from './device/addon.ts';
import { compile, prepare } from './device/compiler/index.ts';
import { findDevice } from './device/devices.ts';
import { findCublas, findCudaHeaders, findNvrtc, findNvrtcCopies } from './device/locate.ts';

export const internals = {
  addon,
  compile,
  findCublas,
  findCudaHeaders,
  findDevice,
  findNvrtc,
  findNvrtcCopies,
  prepare,
};
