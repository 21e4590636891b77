// Node's HTTP server.
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { onAbort } from '../abort.ts';
import { type Exchange, type Handler, IDLE_SECONDS, type Listener, type Meter, pathOf } from './exchange.ts';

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

  read(meter: Meter): Promise<Buffer> {
    const request = this.#request;
    return new Promise((resolve, reject) => {
      const pieces: Buffer[] = [];
      const end = (): void => {
        resolve(pieces.length === 1 ? pieces[0] : Buffer.concat(pieces));
        pieces.length = 0;
      };
      const add = (piece: Buffer): void => {
        try {
          meter.received(piece.length);
          pieces.push(piece);
        } catch (error) {
          // The request goes on flowing, since many clients read no reply until they have sent everything.
          request.off('data', add).off('end', end);
          pieces.length = 0;
          reject(error);
        }
      };
      request.on('data', add).on('end', end).on('error', reject);
    });
  }
}

export async function listenWithNode(handle: Handler, host: string, port: number): Promise<Listener> {
  const connections = new WeakMap<Socket, Connection>();
  const server = createServer({ keepAliveTimeout: IDLE_SECONDS * 1000 }, (request, response) => {
    const connection = connections.get(request.socket) as Connection;
    connection.unanswered.add(request);
    handle(new NodeExchange(request, connection.signal), ({ status, headers, body }, sent) => {
      connection.unanswered.delete(request);
      if (connection.signal.aborted) return sent();
      connection.unsent.add(sent);
      const bytes = typeof body === 'string' ? Buffer.from(body) : body;
      response.writeHead(status, { 'content-length': bytes.length, ...headers });
      response.end(bytes, () => connection.unsent.delete(sent) && sent());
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
