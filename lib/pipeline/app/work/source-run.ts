// A run() without tasks, whose producers read a source of their own. For the application's thread.
import type { PinringError } from '../../../errors.ts';
import { APPLICATION, Phase } from '../../../ring/ring.ts';
import type { Recipient, SlotRecord } from '../slots/slot-record.ts';
import { MappedTask, Mapping } from './mapping.ts';

/** Has the slots that a source was still filling when its run ended. What it delivers later is the next run's. */
export const NEXT_RUN: Recipient = { lease: true, isOwed: false, finished() {} };

export class SourceRun extends Mapping {
  /** Takes over a slot of an earlier run. */
  adopt(record: SlotRecord): void {
    const request = new MappedTask(this, undefined);
    this.add(request);
    request.accept();
    request.record = record;
    this.requests.table.reassign(record, request);
    if (record.state === 'done') request.finished(record);
  }

  /** A producer's error that belongs to no chunk. It comes after the chunks that have been published so far. */
  report(error: PinringError): void {
    const { ring } = this.requests.table.views;
    const published = this.underWay().filter(({ record }) => record && ring.phase(record.slot) >= Phase.ready);
    for (const request of published) this.joinLine(request);
    const entry = new MappedTask(this, undefined);
    entry.failure = { error };
    entry.isInLine = true;
    const entries = this.line.drain();
    entries.splice(entries.findLastIndex((it) => !it.isLive || it === published.at(-1)) + 1, 0, entry);
    for (const each of entries) this.line.push(each);
    this.taken++;
    this.taskEnded(entry);
  }

  /** A source has no last task, so stopping it is no error. */
  override stopFeeding(): void {
    this.giveUp();
  }

  override drop(): void {
    this.end();
  }

  protected override cancelTasks(): void {
    const { table } = this.requests;
    // After this, no producer can claim one more slot.
    table.withdraw();
    for (const request of this.underWay()) {
      const { record } = request;
      const isFilling = record && table.ownerOf(record) > APPLICATION;
      if (isFilling) request.record = undefined;
      request.cancel();
      if (isFilling) table.reassign(record, NEXT_RUN);
    }
  }
}
