// Starts `pinring serve` on a free port of this machine, with small models.
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { LOOKUP, linear, onnx } from '../models/models.ts';
import { runScript } from '../support/index.ts';
import { writeTinyModel } from '../text/support.ts';

/** The paths of an embedder, a reranker, y = [2a + b, -b] for x = [a, b], and a model that refuses an id past 9. */
export function writeModels(folder) {
  const [embed, rank, double, lookup] = ['embed', 'rank', 'double.onnx', 'lookup.onnx'].map((it) => join(folder, it));
  writeTinyModel(embed, { config: { architectures: ['BertModel'] } });
  writeTinyModel(rank);
  writeFileSync(double, linear(2, 2, [2, 0, 1, -1]));
  writeFileSync(lookup, LOOKUP);
  return { embed, rank, double, lookup };
}

/** Its outputs are -x, |x|, and x times its own transpose. */
export const openModel = (batch) =>
  onnx({
    inputs: { x: ['float', [batch, 'm', 'n']] },
    outputs: {
      negative: ['float', [batch, 'm', 'n']],
      size: ['float', [batch, 'm', 'n']],
      square: ['float', [batch, 'm', 'm']],
    },
    nodes: [
      ['Neg', ['x'], ['negative']],
      ['Abs', ['x'], ['size']],
      ['Transpose', ['x'], ['turned'], { perm: [0, 2, 1] }],
      ['MatMul', ['x', 'turned'], ['square']],
    ],
  });

export const rowsOf = (...rows) => ({
  inputs: [{ name: 'x', datatype: 'FP32', shape: [rows.length, 2], data: rows.flat() }],
});

export function launch(args, options = {}) {
  let child;
  let stderr = '';
  const onSpawn = (it) => {
    child = it;
    it.stderr.on('data', (data) => (stderr += data));
  };
  const ended = runScript('entry/command.js', ['serve', ...args], { timeoutMs: 200_000, ...options, onSpawn });
  return { child, ended, stderr: () => stderr };
}

export async function start(args, options) {
  const { child, ended, stderr } = launch([...args, '--port', 0], options);
  const failed = ended.then((it) => Promise.reject(new Error(`The server ended: ${it.stderr}`)));
  const url = String(await Promise.race([once(child.stdout, 'data'), failed])).trim();
  async function ask(path, body, init = {}) {
    const isRaw = typeof body === 'string' || ArrayBuffer.isView(body);
    const posted = body === undefined ? {} : { method: 'POST', body: isRaw ? body : JSON.stringify(body) };
    const response = await fetch(url + path, { ...posted, ...init });
    const text = await response.text();
    const { status, headers } = response;
    return { status, headers, text, json: /json/.test(headers.get('content-type')) ? JSON.parse(text) : undefined };
  }
  return {
    ...{ url, child, ended, stderr, ask },
    /** One line's value in /metrics. */
    async metric(name) {
      const line = (await ask('/metrics')).text.split('\n').find((it) => it.startsWith(`${name} `));
      return Number(line?.slice(name.length));
    },
    /** The processes of its models. */
    children: () =>
      readdirSync('/proc')
        .filter((pid) => /^\d+$/.test(pid) && parentOf(pid) === child.pid)
        .map(Number),
    /** Opens a connection, and sends a POST that says it has `length` bytes. */
    begin(path, body, length = Buffer.byteLength(body)) {
      const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
      socket.write(`POST ${path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: ${length}\r\n\r\n${body}`);
      return socket;
    },
    stop: () => child.kill('SIGTERM') && ended,
  };
}

export function parentOf(pid) {
  try {
    const [state, parent] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
    return state === 'Z' ? undefined : Number(parent);
  } catch {
    return undefined; // it has ended meanwhile
  }
}
