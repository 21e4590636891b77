// A pipeline from its opening to its end, and what each failure does to it. For the application's thread.
import { checkBoolean, checkFunction, checkOptions } from '../check.ts';
import { type Deferred, deferred, now, within } from '../clock.ts';
import { addon } from '../device/addon.ts';
import { type Device, findDeviceLater, openDevice } from '../device/devices.ts';
import { hostRoomBytes } from '../device/host-room.ts';
import { hasCode, messageOf, PinringError } from '../errors.ts';
import { SlotWord } from '../ring/layout.ts';
import { APPLICATION, Phase, Status } from '../ring/ring.ts';
import { Banks } from './banks.ts';
import { Board } from './board.ts';
import { Crew, type Death } from './crew.ts';
import { Desk, type Ticket } from './desk.ts';
import type { Member } from './member.ts';
import { Requests } from './requests.ts';
import type { AnyResult } from './results.ts';
import { checkTasks, Run } from './run.ts';
import { type Checked, chooseProducers, chooseSlots } from './settings.ts';
import type { Stats } from './stats.ts';
import { Trace } from './trace.ts';
import type { RunOptions, SubmitOptions } from './types.ts';
import { endSlowProducers, Pulse, Starvation } from './watch.ts';

/** How long close() waits for slots whose results nobody is owed, and then for producers to return. */
const CLOSE_GRACE_MS = 1000;
/** Unlocking the slots waits for the device, and may be put off for long. */
const UNLOCK_GRACE_MS = 200;

export class Engine {
  readonly crew: Crew;
  readonly closed: Deferred<void> = deferred();
  devices: Device[] = [];
  // These two exist once open() has resolved.
  desk!: Desk;
  requests!: Requests;
  /** The application's handle, held while there is work so that it is not collected. */
  anchor: object | undefined;
  readonly #settings: Checked;
  readonly #pulse: Pulse;
  readonly #starvation: Starvation;
  /** Rejects on an abort or a failure. */
  readonly #doomed: Deferred<never> = deferred();
  #failure: { reason: unknown; told: boolean } | undefined;
  #banks: Banks | undefined;
  #trace: Trace | undefined;
  #run: Run | undefined;
  /** The producers read a source of their own, which a new worker would replay. */
  #taskless = false;
  #gone: { cause: unknown } | undefined;
  #closing: Promise<unknown[]> | undefined;
  #drained: (() => void) | undefined;
  #ending: Promise<void> | undefined;

