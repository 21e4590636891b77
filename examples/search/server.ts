// The HTTP side. Each request is one item of a batcher.
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo, ListenOptions, Socket } from 'node:net';
import type { Pipeline } from 'pinring';
import type * as job from './search.job.ts';

/** How long a drain waits for clients that are slow to read. */
const GRACE_MS = 5000;

type Options = ListenOptions & { delayMs: number; queue: number };

export async function serve(
  pipe: Pipeline<typeof job, true>,
  params: job.Params,
  { delayMs, queue, ...listen }: Options,
) {
  const { batch, vectors } = params;
  const size = batch * vectors.dimensions;
  const call = pipe.batcher({ maxItems: batch, size, sizeOf: (queries) => queries.length, delayMs });
  const counts = { accepted: 0, answered: 0, cancelled: 0, refused: 0 };
  const { chunks: before } = pipe.stats();
  const stats = () => ({ ...counts, batches: pipe.stats().chunks - before });
  // Requests differ in size, so the queue is bounded in bytes.
  let room = (queue + pipe.slots) * size;
  // A signal for each connection, since making one for each request would cost as much as the rest of it.
  const hungUp = new WeakMap<Socket, AbortSignal>();

  function reply(response: ServerResponse, status: number, body: Uint8Array | string, type = 'text/plain'): void {
    if (!server.listening || status === 413) response.setHeader('Connection', 'close');
    if (status === 503) response.setHeader('Retry-After', 1);
    response.writeHead(status, { 'Content-Type': type, 'Content-Length': Buffer.byteLength(body) }).end(body);
  }

  async function search(queries: Uint8Array, response: ServerResponse): Promise<void> {
    const signal = hungUp.get(response.req.socket);
    counts.accepted++;
    room -= queries.length;
    const isBusy = room < 0 || !server.listening;
    const answer = isBusy ? undefined : await call(queries, { signal }).catch(() => undefined);
    room += queries.length;
    counts[answer ? 'answered' : signal?.aborted ? 'cancelled' : 'refused']++;
    if (answer) reply(response, 200, answer.value, 'application/octet-stream');
    else reply(response, isBusy ? 503 : 500, isBusy ? 'The server is busy.\n' : 'The search failed.\n');
  }

  const server = createServer((request, response) => {
    const route = `${request.method} ${request.url}`;
    if (route === 'GET /stats') return reply(response, 200, JSON.stringify(stats()), 'application/json');
    if (route !== 'POST /search') return reply(response, 404, 'Use POST /search or GET /stats.\n');
    const parts: Buffer[] = [];
    let bytes = 0;
    request.on('data', (part: Buffer) => {
      bytes += part.length;
      if (bytes <= size) parts.push(part);
      else if (!response.headersSent) reply(response, 413, `Send at most ${batch} queries in a request.\n`);
    });
    request.on('end', () => {
      if (bytes > size) return;
      if (bytes > 0 && bytes % vectors.dimensions === 0) search(parts[1] ? Buffer.concat(parts) : parts[0], response);
      else reply(response, 400, `A query is ${vectors.dimensions} bytes; got ${bytes}.\n`);
    });
  });
  server.on('connection', (socket) => {
    const controller = new AbortController();
    hungUp.set(socket, controller.signal);
    socket.on('close', () => controller.abort());
  });
  await once(server.listen({ backlog: 4096, ...listen }), 'listening');

  /** Stops listening, answers every request that was accepted, and closes the pipeline. */
  async function drain(): Promise<void> {
    const closed = new Promise((resolve) => server.close(resolve));
    await Promise.allSettled([pipe.close()]);
    setTimeout(() => server.closeAllConnections(), GRACE_MS).unref();
    await closed;
  }

  return { port: (server.address() as AddressInfo).port, stats, drain };
}
