// Keeps the process alive while somebody waits, and looks for what would otherwise be a hang.
import { now } from '../clock.ts';
import { PinringError } from '../errors.ts';
import { SlotNumber } from '../ring/layout.ts';
import { APPLICATION } from '../ring/ring.ts';
import type { Crew } from './crew.ts';
import type { Desk } from './desk.ts';

const TICK_MS = 50;

/** A timer that runs only while it is needed, and holds the process only while somebody waits. */
export class Pulse {
  waiters = 0;
  readonly #tick: () => boolean;
  readonly #everyMs: number;
  #timer: NodeJS.Timeout | undefined;

  /** `tick` returns whether there is still something to watch. */
  constructor(taskTimeoutMs: number, tick: () => boolean) {
    this.#tick = tick;
    this.#everyMs = Math.max(5, Math.min(TICK_MS, taskTimeoutMs / 4));
  }

  readonly waiting = (change: number): void => {
    this.waiters += change;
    this.#timer ??= setInterval(() => {
      if (this.#tick() || this.waiters > 0) return;
      clearInterval(this.#timer);
      this.#timer = undefined;
    }, this.#everyMs);
    if (this.waiters > 0) this.#timer.ref();
    else this.#timer.unref();
  };

  async during<T>(promise: Promise<T>): Promise<T> {
    this.waiting(1);
    try {
      return await promise;
    } finally {
      this.waiting(-1);
    }
  }
}

/** Fails the chunks that producers have held for too long, and ends those producers. */
export function endSlowProducers(desk: Desk, crew: Crew, timeoutMs: number): void {
  const { ring, headers } = desk.board;
  const time = now();
  for (const ticket of desk.tickets) {
    const owner = ring.ownerOf(ticket.slot);
    const claimedAt = owner > APPLICATION ? headers.number(ticket.slot, SlotNumber.claimedAt) : 0;
    const member = claimedAt > 0 && time - claimedAt > timeoutMs ? crew.owning(owner) : undefined;
    if (!member || member.state === 'failed') continue;
    const error = ticket.failure('TIMEOUT', `took ${member.name} more than ${timeoutMs} ms (taskTimeoutMs).`);
    if (desk.revoke(ticket, owner, error, member)) crew.bury(member, error);
  }
}

/** Tells when callers have waited too long for a slot that only they themselves can free. */
export class Starvation {
  readonly #timeoutMs: number;
  #since = 0;
  #index = -1;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  check(desk: Desk, someoneNeedsSlot: boolean): PinringError | undefined {
    if (!someoneNeedsSlot || desk.hasRoom || desk.nextIndex !== this.#index) {
      this.#index = desk.nextIndex;
      this.#since = now();
      return undefined;
    }
    const { ring } = desk.board;
    const tickets = desk.candidates();
    // In order, everything behind an unpublished claim waits for it too.
    const claimed = tickets.filter(({ slot }) => ring.ownerOf(slot) === APPLICATION).map(({ index }) => index);
    const firstClaim = desk.ordered ? Math.min(...claimed) : Infinity;
    const isHeld = ({ state, index }: (typeof tickets)[number]): boolean =>
      state === 'leased' ||
      state === 'quarantined' ||
      (state === 'out' && (index >= firstClaim || claimed.includes(index)));
    if (!tickets.every(isHeld)) this.#since = now();
    if (now() - this.#since < this.#timeoutMs) return undefined;
    this.#since = now();
    const stuck = tickets.every(({ state }) => state === 'quarantined');
    return new PinringError(
      'WOULD_DEADLOCK',
      stuck
        ? `All ${tickets.length} slots are held by threads that were stopped but have not let go. Open a new pipeline.`
        : `Leases and unpublished claims have held all ${tickets.length} slots for ${this.#timeoutMs} ms. ` +
            'Release one before asking for more, or raise slots or leaseTimeoutMs.',
    );
  }
}
