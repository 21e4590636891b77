// Times the device's three legs with events. For one consumer's thread.
import { now } from '../../clock.ts';
import type { DeviceSlots } from '../../device/device-slots.ts';
import { Queue } from '../../queue.ts';
import type { LoopContext, Span } from '../shared/messages.ts';
import { ENQUEUED_TOTAL, LEG_TOTALS, REPLAYED_TOTAL } from '../shared/slot-views.ts';

/** Events cost the device some microseconds, so without a trace one burst in this time stands for the others. */
const SAMPLE_MS = 2;
/** Timing doubles a lone small chunk's round trip, so such chunks are sampled only after this many, or this long. */
const LONE_CHUNKS = 500;
const LONE_SAMPLE_MS = 50;
const SPANS_A_MESSAGE = 256;

interface Sample extends Span {
  /** The chunks and the time since the sample before. */
  standsFor: number;
  sinceMs: number;
}

export class StageTimer {
  readonly #deviceSlots: DeviceSlots;
  readonly #totals: Float64Array;
  readonly #context: LoopContext;
  readonly #samples = new Queue<Sample>();
  #open: Sample | undefined;
  #spans: Span[] = [];
  #sampledAt = -Infinity;
  #unsampled = 0;

  constructor(deviceSlots: DeviceSlots, allTotals: Float64Array, context: LoopContext) {
    this.#deviceSlots = deviceSlots;
    this.#totals = allTotals.subarray(context.host.init.index * LEG_TOTALS);
    this.#context = context;
  }

  /** Returns whether this burst is to be timed. */
  begin(index: number, chunks: number, time: number, isAlone: boolean): boolean {
    this.#unsampled += chunks;
    const { traced, timeLegs } = this.#context.settings;
    const everyMs = isAlone && this.#unsampled < LONE_CHUNKS ? LONE_SAMPLE_MS : SAMPLE_MS;
    if (!traced && (!timeLegs || time - this.#sampledAt < everyMs)) return false;
    this.#open = { index, chunks, times: [time], standsFor: this.#unsampled, sinceMs: time - this.#sampledAt };
    this.#samples.push(this.#open);
    this.#sampledAt = time;
    this.#unsampled = 0;
    return true;
  }

  end(): void {
    this.#open?.times.push(now());
    this.#open = undefined;
  }

  countEnqueued(chunks: number, replayedShare: number): void {
    this.#totals[ENQUEUED_TOTAL] += chunks;
    this.#totals[REPLAYED_TOTAL] += chunks * replayedShare;
  }

  collect(): void {
    while (this.#samples.length > 0) {
      const ages = this.#deviceSlots.takeTiming();
      if (!ages) return;
      const time = now();
      const { standsFor, sinceMs, ...span } = this.#samples.shift() as Sample;
      for (let leg = 0; leg < 3; leg++) {
        const ms = Math.max(0, ages[leg * 2] - ages[leg * 2 + 1]);
        // The chunks since the last sample are assumed to have been as slow, but to have taken no longer than has passed.
        this.#totals[leg] += ms + Math.min(sinceMs, (ms * (standsFor - span.chunks)) / span.chunks);
      }
      this.#totals[3] += standsFor;
      if (!this.#context.settings.traced) continue;
      for (let i = 0; i < 6; i++) span.times.push(time - ages[i]);
      if (this.#spans.push(span) === SPANS_A_MESSAGE) this.send();
    }
  }

  send(): void {
    if (this.#spans.length > 0) this.#context.host.post({ type: 'spans', spans: this.#spans });
    this.#spans = [];
  }
}
