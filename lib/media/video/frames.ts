// videoFrames(): lends each step's arrays to the caller. A worker does all else, beginning in worker/reader.ts.
import { threadId } from 'node:worker_threads';
import { onAbort } from '../../abort.ts';
import { loadOnCurrentDevice } from '../../compiler/instances.ts';
import { prepare } from '../../compiler/request.ts';
import { addon } from '../../device/addon/load.ts';
import { createArray, type DeviceArray } from '../../device/array.ts';
import { currentScope, runIn } from '../../device/scope.ts';
import { PinringError } from '../../errors.ts';
import { onReturn } from '../../source-iterator.ts';
import { GrowingArray } from '../growing-array.ts';
import type { PixelType } from '../options.ts';
import source from '../resize.cu';
import abi from '../resize-abi.cuh';
import { videoEnginesOf } from './codecs.ts';
import { GEOMETRY_BYTES } from './messages.ts';
import { type VideoOptions, type VideoSettings, videoSettingsOf } from './options.ts';
import { VideoWorker } from './worker-handle.ts';

/** One step of {@link videoFrames}. Its device arrays last until the next step, and then throw `DISPOSED`. */
export interface VideoFrames<T extends PixelType = PixelType> {
  /** Each frame's values. */
  readonly pixels: DeviceArray<T>;
  /** How many frames there are. */
  readonly count: number;
  /** For each frame, when a player shows it, in seconds from its file's first frame. */
  readonly times: Float64Array;
  /** For each frame, the index of its file. */
  readonly files: Int32Array;
  /** For each frame, `[width, height, scaleX, scaleY, left, top]`, as an image decoder gives them. */
  readonly geometry: DeviceArray<Float32ArrayConstructor>;
}

async function* steps(settings: VideoSettings, ended: AbortSignal): AsyncGenerator<VideoFrames, void> {
  const { paths, selection, type, imageLength, target, batch, signal, onError } = settings;
  signal?.throwIfAborted();
  if (paths.length === 0) return;
  const [resize] = (await loadOnCurrentDevice(prepare(abi + source, 'resizeFrame'), false)).instances;
  const { device } = resize;
  const engines = await videoEnginesOf(device);

  const frameBytes = imageLength * type.BYTES_PER_ELEMENT;
  const own = { pixels: new GrowingArray(type, imageLength), geometry: new GrowingArray(Float32Array, 6) };
  const buffers = [0, 1].map(() => ({
    pixels: createArray(Uint8Array, batch * frameBytes, false),
    geometry: createArray(Uint8Array, batch * GEOMETRY_BYTES, false),
  }));
  const worker = new VideoWorker(resize, {
    parentId: threadId,
    addonPath: addon().path,
    device: device.id,
    engines,
    paths,
    selection,
    resizer: { kernel: addon().lendKernel(resize.handle), target },
    batch,
    frameBytes,
    buffers: buffers.map(({ pixels, geometry }) => ({ pixels: pixels.share(), geometry: geometry.share() })),
  });
  const stopListening = [ended, signal].map((each) => each && onAbort(each, () => worker.stop()));

  // A copy, so that the caller's model sees the same address in every step, and the worker can fill the buffer again.
  function lend(buffer: number, count: number) {
    const lent = { pixels: own.pixels.lend(count), geometry: own.geometry.lend(count) };
    const copies = (['pixels', 'geometry'] as const).map((name) =>
      lent[name].view(Uint8Array).write(buffers[buffer][name].subarray(0, lent[name].byteLength)),
    );
    // If a copy fails, the caller hears of it when it reads.
    Promise.allSettled(copies).then(() => worker.free());
    return lent;
  }

  try {
    while (!ended.aborted) {
      signal?.throwIfAborted();
      const message = await worker.next();
      signal?.throwIfAborted();
      if (message.type === 'step') {
        const count = message.times.length;
        const lent = runIn({ ...currentScope(), device }, () => lend(message.buffer, count));
        yield { ...lent, count, times: Float64Array.from(message.times), files: Int32Array.from(message.files) };
      } else if (message.type === 'error') {
        const error = new PinringError<string>(message.code, message.message, message.details);
        if (!onError || error.index === undefined) throw error;
        await onError(error);
      } else {
        return;
      }
    }
  } finally {
    for (const stop of stopListening) stop?.();
    for (const each of [own, ...buffers].flatMap(({ pixels, geometry }) => [pixels, geometry])) each.dispose();
    await worker.stop();
  }
}

/** The frames of video files, as a model's input on the current device: decoded, upright, resized and normalised. */
export function videoFrames<T extends PixelType = Float32ArrayConstructor>(
  files: string | URL | readonly (string | URL)[],
  options: VideoOptions<T>,
): AsyncGenerator<VideoFrames<T>, void> & AsyncDisposable {
  const ended = new AbortController();
  const frames = onReturn(steps(videoSettingsOf(files, options), ended.signal), () => ended.abort());
  const dispose = async () => void (await frames.return());
  return Object.assign(frames as AsyncGenerator<VideoFrames<T>, void>, { [Symbol.asyncDispose]: dispose });
}
