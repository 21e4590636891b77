// Node's HTTP server.
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { onAbort } from '../abort.ts';
import { type Exchange, type Handler, IDLE_SECONDS, type Listener, type Meter, pathOf } from './exchange.ts';

/** Clients are told a second less, so that none sends a request just as its connection is closed. */
const KEEP_ALIVE = `timeout=${IDLE_SECONDS - 1}`;

/** Making a signal takes longer than a short request does, so a connection's requests share one. */
class Connection {
  readonly signal: AbortSignal;
  /** Node says nothing of a pipelined reply whose connection closes before its turn. */
  readonly unsent = new Set<() => void>();
  /** The requests that have no reply yet. */
  readonly unanswered = new Set<IncomingMessage>();

  constructor(socket: Socket) {
    const controller = new AbortController();
    this.signal = controller.signal;
    socket.once('close', () => controller.abort());
    onAbort(this.signal, () => {
      for (const sent of this.unsent) sent();
      this.unsent.clear();
    });
  }
}

class NodeExchange implements Exchange {
  readonly method: string;
  readonly path: string;
  readonly signal: AbortSignal;
  readonly #request: IncomingMessage;

  constructor(request: IncomingMessage, signal: AbortSignal) {
    this.method = request.method as string;
    this.path = pathOf(request.url as string);
    this.signal = signal;
    this.#request = request;
  }

  header(name: string): string | undefined {
    return this.#request.headers[name] as string | undefined;
  }

  read(meter: Meter, done: (body: Uint8Array) => void, fail: (error: unknown) => void): void {
    let pieces: Buffer[] | undefined = [];
    const refuse = (error: unknown): void => {
      if (pieces) fail(error);
      // The request goes on flowing, since many clients read no reply until they have sent everything.
      pieces = undefined;
    };
    const add = (piece: Buffer): void => {
      try {
        if (pieces) meter.received(piece.length);
        pieces?.push(piece);
      } catch (error) {
        refuse(error);
      }
    };
    const end = (): void => {
      const body = pieces?.length === 1 ? pieces[0] : pieces && Buffer.concat(pieces);
      pieces = undefined;
      if (body) done(body);
    };
    this.#request.on('data', add).on('end', end).on('error', refuse);
  }
}

export async function listenWithNode(handle: Handler, host: string, port: number): Promise<Listener> {
  const connections = new WeakMap<Socket, Connection>();
  // Node's limit between requests would make two timers for each. The connection's own timer, below, does that work too.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const connection = connections.get(request.socket) as Connection;
    connection.unanswered.add(request);
    handle(new NodeExchange(request, connection.signal), ({ status, headers, body }, sent) => {
      connection.unanswered.delete(request);
      if (connection.signal.aborted) return sent();
      connection.unsent.add(sent);
      response.writeHead(status, { 'content-length': Buffer.byteLength(body), 'keep-alive': KEEP_ALIVE, ...headers });
      response.end(body, () => connection.unsent.delete(sent) && sent());
    });
  });
  server.on('connection', (socket) => connections.set(socket, new Connection(socket)));
  // A client that has sent all of its request, and waits for the model, is not idle.
  server.setTimeout(IDLE_SECONDS * 1000, (socket) => {
    const { unanswered, unsent } = connections.get(socket) as Connection;
    const [first] = unanswered;
    if (unsent.size > 0 || !first?.complete) socket.destroy();
  });
  await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
