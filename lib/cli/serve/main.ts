// pinring serve
import { isIPv6 } from 'node:net';
import type { ServiceOptions } from 'pinring';
import { messageOf } from '../../errors.ts';
import { Server } from '../../server/server.ts';
import { parseFlags, refuse, wholeNumber } from '../flags.ts';
import { load, parseSource } from './sources.ts';

declare const VERSION: string;

const USAGE = `
Usage: pinring serve [NAME=]SOURCE... [OPTIONS]

Serves models over HTTP, and prints its URL when it is ready. A source is an ONNX file, or a text
model: a folder, or a name on the Hugging Face Hub.

  --port N          0 takes a free one (default 8080)
  --host H          0.0.0.0 lets other machines connect (default 127.0.0.1)
  --device D        such as cuda:1 or cpu; repeat it for several GPUs (default: the first GPU)
  --max-queued N    the requests that may wait for each model; more get 429 (default 4096)
  --max-rows N      the most rows in one run of an ONNX file
  --run-timeout S   a longer run is ended by restarting the model (default 120 seconds)

If PINRING_API_KEY is set, every route but /health needs 'Authorization: Bearer KEY'.
SIGTERM and Ctrl-C end it once it has answered what it accepted. SIGHUP loads the files again.`;

const { values, positionals } = parseFlags(
  USAGE,
  {
    port: { type: 'string', default: '8080' },
    host: { type: 'string', default: '127.0.0.1' },
    device: { type: 'string', multiple: true },
    'max-queued': { type: 'string', default: '4096' },
    'max-rows': { type: 'string' },
    'run-timeout': { type: 'string', default: '120' },
  },
  true,
);

const { host } = values;
const port = wholeNumber('port', values.port, 0, 65_535);
const options: ServiceOptions = {
  isolate: true,
  devices: values.device as ServiceOptions['devices'],
  maxQueued: wholeNumber('max-queued', values['max-queued'], 0),
  maxRows: values['max-rows'] === undefined ? undefined : wholeNumber('max-rows', values['max-rows']),
  runTimeoutMs: 1000 * wholeNumber('run-timeout', values['run-timeout'], 1, 86_400),
};
const sources = positionals.map(parseSource);
const apiKey = process.env.PINRING_API_KEY?.trim();
const repeated = sources.find(({ name }, at) => sources.findIndex((it) => it.name === name) < at);
// An empty host would mean every address, and an empty key no key: both are what an unset shell variable gives.
if (host === '') refuse('--host is empty');
if (apiKey !== undefined && !/^[!-~]+$/.test(apiKey))
  refuse('PINRING_API_KEY must be ASCII with no spaces, and not empty');
if (sources.length === 0 || sources.some((it) => it.location === '')) refuse('Name an ONNX file or a text model');
if (sources.some(({ name }) => /\p{Cc}/u.test(name))) refuse("A model's name has a control character");
if (repeated) refuse(`Two models are named '${repeated.name}'. Give one another name, as in NAME=SOURCE`);

const giveUp = (what: string) => (error: unknown) => {
  console.error(`${what}: ${messageOf(error)}`);
  return process.exit(1);
};

let server: Server | undefined;
let isStopping = false;
for (const signal of ['SIGTERM', 'SIGINT']) {
  process.on(signal, async () => {
    // npx passes on the Ctrl-C that the terminal has already sent, so a second signal cannot mean "at once".
    if (isStopping) return;
    isStopping = true;
    await server?.drain();
    // The models' processes end with this one. Closing them would wait for a reload, or a run that nobody wants.
    process.exit(0);
  });
}
// The server goes on when the terminal or the pipe that it writes to has closed.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

const listening = Server.listen({ host, port, apiKey, version: VERSION });
const loading = listening.then(
  async () => Promise.all(sources.map((it) => load(it, options).catch(giveUp(`${it.location} did not load`)))),
  giveUp(`It cannot listen on ${host}, port ${port}. Give another --port or --host`),
);

process.on('SIGHUP', async () => {
  for (const { name, service } of await loading) {
    if (isStopping) return;
    await service.reload().then(
      () => console.error(`Reloaded ${name}.`),
      (error: unknown) => console.error(`${name} did not reload, and goes on as it was: ${messageOf(error)}`),
    );
  }
});

const models = await loading;
server = await listening;
server.serve(models);
console.log(`http://${isIPv6(host) ? `[${host}]` : host}:${server.port}`);