  constructor(settings: Checked) {
    this.#settings = settings;
    this.#pulse = new Pulse(settings.taskTimeoutMs, () => this.#tick());
    this.#starvation = new Starvation(settings.leaseTimeoutMs);
    this.crew = new Crew(settings, {
      fail: this.fail,
      producerDied: (death) => this.#producerDied(death),
      producerExited: (member) => this.#producerExited(member),
      mayReplace: () => !this.#taskless,
      producersGone: (cause) => this.#producersGone(cause),
      wantTask: (slot, send) => this.#sendTask(this.desk.tickets[slot], send),
      spans: (consumer, spans) => {
        for (const span of spans) this.#trace?.batch(consumer, span, this.desk.board.output.slotBytes > 0);
      },
    });
    for (const { promise } of [this.closed, this.#doomed]) promise.catch(() => {});
  }

  async open(): Promise<void> {
    const { signal } = this.#settings;
    signal?.throwIfAborted();
    signal?.addEventListener('abort', this.#onSignal);
    try {
      await this.#pulse.during(this.#start());
    } catch (error) {
      this.fail(error);
      await this.#ending;
      throw (this.#failure as { reason: unknown }).reason;
    }
  }

  // The device's context takes longest, so the workers load and the slots are touched meanwhile.
  async #start(): Promise<void> {
    const settings = this.#settings;
    const unlessDoomed = async <T>(promise: Promise<T>): Promise<T> => {
      const value = await Promise.race([promise, this.#doomed.promise]);
      if (this.#failure) throw this.#failure.reason;
      return value;
    };
    if (settings.trace !== undefined) this.#trace = new Trace(settings.trace);
    const found = Promise.all(settings.devices.map(findDeviceLater));
    const opened = found.then((devices) => Promise.all([...new Set(devices)].map(openDevice)));
    opened.catch(this.fail);
    this.crew.hire('consumer', settings.devices.length);
    // Without a count, only the job can tell whether it has a producer.
    if (settings.producers) this.crew.hire('producer', settings.producers);
    const { plan, hasProducer } = await unlessDoomed(this.crew.loaded.promise);
    const producers = chooseProducers(settings, hasProducer);
    if (!settings.producers) this.crew.hire('producer', producers);

    this.devices = await unlessDoomed(found);
    const roomBytes = Math.min(hostRoomBytes() / 2, ...this.devices.map(({ memoryBytes }) => memoryBytes));
    this.#banks = new Banks(plan, chooseSlots(settings, plan, producers, roomBytes), this.devices);
    const { memory } = this.#banks;
    this.desk = new Desk(new Board(memory), settings.consumer.ordered, this.#trace, this.fail);
    this.desk.onRoom = () => this.#advance();
    const { maxQueued, consumer } = settings;
    this.requests = new Requests({ desk: this.desk, maxQueued, poll: consumer.poll, waiting: this.#pulse.waiting });

    await unlessDoomed(Promise.all([this.#banks.lock(), opened]));
    this.crew.start({ type: 'start', memory, settings: consumer });
    await unlessDoomed(this.crew.ready.promise);
  }

  /** Throws unless the pipeline can take more work. */
  accept(method: string, needsProducer: boolean, handle: object): void {
    this.#checkOpen();
    if (this.#run)
      throw new PinringError(
        'BUSY',
        `${method} must wait until the run has ended. Read it to its end, or leave its loop.`,
      );
    if (needsProducer && this.crew.producers.length === 0) {
      throw new TypeError(`${method} needs a producer, and this pipeline has none. Fill slots with claim().`);
    }
    this.anchor = handle;
    this.#pulse.waiting(0);
  }

  submit(task: unknown, options: SubmitOptions | undefined, handle: object): Promise<unknown> {
    this.accept('submit()', true, handle);
    if (this.#gone) throw this.#noProducer(task);
    this.#taskless = false;
    return this.requests.add('submit()', task, options);
  }

  run(given: unknown, options: RunOptions | undefined, handle: object): AsyncIterableIterator<AnyResult> {
    const { lease = false, onError } = checkOptions('run()', options, ['lease', 'onError']);
    checkBoolean('lease', lease);
    if (onError !== undefined) checkFunction('onError', onError);
    this.accept('run()', true, handle);
    if (this.requests.live.size > 0)
      throw new PinringError('BUSY', 'run() must wait until every submit() and claim() has ended.');
    const tasks = checkTasks(given);
    const ended = (): void => {
      if (this.#run === run) this.#run = undefined;
    };
    const run: Run = new Run(tasks, { desk: this.desk, lease, onError, waiting: this.#pulse.waiting, ended });
    this.#run = run;
    this.#taskless = tasks === undefined;
    if (this.#gone) {
      if (this.#taskless && this.#gone.cause !== undefined) run.report(this.#noProducer());
      run.stopFeeding(() => this.#noProducer());
    }
    run.advance();
    this.desk.wake(false);
    // Whoever holds the run holds the pipeline.
    return Object.defineProperty({ ...run.iterator }, Symbol('pipeline'), { value: handle });
  }

  async call(member: Member, path: string[], args: unknown[] | undefined): Promise<unknown> {
    if (this.#ending) this.#checkOpen();
    if (member.state === 'failed') throw this.crew.refusal(member);
    return this.#pulse.during(member.call(path, args));
  }

  stats(): Stats {
    const { ring, legs } = this.desk.board;
    const { copyStreams } = this.#settings.consumer;
    const shape = { producers: this.crew.producers.length, consumers: ring.consumers, slots: ring.slots, copyStreams };
    return this.desk.tally.report(legs, shape, now());
  }

  close(): Promise<unknown[]> {
    this.#closing ??= this.#pulse.during(this.#close());
    return this.#closing;
  }

  abort(reason: unknown): Promise<void> {
    if (!this.#ending) {
      this.fail(reason === undefined ? new PinringError('ABORTED', 'The pipeline was aborted.') : reason);
      (this.#failure as { told: boolean }).told = true;
    }
    return this.#ending as Promise<void>;
  }

  readonly #onSignal = (): void => void this.abort(this.#settings.signal?.reason);

  readonly fail = (reason: unknown): void => {
    if (this.#ending) return;
    this.#failure = { reason, told: this.#pulse.waiters > 0 || this.#run !== undefined };
    this.#beginEnd(true);
    this.#doomed.reject(reason);
  };

  #checkOpen(): void {
    const failure = this.#failure;
    if (failure && (!failure.told || hasCode(failure.reason, 'DEVICE_FAULT'))) {
      failure.told = true;
      throw failure.reason;
    }
    if (failure)
      throw new PinringError('CLOSED', `The pipeline has ended: ${messageOf(failure.reason)}`, {
        cause: failure.reason,
      });
    if (this.#closing) throw new PinringError('CLOSED', 'The pipeline has been closed. Open a new one.');
  }

  #advance(): void {
    if (this.#failure) return;
    if (this.#run) this.#run.advance();
    else this.requests.advance();
    if (this.desk.out + this.requests.queued === 0) this.#drained?.();
  }

  async #close(): Promise<unknown[]> {
    if (this.#failure) {
      await this.#ending;
      if (this.#failure.told) return [];
      throw this.#failure.reason;
    }
    try {
      await Promise.race([this.#drain(), this.#doomed.promise]);
      this.#run?.detach();
      this.desk.board.ring.end(Status.closing);
      const values = await Promise.race([this.crew.finish(CLOSE_GRACE_MS), this.#doomed.promise]);
      if (this.#failure) await this.#doomed.promise;
      this.#beginEnd(false);
      return values;
    } catch (error) {
      this.fail(error);
      throw error;
    } finally {
      await this.#ending;
    }
  }

  async #drain(): Promise<void> {
    const { desk, requests } = this;
    const refusal = (): PinringError =>
      new PinringError('CLOSED', 'The pipeline was closed before this could be finished.');
    this.#run?.stopFeeding(refusal);
    if (this.#taskless) {
      desk.withdraw(() => undefined);
      this.crew.stopProducers();
    }
    const drained = new Promise<void>((resolve) => {
      this.#drained = resolve;
    });
    queueMicrotask(desk.onRoom);
    while (!(await within(Promise.race([drained, this.#doomed.promise]), CLOSE_GRACE_MS))) {
      // What is still being filled, and is owed to nobody, may never end: an unpublished claim, or a silent source.
      requests.refuse(({ isOwed }) => !isOwed && { reason: refusal() });
      for (const ticket of desk.tickets) {
        const owner = desk.board.ring.ownerOf(ticket.slot);
        if (owner > APPLICATION && !ticket.taker?.isOwed)
          desk.revoke(ticket, owner, undefined, this.crew.owning(owner));
      }
      // Nor may the producers ever come for the offers behind it.
      const { ring } = desk.board;
      if (!desk.tickets.some(({ slot, taker }) => taker?.isOwed && ring.phase(slot) === Phase.offered))
        desk.withdraw(() => undefined);
      desk.onRoom();
    }
  }

  // Ending calls the application's own code, which may call abort(), so #ending is set before any of it.
  #beginEnd(failed: boolean): void {
    this.#ending = this.closed.promise.catch(() => {});
    this.#end(failed).catch(this.closed.reject);
  }

  async #end(failed: boolean): Promise<void> {
    const reason = failed ? this.#failure?.reason : new PinringError('CLOSED', 'The pipeline has been closed.');
    this.#settings.signal?.removeEventListener('abort', this.#onSignal);
    // Views that the application still holds keep their contents.
    const inUse = this.desk?.tickets.some(
      ({ state, slot }) => state === 'leased' || this.desk.board.ring.ownerOf(slot) === APPLICATION,
    );
    if (this.desk) {
      this.desk.stop();
      this.requests.refuse(() => ({ reason }));
      if (failed) this.#run?.fail(reason);
      this.desk.board.ring.end(failed ? Status.aborted : Status.closing);
    }
    await this.#pulse.during(this.crew.dismiss(reason, failed));
    this.#trace?.close();
    if (this.#banks) await within(this.#banks.release(!inUse), UNLOCK_GRACE_MS);
    this.anchor = undefined;
    if (failed) this.closed.reject(reason);
    else this.closed.resolve();
  }

  #tick(): boolean {
    if (this.#ending || !this.desk) return false;
    const { desk, requests } = this;
    const busy = desk.out + requests.live.size + this.#pulse.waiters > 0;
    if (!busy) this.anchor = undefined;
    try {
      if (this.crew.isOpen) for (const device of new Set(this.devices)) addon().checkFault(device.number);
      desk.collect();
      if (this.#settings.taskTimeoutMs < Infinity) endSlowProducers(desk, this.crew, this.#settings.taskTimeoutMs);
      const reason = this.#starvation.check(desk, this.#run?.isStarved ?? requests.queued > 0);
      if (reason) {
        this.#run?.fail(reason);
        requests.refuse(({ ticket }) => !ticket && { reason });
        desk.onRoom();
      }
    } catch (error) {
      this.fail(error);
    }
    return busy;
  }

  #sendTask(ticket: Ticket, send: (task: unknown) => void): void {
    try {
      send(ticket.task);
    } catch (cause) {
      ticket.error = ticket.failure('CHUNK_FAILED', `cannot be cloned for its producer: ${messageOf(cause)}`, cause);
      this.desk.board.headers.setWord(ticket.slot, SlotWord.cancelled, 1);
      send(undefined);
    }
  }

  #revokeAll(member: Member, cause: unknown): boolean {
    const { desk } = this;
    const { owner } = member.brief;
    for (const ticket of desk.tickets) {
      if (desk.board.ring.ownerOf(ticket.slot) !== owner) continue;
      const error = ticket.failure(
        'PRODUCER_FAILED',
        `was lost when ${member.name} failed: ${messageOf(cause)}`,
        cause,
      );
      desk.revoke(ticket, owner, error, member);
    }
    return desk.tickets.some(({ haunter }) => haunter === member);
  }

  #producerDied({ member, cause, lostSlot }: Death): boolean {
    if (hasCode(cause, 'RING_CORRUPT')) this.fail(cause);
    if (this.#revokeAll(member, cause)) return true;
    // A live source's callback learns of the close from tryClaim().
    if (this.#closing && hasCode(cause, 'CLOSED')) return false;
    const error = this.crew.refusal(member) as PinringError;
    if (this.#run && (this.#taskless || lostSlot)) this.#run.report(error);
    else process.emitWarning(`pinring: ${error.message}`);
    return false;
  }

  // Until its exit, a thread that is being ended may claim more.
  #producerExited(member: Member): void {
    if (!this.desk || this.#ending) return;
    this.#revokeAll(member, (this.crew.refusal(member) as Error).cause);
    this.desk.exorcise(member);
  }

  #noProducer(task?: unknown): PinringError {
    const cause = this.#gone?.cause;
    const why = cause === undefined ? 'all have returned.' : `the last failure was: ${messageOf(cause)}`;
    return new PinringError('PRODUCER_FAILED', `No producer is left to take a task: ${why}`, { task, cause });
  }

  #producersGone(cause: unknown): void {
    if (this.#gone || this.crew.producers.length === 0) return;
    this.#gone = { cause };
    this.#run?.stopFeeding(() => this.#noProducer());
    this.requests.refuse(({ isClaim, ticket, task }) => !isClaim && !ticket && { reason: this.#noProducer(task) });
    const { message } = this.#noProducer();
    this.desk.withdraw((ticket) =>
      ticket.taker?.isOwed ? ticket.failure('PRODUCER_FAILED', `was not begun. ${message}`, cause) : undefined,
    );
    this.desk.onRoom();
  }
}
