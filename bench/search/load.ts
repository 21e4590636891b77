// A worker that loads the server over loopback. Each connection has one request open at a time, and every answer is
// compared with brute force. It speaks just enough HTTP to cost less than the server does.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { type MessagePort, parentPort } from 'node:worker_threads';

export interface Load {
  port: number;
  connections: number;
  queriesPerRequest: number;
  durationMs: number;
  /** How many queries have a known answer. */
  known: number;
  queries: Uint8Array;
  answers: Uint8Array;
}

export interface Tally {
  queries: number;
  wrong: number;
  refused: number;
  elapsedMs: number;
  latenciesMs: number[];
}

function exchanges({ queries, answers, known, queriesPerRequest }: Load): { request: Buffer; answer: Buffer }[] {
  const rows = (all: Uint8Array, first: number) =>
    Array.from({ length: queriesPerRequest }, (_, i) => {
      const [row, width] = [(first + i) % known, all.length / known];
      return all.subarray(row * width, (row + 1) * width);
    });
  const bodyBytes = (queries.length / known) * queriesPerRequest;
  const head = Buffer.from(`POST /search HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${bodyBytes}\r\n\r\n`);
  return Array.from({ length: Math.ceil(known / queriesPerRequest) }, (_, i) => ({
    request: Buffer.concat([head, ...rows(queries, i * queriesPerRequest)]),
    answer: Buffer.concat(rows(answers, i * queriesPerRequest)),
  }));
}

async function run(load: Load): Promise<Tally> {
  const all = exchanges(load);
  const tally: Tally = { queries: 0, wrong: 0, refused: 0, elapsedMs: 0, latenciesMs: [] };
  const sockets = Array.from({ length: load.connections }, () => connect(load.port, '127.0.0.1').setNoDelay());
  await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  const start = performance.now();
  let sent = 0;

  function drive(socket: Socket, finish: () => void, fail: (error: Error) => void): void {
    let expected: Buffer;
    let sentAt: number;
    let partial: Buffer | undefined;
    function send(): void {
      const { request, answer } = all[sent++ % all.length];
      expected = answer;
      sentAt = performance.now();
      socket.write(request);
    }
    socket.on('error', fail).on('close', () => fail(new Error('The server closed a connection.')));
    socket.on('data', (data: Buffer) => {
      const received = partial ? Buffer.concat([partial, data]) : data;
      const bodyAt = received.indexOf('\r\n\r\n') + 4;
      const head = received.toString('latin1', 0, bodyAt);
      const isWhole = bodyAt > 3 && received.length - bodyAt >= Number(/content-length: (\d+)/i.exec(head)?.[1]);
      partial = isWhole ? undefined : received;
      if (!isWhole) return;
      if (head.startsWith('HTTP/1.1 503')) tally.refused++;
      else if (expected.compare(received, bodyAt) === 0) tally.queries += load.queriesPerRequest;
      else tally.wrong++;
      const now = performance.now();
      tally.latenciesMs.push(now - sentAt);
      if (now - start < load.durationMs) send();
      else finish();
    });
    send();
  }

  await Promise.all(sockets.map((socket) => new Promise<void>((finish, fail) => drive(socket, finish, fail))));
  tally.elapsedMs = performance.now() - start;
  for (const socket of sockets) socket.destroy();
  return tally;
}

const port = parentPort as MessagePort;
port.on('message', async (load: Load) => port.postMessage(await run(load)));
