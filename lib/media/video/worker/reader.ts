// The work of one videoFrames() call. Three kinds of loop run beside each other on the worker's thread:
//
//   the plan     reads the files in turn, and cuts them into segments (plan.ts)
//   decoders     each take the next segment, and leave its frames in slots, resized (nvdec.ts, ffmpeg.ts)
//   delivery     takes the frames from the slots in order, and gathers them into steps (slots.ts)
//
// Each waits when it is too far ahead of the next, so memory is bounded however slow the caller is.
import { availableParallelism } from 'node:os';
import { type Deferred, deferred, turn } from '../../../clock.ts';
import { findDevice } from '../../../device/devices.ts';
import { messageOf, PinringError } from '../../../errors.ts';
import type { FromVideoWorker, VideoWorkerData } from '../messages.ts';
import { withTrack } from './container.ts';
import { costsOneFile, damaged } from './failures.ts';
import { ffmpegDecoder } from './ffmpeg.ts';
import { nvdecDecoder } from './nvdec.ts';
import { type PlanOutput, plan } from './plan.ts';
import { type Decoder, type Frame, type Schedule, Segment } from './segment.ts';
import { Slots, Steps } from './slots.ts';

/** What the plan has found in one file. */
interface File {
  index: number;
  /** The indices of its wanted frames. `end` is set when the plan is done with it. */
  start: number;
  end?: number;
  /** Those that have yet to be delivered. */
  segments: Segment[];
  error?: unknown;
  isCancelled?: boolean;
}

const MAX_PACKET_BYTES = 256 << 20;
const MAX_PACKETS = 8192;
const MAX_FILES = 256;
// Reading a file awaits nothing real, so the plan lets the event loop turn after this many packets.
const PACKETS_FOR_TURN = 32;

function limitsOf({ engines, device }: VideoWorkerData) {
  const { kind, memoryBytes } = findDevice(device);
  const slotBytes = kind === 'cuda' ? Math.min(memoryBytes / 16, 2 ** 31) : 256 << 20;
  // Starting a process costs more than many frames.
  if (!engines) return { decoders: Math.min(availableParallelism(), 8), leastPackets: 100, slotBytes };
  // The spare ones keep the engines at work while others start or end a segment. Each takes long to open.
  const decoders = Math.ceil(1.5 * Math.max(1, ...Object.values(engines)));
  return { decoders, leastPackets: 24, slotBytes };
}

export class Reader implements Schedule {
  readonly #data: VideoWorkerData;
  readonly #post: (message: FromVideoWorker) => void;
  readonly #limits: ReturnType<typeof limitsOf>;
  readonly #slots: Slots;
  readonly #steps: Steps;
  /** From the one that is being delivered to the one that is being planned. */
  readonly #files: File[] = [];
  readonly #idle: Decoder[] = [];
  #busy = 0;
  #waiting = { packets: 0, bytes: 0 };
  /** The index of the next frame to deliver. */
  #next = 0;
  #changed: Deferred<void> | undefined;
  #isStopped = false;

  constructor(data: VideoWorkerData, post: (message: FromVideoWorker) => void) {
    this.#data = data;
    this.#post = post;
    this.#limits = limitsOf(data);
    this.#slots = new Slots(data.frameBytes);
    this.#steps = new Steps(data, this.#slots, post);
  }

