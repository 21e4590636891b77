// Decides how many of a batcher's batches may be under way. For the application's thread.
//
// Too few would leave the device idle. More than it needs would only wait in their slots, where a call that expires is
// still run, and where maxQueued does not count them. So the others wait in the batcher.
import { now } from '../../../clock.ts';
import { Phase } from '../../../ring/ring.ts';
import type { Work } from './work.ts';

/** Batches that come back this soon have not waited long anywhere, however many there are. */
const QUICK_TRIP_MS = 5;

export class BatchWindow {
  readonly #work: Work;
  #underWay = 0;
  /** How many may be under way if the next one is full. returned() adjusts it, as TCP does its window. */
  #size = 0;
  /** When a batch last went or came back. */
  #movedAt = 0;

  constructor(work: Work) {
    this.#work = work;
  }

  /** Whether one more batch may go. One that is not full gains by waiting, so it goes only to keep a worker busy. */
  hasRoom(isFull: boolean): boolean {
    if (this.#underWay < Math.max(this.#neededByWorkers(), isFull ? this.#size : 0)) return true;
    // The recent times do not show a worker that is stuck in its present batch. Others may be free meanwhile.
    return now() - this.#movedAt > this.#work.table.counters.recentDeviceMs && this.#backlog() === 0;
  }

  sent(): void {
    this.#underWay++;
    this.#movedAt = now();
  }

  /** `sentAt` is given for a batch that went all the way. `isHolding` tells whether full batches wait to go. */
  returned(sentAt: number | undefined, isHolding: boolean): void {
    const before = this.#underWay--;
    this.#movedAt = now();
    if (sentAt === undefined) return;
    // Two for each consumer keep its copies and kernels overlapped. Busy producers and finishers need one each in reserve.
    const wanted = this.#neededByWorkers() + this.#work.workers.consumer.length - 1;
    const backlog = this.#movedAt - sentAt < QUICK_TRIP_MS ? 0 : this.#backlog();
    if (backlog > wanted) this.#size = Math.min(this.#size, before - 1);
    else if (backlog < wanted && isHolding) this.#size = Math.max(this.#size, before) + 1;
  }

  // One batch for each consumer, one more behind them, and as many as producers and finishers work on in that time.
  #neededByWorkers(): number {
    const { table, workers } = this.#work;
    const { recentFillMs, recentDeviceMs, recentFinishMs } = table.counters;
    const forDevices = workers.consumer.length + 1;
    const forProducers = Math.min(workers.producer.length - 1, (forDevices * recentFillMs) / recentDeviceMs);
    const forFinishers = Math.min(workers.finisher.length, (forDevices * recentFinishMs) / recentDeviceMs);
    return forDevices + Math.floor(forProducers) + Math.floor(forFinishers);
  }

  /** How many chunks wait for a slot, a producer or a finisher, or have yet to come back from the device. */
  #backlog(): number {
    const { requests, table } = this.#work;
    let count = requests.queued + (table.lastStage?.backlog ?? 0);
    for (const { slot, state } of table.records) {
      const phase = state === 'out' && table.views.ring.phase(slot);
      if (phase === Phase.offered || phase === Phase.ready || phase === Phase.inFlight) count++;
    }
    return count;
  }
}
