// Turns a finished slot into a result. For the application's thread.
import { now } from '../clock.ts';
import { addon } from '../device/addon.ts';
import { bytesOf, type View, viewOn } from '../elements.ts';
import type { Board, NamedViews } from './board.ts';
import type { Desk, Ticket } from './desk.ts';

/** Copying this much would hold the event loop for a noticeable time. */
export const LARGE_OUTPUT_BYTES = 1 << 20;

export interface AnyResult {
  index: number;
  task: unknown;
  meta: unknown;
  output: NamedViews;
}

function copyOutput({ output }: Board, slot: number): NamedViews {
  const copies: Record<string, View> = {};
  const views = output.views(slot);
  for (const field of output.fields) copies[field.name] = views[field.name].slice(0, output.length(slot, field));
  return copies;
}

export async function copyOutputLater({ output }: Board, slot: number): Promise<NamedViews> {
  const copies: Record<string, View> = {};
  const views = output.cut(slot);
  await Promise.all(
    output.fields.map(({ name, type }) => {
      // Not zeroed first, which would take the event loop as long as the copy.
      const bytes = Buffer.allocUnsafeSlow(views[name].byteLength);
      copies[name] = viewOn(type, bytes.buffer, 0, views[name].length);
      return addon().copyOnHost([bytes, bytesOf(views[name])]);
    }),
  );
  return copies;
}

/** The caller's own copy. Frees the slot; follow it with onRoom(). */
export function copyResult(desk: Desk, ticket: Ticket): AnyResult {
  const { index, task, slot } = ticket;
  const result = {
    index,
    task,
    meta: desk.board.headers.json(slot),
    output: ticket.output ?? copyOutput(desk.board, slot),
  };
  desk.free(ticket);
  return result;
}

export class LeasedResult implements AnyResult {
  readonly index: number;
  readonly task: unknown;
  readonly meta: unknown;
  readonly output: NamedViews;
  readonly input: NamedViews;
  readonly #desk: Desk;
  readonly #since = now();
  #ticket: Ticket | undefined;

  constructor(desk: Desk, ticket: Ticket) {
    const { headers, input, output } = desk.board;
    this.index = ticket.index;
    this.task = ticket.task;
    this.meta = headers.json(ticket.slot);
    this.output = output.cut(ticket.slot);
    this.input = input.cut(ticket.slot);
    this.#desk = desk;
    this.#ticket = ticket;
    ticket.state = 'leased';
    ticket.taker = undefined;
  }

  // Bound on demand, so that it can be destructured or passed as a callback.
  get release(): () => void {
    return () => this[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    if (!this.#ticket) return;
    this.#desk.tally.leasedMs += now() - this.#since;
    this.#desk.free(this.#ticket);
    this.#ticket = undefined;
    this.#desk.onRoom();
  }
}