  async run(): Promise<void> {
    await Promise.all([this.#planAll(), this.#deliverAll()]);
  }

  /** The caller is done with its oldest step. */
  free(): void {
    this.#steps.freed++;
    this.notify();
  }

  /** Resolves when no file or process is open. A GPU's decoders may be waiting for a parked stream, and end with the thread. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const file of this.#files) this.#cancel(file);
    const hasProcesses = () => !this.#data.engines && this.#busy > 0;
    await this.#until(() => !hasProcesses() && this.#files.every(({ end }) => end !== undefined));
  }

  notify(): void {
    this.#changed?.resolve();
    this.#changed = undefined;
  }

  async until(segment: Segment, condition: () => boolean): Promise<boolean> {
    await this.#until(() => segment.isCancelled || condition());
    return !segment.isCancelled;
  }

  // The frames that come soonest get the slots. Delivery may wait for a frame that refers to later ones, though, so the
  // segment that it waits for always has room.
  hasRoomFor(segment: Segment, frame: Frame): boolean {
    const isAwaited = segment === this.#files[0]?.segments[0] && !segment.ready.has(this.#next);
    const isNear = (frame.index - this.#next) * this.#slots.slotBytes < this.#limits.slotBytes;
    return frame.copies === 0 || isAwaited || (isNear && frame.index - this.#next < MAX_PACKETS);
  }

  takeSlot(): ReturnType<Slots['take']> {
    return this.#slots.take();
  }

  takePacket(segment: Segment): ReturnType<Segment['take']> {
    const packet = segment.take();
    this.#count(packet.bytes, -1);
    return packet;
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!condition()) {
      this.#changed ??= deferred();
      await this.#changed.promise;
    }
  }

  #count(packet: Uint8Array, sign: number): void {
    this.#waiting.packets += sign;
    this.#waiting.bytes += sign * packet.length;
    this.notify();
  }

  #cancel(file: File): void {
    file.isCancelled = true;
    for (const segment of file.segments) segment.isCancelled = true;
    this.notify();
  }

  async #planAll(): Promise<void> {
    let start = 0;
    for (const [index, path] of this.#data.paths.entries()) {
      await this.#until(() => this.#files.length < MAX_FILES || this.#isStopped);
      if (this.#isStopped) return;
      const file: File = { index, start, segments: [] };
      this.#files.push(file);
      const output = this.#outputFor(file);
      try {
        await withTrack(path, (track) => plan(track, this.#data.selection, output));
      } catch (error) {
        file.error = error;
      }
      output.endSegment();
      file.end = start = output.nextIndex;
      this.notify();
      await turn();
    }
  }

  #outputFor(file: File): PlanOutput & { endSegment(): void } {
    let segment: Segment | undefined;
    let count = 0;
    const endSegment = (): void => {
      if (segment) segment.isComplete = true;
      this.notify();
    };
    const hasRoom = () => this.#waiting.bytes < MAX_PACKET_BYTES && this.#waiting.packets < MAX_PACKETS;
    return {
      leastPackets: this.#limits.leastPackets,
      nextIndex: file.start,
      endSegment,
      isWanted: () => (++count % PACKETS_FOR_TURN ? !file.isCancelled : turn().then(() => !file.isCancelled)),
      startSegment: async (format) => {
        endSegment();
        const isFree = () => this.#busy < this.#limits.decoders && file.segments.length < MAX_FILES;
        await this.#until(() => file.isCancelled || isFree());
        if (file.isCancelled) return;
        segment = new Segment(format);
        file.segments.push(segment);
        void this.#decode(segment);
      },
      addPacket: async (bytes, frame) => {
        // A decoder waits for a few packets at a time, however large they are.
        await this.#until(() => file.isCancelled || hasRoom() || (segment as Segment).packets.length < 16);
        if (file.isCancelled || !segment) return;
        segment.packets.push({ bytes, frame });
        this.#count(bytes, 1);
      },
    };
  }

  async #decode(segment: Segment): Promise<void> {
    const { engines, resizer } = this.#data;
    this.#busy++;
    let decoder = this.#idle.pop();
    try {
      decoder ??= engines ? nvdecDecoder(this, resizer, engines) : ffmpegDecoder(this, resizer);
      await decoder(segment);
    } catch (error) {
      segment.error = error;
    }
    if (decoder) this.#idle.push(decoder);
    segment.isDecoded = true;
    this.#busy--;
    this.notify();
  }

  async #deliverAll(): Promise<void> {
    for (const path of this.#data.paths) {
      await this.#until(() => this.#files.length > 0);
      const file = this.#files[0];
      const { error, time } = await this.#deliver(file);
      this.#files.shift();
      this.notify();
      if (this.#isStopped) return;
      if (error === undefined) continue;
      await this.#steps.flush();
      if (!costsOneFile(error)) throw error;
      const code = error instanceof PinringError ? error.code : 'VIDEO_FAILED';
      const message = `${path} cannot be read from ${Number(time.toFixed(3))} s on. ${messageOf(error)}`;
      this.#post({ type: 'error', code, message, details: { task: path, index: file.index } });
    }
    await this.#steps.flush();
    this.#post({ type: 'end' });
  }

  /** Gives the file's first error, if any, and the time up to which its frames were delivered. */
  async #deliver(file: File): Promise<{ error: unknown; time: number }> {
    let error: unknown;
    let time = this.#data.selection.from;
    this.#next = file.start;
    for (;;) {
      await this.#until(() => file.segments.length > 0 || file.end !== undefined);
      const segment = file.segments[0];
      if (!segment) break;
      this.notify();
      while (await this.until(segment, () => segment.ready.has(this.#next) || segment.isDecoded)) {
        const frame = segment.ready.get(this.#next);
        if (!frame?.slot) break;
        for (let left = frame.copies; left > 0 && (await this.until(segment, () => this.#steps.hasRoom)); left--) {
          await this.#steps.add(frame.slot, frame.time, file.index, left === 1);
        }
        segment.ready.delete(this.#next++);
        time = frame.until;
        this.notify();
      }
      await this.#until(() => segment.isDecoded);
      error ??= segment.error;
      if (error !== undefined) this.#cancel(file);
      this.#slots.giveBack(segment.slotsLeft());
      for (const { bytes } of segment.packets.splice(0)) this.#count(bytes, -1);
      file.segments.shift();
    }
    const lost = this.#next === file.end ? undefined : damaged('Some of its frames are missing.');
    return { error: error ?? file.error ?? lost, time };
  }
}
