// The HTTP side. Requests are gathered into batches, and each batch is written straight into a slot.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { ListenOptions } from 'node:net';
import { Readable } from 'node:stream';
import { batches, PinringError, type Pipeline } from 'pinring';
import type * as job from './search.job.ts';

interface Search {
  queries: Uint8Array;
  count: number;
  response: ServerResponse;
  hungUp: boolean;
  onHangUp?: () => void;
}

/** How long a drain waits for clients that are slow to read. */
const GRACE_MS = 5000;

export async function serve(pipe: Pipeline<typeof job>, params: job.Params, delayMs: number, listen: ListenOptions) {
  const { vectors, k, batch } = params;
  const { dimensions } = vectors;
  const counts = { accepted: 0, answered: 0, cancelled: 0, refused: 0, batches: 0 };
  const arrivals = new Readable({ objectMode: true, read() {} });
  let draining = false;

  function reply(response: ServerResponse, status: number, type: string, body: Uint8Array | string): void {
    if (draining || status === 413) response.setHeader('Connection', 'close');
    if (status === 503) response.setHeader('Retry-After', 1);
    response.writeHead(status, { 'Content-Type': type, 'Content-Length': Buffer.byteLength(body) }).end(body);
  }
  const refuse = (response: ServerResponse, status: number, why: string) =>
    reply(response, status, 'text/plain', `${why}\n`);

  function accept(request: IncomingMessage, response: ServerResponse): void {
    const parts: Buffer[] = [];
    const mostBytes = batch * dimensions;
    let bytes = 0;
    request.on('data', (part: Buffer) => {
      bytes += part.length;
      if (bytes <= mostBytes) parts.push(part);
      else if (!response.headersSent) refuse(response, 413, `Send at most ${batch} queries in a request.`);
    });
    request.on('end', () => {
      if (bytes > mostBytes) return;
      if (bytes === 0 || bytes % dimensions)
        return refuse(response, 400, `A query is ${dimensions} bytes; got ${bytes}.`);
      if (draining) return refuse(response, 503, 'The server is stopping.');
      const queries = parts.length === 1 ? parts[0] : Buffer.concat(parts);
      const search: Search = { queries, count: bytes / dimensions, response, hungUp: false };
      response.on('close', () => {
        if (response.writableEnded) return;
        search.hungUp = true;
        counts.cancelled++;
        search.onHangUp?.();
      });
      counts.accepted++;
      arrivals.push(search);
    });
  }

  async function answer(searches: Search[]): Promise<void> {
    const wanted = () => searches.filter((search) => !search.hungUp);
    // A batch that nobody waits for gives up its place in the queue.
    const abandoned = new AbortController();
    const onHangUp = () => searches.every((search) => search.hungUp) && abandoned.abort();
    for (const search of searches) search.onHangUp = onHangUp;
    onHangUp();
    try {
      const slot = await pipe.claim({ signal: abandoned.signal });
      searches = wanted();
      let filled = 0;
      for (const { queries } of searches) {
        slot.input.queries.set(queries, filled);
        filled += queries.length;
      }
      const { neighbours } = (await slot.publish({ queries: filled })).output;
      counts.batches++;
      let at = neighbours.byteOffset;
      for (const { count, response, hungUp } of searches) {
        const body = new Uint8Array(neighbours.buffer, at, count * k * 8);
        at += body.length;
        if (hungUp) continue;
        counts.answered++;
        reply(response, 200, 'application/octet-stream', body);
      }
    } catch (error) {
      const isBusy = error instanceof PinringError && error.code === 'QUEUE_FULL';
      for (const { response } of wanted()) {
        counts.refused++;
        refuse(response, isBusy ? 503 : 500, isBusy ? 'The server is busy.' : 'The search failed.');
      }
    }
  }

  const server = createServer((request, response) => {
    const { method, url } = request;
    if (method === 'POST' && url === '/search') accept(request, response);
    else if (method === 'GET' && url === '/stats') reply(response, 200, 'application/json', JSON.stringify(counts));
    else refuse(response, 404, 'Use POST /search or GET /stats.');
  });
  await once(server.listen({ backlog: 4096, ...listen }), 'listening');

  const dispatched = (async () => {
    const pending = new Set<Promise<unknown>>();
    for await (const searches of batches<Search>(arrivals, { size: batch, delayMs, sizeOf: ({ count }) => count })) {
      const answered: Promise<unknown> = answer(searches).then(() => pending.delete(answered));
      pending.add(answered);
    }
    await Promise.all(pending);
  })();

  /** Stops listening, and answers every request that was accepted. */
  async function drain(): Promise<void> {
    draining = true;
    arrivals.push(null);
    const closed = new Promise((resolve) => server.close(resolve));
    await dispatched;
    const grace = setTimeout(() => server.closeAllConnections(), GRACE_MS);
    await closed;
    clearTimeout(grace);
  }

  return { port: (server.address() as { port: number }).port, counts, drain };
}
