// Bun's own HTTP server, which takes a third of the time of its node:http.
import {
  type Exchange,
  type Handler,
  IDLE_SECONDS,
  type Listener,
  type Meter,
  pathOf,
  type Reply,
} from './exchange.ts';

interface BunServer {
  readonly port: number;
  timeout(request: Request, seconds: number): void;
  stop(): Promise<void>;
}

declare const Bun: {
  serve(options: { fetch(request: Request, server: BunServer): Promise<Response>; [key: string]: unknown }): BunServer;
};

/** A body of up to this size is read in one piece. That is quicker than a stream, but is counted only once it is whole. */
const SHORT_BODY_BYTES = 32 << 10;
/** A longer reply is written in pieces of this size. */
const PIECE_BYTES = 256 << 10;

class BunExchange implements Exchange {
  readonly method: string;
  readonly path: string;
  readonly #request: Request;
  readonly #server: BunServer;

  constructor(request: Request, server: BunServer) {
    this.method = request.method;
    this.path = pathOf(request.url);
    this.#request = request;
    this.#server = server;
  }

  get signal(): AbortSignal {
    return this.#request.signal;
  }

  header(name: string): string | undefined {
    return this.#request.headers.get(name) ?? undefined;
  }

  read(meter: Meter, done: (body: Uint8Array) => void, fail: (error: unknown) => void): void {
    const request = this.#request;
    const isShort = Number(this.header('content-length')) <= SHORT_BODY_BYTES;
    (isShort ? request.bytes() : readPieces(request, meter)).then((body) => {
      try {
        if (isShort) meter.received(body.length);
      } catch (error) {
        return fail(error);
      }
      // A client that waits for the model is not idle.
      this.#server.timeout(request, 0);
      done(body);
    }, fail);
  }
}

async function readPieces(request: Request, meter: Meter): Promise<Uint8Array> {
  const pieces: Uint8Array[] = [];
  for await (const piece of request.body ?? []) {
    meter.received(piece.length);
    pieces.push(piece);
  }
  return Buffer.concat(pieces);
}

/** Only a stream shows how much of a reply the client has taken. */
function inPieces(body: Reply['body'], sent: () => void): ReadableStream<Uint8Array> {
  let rest: Uint8Array | undefined = typeof body === 'string' ? Buffer.from(body) : body;
  const end = (): void => {
    if (rest) sent();
    rest = undefined;
  };
  const pull = (controller: ReadableStreamDefaultController<Uint8Array>): void => {
    if (rest?.length) {
      controller.enqueue(rest.subarray(0, PIECE_BYTES));
      rest = rest.subarray(PIECE_BYTES);
    } else {
      controller.close();
      end();
    }
  };
  return new ReadableStream({ pull, cancel: end });
}

export async function listenWithBun(handle: Handler, hostname: string, port: number): Promise<Listener> {
  const fetch = (request: Request, server: BunServer): Promise<Response> =>
    new Promise((resolve) => {
      handle(new BunExchange(request, server), (reply, sent) => {
        server.timeout(request, IDLE_SECONDS);
        const isLong = reply.body.length > PIECE_BYTES && !request.signal.aborted;
        resolve(new Response(isLong ? inPieces(reply.body, sent) : reply.body, reply));
        if (!isLong) sent();
      });
    });
  // The handler limits a body's size itself, so that the refusal has the protocol's form.
  const limits = { idleTimeout: IDLE_SECONDS, maxRequestBodySize: Number.MAX_SAFE_INTEGER };
  const server = Bun.serve({ hostname, port, fetch, development: false, reusePort: false, ...limits });
  return { port: server.port, close: () => server.stop() };
}
