// One submit() or claim(). For the application's thread.
import { onAbort } from '../../../abort.ts';
import { checkBoolean, checkOptions, checkSignal } from '../../../check.ts';
import { type Deferred, deferred } from '../../../clock.ts';
import { Outcome } from '../../../ring/headers.ts';
import { APPLICATION } from '../../../ring/ring.ts';
import type { SubmitOptions } from '../../pipeline-types.ts';
import { type Filler, HeldSlot } from '../../shared/held-slot.ts';
import type { SlotViews } from '../../shared/slot-views.ts';
import type { SlotRecord } from '../slots/slot-record.ts';
import type { SlotTable } from '../slots/slot-table.ts';
import { Request, type Requests } from './requests.ts';
import { taskBytes } from './task-bytes.ts';

const KEYS = ['signal', 'lease'];
const PIPELINE = Symbol('pipeline');

/** A claim is also the filler of its slot. */
export class Call extends Request implements Filler {
  readonly owner = APPLICATION;
  readonly views: SlotViews;
  readonly values: SlotTable;
  readonly #isClaim: boolean;
  readonly #signal: AbortSignal | undefined;
  /** What the caller waits for now: the slot, or the result. */
  #answer: Deferred<unknown> | undefined;
  /** Why it ended early. */
  #refusal: { reason: unknown } | undefined;
  #stopListening: (() => void) | undefined;
  /** The pipeline's handle, until a claim's slot takes it over. Holding that slot here would keep a dropped pipeline open. */
  #pipeline: object | undefined;
  #isFilling = false;
  /** The task's size, if it has to wait. */
  #bytes = 0;

  constructor(
    requests: Requests,
    method: string,
    task: unknown,
    options: SubmitOptions | undefined,
    pipeline?: object,
  ) {
    const { signal, lease = false } = checkOptions(method, options, KEYS);
    super(requests, task, checkBoolean('lease', lease));
    this.#signal = checkSignal(signal);
    signal?.throwIfAborted();
    this.values = requests.table;
    this.views = this.values.views;
    this.#pipeline = pipeline;
    this.#isClaim = method !== 'submit()';
  }

  override get needsProducer(): boolean {
    return !this.#isClaim;
  }

  override get isOwed(): boolean {
    return !this.#isClaim || this.#answer !== undefined;
  }

  /** Joins the queue. Resolves to the result, or for a claim to the slot. */
  wait(): Promise<unknown> {
    const { requests } = this;
    if (!requests.hasRoom) this.#bytes = taskBytes(this.task);
    if (!requests.mayWait(1, this.#bytes) && !requests.findRoom()) requests.checkQueue(this.#bytes);
    this.#listen();
    const answer = this.#expect();
    requests.countWaiting(1, this.#bytes);
    requests.enqueue(this);
    this.values.advance();
    if (this.isQueued) this.copyTask();
    return answer;
  }

  tryClaim(): HeldSlot | null {
    if (!this.requests.findRoom()) return null;
    this.#listen();
    this.accept();
    return this.#claim();
  }

  override takeSlot(): void {
    this.requests.countWaiting(-1, -this.#bytes);
    if (this.#isClaim) this.resolve(this.#claim());
    else super.takeSlot();
  }

  override refuse(reason: unknown): void {
    this.#refusal = { reason };
    // The caller may still be writing to a slot that it holds, so that stays out of use until the caller ends it.
    if (this.#isFilling) this.values.revoke(this.record as SlotRecord, APPLICATION, undefined, this);
    if (this.isQueued) this.requests.countWaiting(-1, -this.#bytes);
    super.refuse(reason);
  }

  check(): void {
    if (!this.#refusal) return;
    this.values.endQuarantine(this);
    throw this.#refusal.reason;
  }

  ended(_slot: HeldSlot, outcome: number): Promise<unknown> | undefined {
    this.#isFilling = false;
    if (outcome !== Outcome.ok) return void this.cancel();
    this.requests.callerWaits();
    return this.#expect();
  }

  disposed(slot: HeldSlot): void {
    if (this.#refusal) this.values.endQuarantine(this);
    else slot.skip();
  }

  protected resolve(value: unknown): void {
    this.#settle()?.resolve(value);
  }

  protected reject(reason: unknown): void {
    this.#settle()?.reject(reason);
  }

  protected override end(): void {
    super.end();
    this.#pipeline = undefined;
    this.#stopListening?.();
  }

  #claim(): HeldSlot {
    this.record = this.values.keep(this);
    const held = new HeldSlot(this, this.record.slot, undefined);
    // Whoever holds the slot holds the pipeline.
    Object.defineProperty(held, PIPELINE, { value: this.#pipeline });
    this.#pipeline = undefined;
    this.#isFilling = true;
    return held;
  }

  #listen(): void {
    const signal = this.#signal;
    if (signal) this.#stopListening = onAbort(signal, () => this.refuse(signal.reason));
  }

  #expect(): Promise<unknown> {
    this.#answer = deferred();
    this.requests.waiting(1);
    return this.#answer.promise;
  }

  #settle(): Deferred<unknown> | undefined {
    const answer = this.#answer;
    this.#answer = undefined;
    if (answer) this.requests.waiting(-1);
    return answer;
  }
}
