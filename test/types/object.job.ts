import type { Chunks, DeviceArray, Slots, WorkerInfo } from 'pinring';
import { exactly } from './exact.ts';

export const layout = {
  input: { bytes: [Uint8Array, 1024] },
  output: { bins: [Uint32Array, 256], total: [BigInt64Array, 1] },
} as const;

export interface Meta {
  line: number;
}

export async function producer(slots: Slots<typeof layout, string, Meta>, params: { path: string }, info: WorkerInfo) {
  exactly<AbortSignal>()(info.signal);
  for await (const slot of slots) {
    exactly<string>()(slot.task);
    exactly<Uint8Array>()(slot.input.bytes);
    slot.publish({ bytes: params.path.length }, { line: 1 });
    // @ts-expect-error: an output is not published
    slot.publish({ bins: 1 });
    // @ts-expect-error: not this job's meta
    slot.publish({}, { line: '1' });
  }
  using maybe = slots.tryClaim();
  // @ts-expect-error: it may be null
  maybe.skip();
}

export async function consumer(chunks: Chunks<typeof layout, Meta>, params: { scale: number }) {
  for await (const { input, output, meta, trim } of chunks) {
    exactly<DeviceArray<Uint8ArrayConstructor>>()(input.bytes);
    exactly<number>()(meta.line);
    trim({ bins: output.total, total: 1 });
    // @ts-expect-error: an input is not trimmed
    trim({ bytes: 1 });
  }
  return { scaled: params.scale };
}

export const version = 3;
export async function reset(_seed: number): Promise<boolean> {
  return true;
}
