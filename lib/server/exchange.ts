// One request and its reply, in the form that both runtimes' HTTP servers are brought to.

/** A connection that sends or takes nothing for this long, in the middle of a request or between two, is closed. */
export const IDLE_SECONDS = 75;

export interface Exchange {
  readonly method: string;
  /** From `pathOf()`. */
  readonly path: string;
  /** Aborts when the client hangs up. */
  readonly signal: AbortSignal;
  /** `name` is in lower case. */
  header(name: string): string | undefined;
  /** Tells `meter` of each piece as it arrives. If that throws, the rest is thrown away. Ends with one call of `done` or `fail`. */
  read(meter: Meter, done: (body: Uint8Array) => void, fail: (error: unknown) => void): void;
}

export interface Meter {
  received(bytes: number): void;
}

export interface Reply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Uint8Array<ArrayBuffer>;
}

/** Calls `send` once. That calls `sent` once, when the reply has left this process or the client has gone. */
export type Handler = (exchange: Exchange, send: (reply: Reply, sent: () => void) => void) => void;

export interface Listener {
  readonly port: number;
  /** Resolves when the replies that were given to it have left. */
  close(): Promise<void>;
}

/** A URL's path, without the query or a slash at its end. A request's first line may have only that, or the whole URL. */
export function pathOf(url: string): string {
  const query = url.indexOf('?');
  const end = query < 0 ? url.length : query;
  return url.slice(url[0] === '/' ? 0 : url.indexOf('/', 'https://'.length), url[end - 1] === '/' ? end - 1 : end);
}

export const JSON_HEADERS = { 'content-type': 'application/json' };

export const json = (value: unknown, status = 200): Reply => ({
  status,
  headers: JSON_HEADERS,
  body: JSON.stringify(value),
});

/** An error that the client is told of as it is. Its message never quotes the request. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string | null;

  constructor(status: number, message: string, code: string | null = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export const badRequest = (message: string): Refusal => new Refusal(400, message);
