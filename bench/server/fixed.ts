// The runtime's own HTTP server. It reads each request, and gives a fixed reply as long as one of MiniLM's. Prints its URL.
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';

declare const Bun: { serve(options: object): { port: number } };

const body = Buffer.from(JSON.stringify({ data: 'x'.repeat(2190) }));
const headers = { 'content-type': 'application/json' };

if (process.versions.bun) {
  const fetch = (request: Request) => request.arrayBuffer().then(() => new Response(body, { headers }));
  console.log(`http://127.0.0.1:${Bun.serve({ hostname: '127.0.0.1', port: 0, idleTimeout: 0, fetch }).port}`);
} else {
  const all = { ...headers, 'content-length': body.length };
  const server = createServer((request, response) =>
    request.resume().on('end', () => response.writeHead(200, all).end(body)),
  );
  server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () =>
    console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}`),
  );
}
