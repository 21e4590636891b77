// One process of the load generator: load.ts SETTINGS. Each connection sends a request when it has the last one's reply.
// It speaks HTTP itself, since an HTTP client costs more than the servers that it measures. Prints JSON.
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { CHECK_EVERY, checkVector, type Given } from './given.ts';

export interface Load {
  port: number;
  connections: number;
  /** In each request. With 0, every request has the one short text. */
  texts: number;
  /** Whether the replies are real ones. */
  isChecked: boolean;
  /** Whether to note when each reply came. */
  isTimed?: boolean;
  seconds: number;
  samples: number;
}

export interface Part extends Load {
  file: string;
  part: number;
  parts: number;
  /** By `Date.now()`. What comes before it warms the server up. */
  startMs: number;
}

/** The replies in each sample, and with one connection the microseconds that each took. */
export interface Counts {
  replies: number[];
  us: number[];
  /** With `isTimed`, by `Date.now()`. */
  cameMs: number[];
}

const load: Part = JSON.parse(process.argv[2]);
const given: Given = JSON.parse(readFileSync(load.file, 'utf8'));

function request(input: string[], expected: number[] | undefined) {
  const body = JSON.stringify({ model: 'minilm', input, encoding_format: 'base64' });
  const head = `POST /v1/embeddings HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n`;
  const bytes = Buffer.from(`${head}content-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  return { bytes, expected: load.isChecked ? expected : undefined, count: input.length };
}

const requests = load.texts === 0 ? [request([given.short], given.shortVector)] : [];
for (let end = (load.part + 1) * load.texts; end > 0 && end <= given.texts.length; end += load.parts * load.texts)
  requests.push(request(given.texts.slice(end - load.texts, end), given.vectors[end / CHECK_EVERY - 1]));

const counts: Counts = { replies: new Array(load.samples).fill(0), us: [], cameMs: [] };
let [next, checked] = [0, 0];

function check(reply: Buffer, { expected, count }: (typeof requests)[number]): void {
  if (!expected) return;
  const { data } = JSON.parse(reply.toString('utf8', reply.indexOf('\r\n\r\n')));
  checkVector(new Float32Array(new Uint8Array(Buffer.from(data[count - 1].embedding, 'base64')).buffer), expected);
  checked++;
}

function client(): void {
  const socket = connect({ port: load.port, host: '127.0.0.1', noDelay: true });
  let [sent, sentAt, missing] = [requests[0], 0, 0];
  let pieces: Buffer[] = [];
  const send = (): void => {
    sent = requests[next++ % requests.length];
    sentAt = performance.now();
    socket.write(sent.bytes);
  };
  socket.on('connect', send).on('end', () => socket.destroy(new Error('The server closed a connection.')));
  socket.on('data', (piece: Buffer) => {
    pieces.push(piece);
    if (missing > 0) missing -= piece.length;
    else {
      const start = pieces.length === 1 ? piece : Buffer.concat(pieces);
      const headBytes = start.indexOf('\r\n\r\n') + 4;
      if (headBytes < 4) return;
      const head = start.toString('latin1', 0, headBytes);
      if (!head.startsWith('HTTP/1.1 200')) throw new Error(`The server answered: ${start.subarray(0, 500)}`);
      missing = headBytes + Number(/content-length: (\d+)/i.exec(head)?.[1]) - start.length;
    }
    if (missing > 0) return;
    const sample = Math.floor((Date.now() - load.startMs) / (1000 * load.seconds));
    if (sample >= 0 && sample < load.samples) {
      counts.replies[sample]++;
      if (load.isTimed) counts.cameMs.push(Date.now());
      if (load.connections === 1) counts.us.push(1000 * (performance.now() - sentAt));
    }
    if (load.texts === 1 || checked === 0 || Math.random() < 1 / 8) check(Buffer.concat(pieces), sent);
    pieces = [];
    send();
  });
}

for (let i = load.part; i < load.connections; i += load.parts) client();
await sleep(load.startMs + 1000 * load.seconds * load.samples - Date.now());
process.stdout.write(JSON.stringify(counts), () => process.exit(0));
