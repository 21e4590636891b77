// Takes each request to its route, and knows whether the server is starting, ready or draining.
import { timingSafeEqual } from 'node:crypto';
import { deferred, within } from '../clock.ts';
import { badRequest, type Exchange, type Handler, json, type Listener, Refusal, type Reply } from './exchange.ts';
import { failure } from './failure.ts';
import { configuration, infer, metadata } from './inference-routes.ts';
import { MAX_BODY_BYTES, Memory, Share, tooLarge } from './limits.ts';
import { listenWithBun } from './listen-bun.ts';
import { listenWithNode } from './listen-node.ts';
import { metrics } from './metrics.ts';
import { findModel, type Served } from './models.ts';
import { embeddings, listModels, rerank } from './text-routes.ts';

export interface ServerOptions {
  host: string;
  port: number;
  apiKey: string | undefined;
  version: string;
}

/** A route that takes a body, and runs a model. */
type Work = (body: Uint8Array, share: Share, exchange: Exchange) => Promise<Reply>;

const MODEL_ROUTE = /^\/v2\/models\/(.+?)(?:\/versions\/([^/]+))?(?:\/(ready|config|infer))?$/;
/** How long a draining server whose models are idle waits for clients that are slow to send or to read. */
const GRACE_MS = 3000;
/** nginx's status for a client that has hung up. Only the metrics ever show it. */
const HUNG_UP = json({}, 499);

function decodeName(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw badRequest("The model's name in the path is not valid percent-encoding.");
  }
}

export class Server {
  readonly #version: string;
  readonly #key: Buffer | undefined;
  readonly #memory = new Memory();
  readonly #replies = new Map<number, number>();
  readonly #drained = deferred<void>();
  #phase: 'starting' | 'ready' | 'draining' = 'starting';
  #models: readonly Served[] = [];
  #listener!: Listener;
  #underWay = 0;

  /** It answers that it is starting, until `serve()` gives it its models. */
  static async listen(options: ServerOptions): Promise<Server> {
    const server = new Server(options);
    const listen = process.versions.bun ? listenWithBun : listenWithNode;
    server.#listener = await listen(server.#handle, options.host, options.port);
    return server;
  }

  private constructor({ apiKey, version }: ServerOptions) {
    this.#key = apiKey === undefined ? undefined : Buffer.from(apiKey);
    this.#version = version;
  }

  get port(): number {
    return this.#listener.port;
  }

  serve(models: readonly Served[]): void {
    this.#models = models;
    this.#phase = 'ready';
  }

  /** Refuses new work, and resolves when the replies to the rest have left. Until then /health still answers. */
  async drain(): Promise<void> {
    this.#phase = 'draining';
    const isComputing = (): boolean =>
      this.#models.map(({ service }) => service.stats()).some(({ queued, running }) => queued + running > 0);
    while (this.#underWay > 0) {
      const wasComputing = isComputing();
      if (await within(this.#drained.promise, GRACE_MS)) break;
      if (!wasComputing && !isComputing()) return;
    }
    await within(this.#listener.close(), GRACE_MS);
  }

  readonly #handle: Handler = (exchange, send) => {
    const share = new Share(this.#memory);
    const sent = (): void => {
      share.release();
      if (--this.#underWay === 0 && this.#phase === 'draining') this.#drained.resolve();
    };
    const answer = (reply: Reply): void => {
      this.#replies.set(reply.status, (this.#replies.get(reply.status) ?? 0) + 1);
      send(reply, sent);
    };
    const fail = (error: unknown): void => answer(exchange.signal.aborted ? HUNG_UP : failure(exchange.path, error));
    this.#underWay++;
    let route: Reply | Work;
    try {
      route = this.#admit(exchange);
    } catch (error) {
      return fail(error);
    }
    if (typeof route !== 'function') return answer(route);
    const work = route;
    const start = (body: Uint8Array): void => {
      try {
        work(body, share, exchange).then(answer, fail);
      } catch (error) {
        fail(error);
      }
    };
    exchange.read(share, start, fail);
  };

  #admit(exchange: Exchange): Reply | Work {
    const { method, path } = exchange;
    if (path !== '/health') this.#checkKey(exchange);
    const route = this.#route(path);
    const isWork = typeof route === 'function';
    if (isWork ? method !== 'POST' : method !== 'GET' && method !== 'HEAD') {
      const reply = failure(path, new Refusal(405, `This route takes ${isWork ? 'POST' : 'GET'}.`));
      return { ...reply, headers: { ...reply.headers, allow: isWork ? 'POST' : 'GET, HEAD' } };
    }
    if (!isWork) return route;
    if (Number(exchange.header('content-length')) > MAX_BODY_BYTES) throw tooLarge('bytes', MAX_BODY_BYTES);
    if ((exchange.header('content-encoding') ?? 'identity') !== 'identity') {
      throw new Refusal(415, 'Send the body without compression.');
    }
    return route;
  }

  #checkKey(exchange: Exchange): void {
    const key = this.#key;
    if (!key) return;
    const given = Buffer.from(/^bearer +(.*)/i.exec(exchange.header('authorization') ?? '')?.[1] ?? '');
    if (given.length === key.length && timingSafeEqual(given, key)) return;
    throw new Refusal(401, "Send the server's API key, as 'Authorization: Bearer KEY'.", 'invalid_api_key');
  }

  #route(path: string): Reply | Work {
    switch (path) {
      case '/health':
      case '/v2/health/ready':
        return this.#health();
      case '/v2/health/live':
        return this.#status() === 'failed' ? json({ live: false }, 503) : json({ live: true });
      case '/metrics':
        return metrics(this.#models, this.#replies, this.#memory.held);
      case '/v2':
        return json({
          name: 'pinring',
          version: this.#version,
          extensions: ['binary_tensor_data', 'model_configuration'],
        });
    }
    if (this.#phase !== 'ready') throw new Refusal(503, `The server is ${this.#phase}.`, this.#phase);
    if (path === '/v1/embeddings') return this.#embeddings;
    if (path === '/v1/rerank' || path === '/v2/rerank') return this.#rerank;
    if (path === '/v1/models') return listModels(this.#models, undefined);
    if (path.startsWith('/v1/models/')) return listModels(this.#models, decodeName(path.slice('/v1/models/'.length)));
    return this.#modelRoute(path);
  }

  readonly #embeddings: Work = (body, share, { signal }) => embeddings(this.#models, body, share, signal);
  readonly #rerank: Work = (body, share, { signal }) => rerank(this.#models, body, share, signal);

  #modelRoute(path: string): Reply | Work {
    const [, name, version = '1', action] = MODEL_ROUTE.exec(path) ?? [];
    if (!name) throw new Refusal(404, 'There is no such route. Try /v1/embeddings, /v1/rerank or /v2/models/NAME.');
    const model = findModel(this.#models, 'onnx', decodeName(name));
    if (version !== '1') throw new Refusal(404, 'A model has only the version 1.');
    if (action === 'infer') return (body, share, exchange) => infer(model, body, share, exchange);
    if (action !== 'ready') return action === 'config' ? configuration(model) : metadata(model);
    const ready = model.service.state === 'ready';
    return json({ name: model.name, ready }, ready ? 200 : 503);
  }

  #status(): string {
    if (this.#phase !== 'ready') return this.#phase;
    return ['failed', 'restarting'].find((it) => this.#models.some(({ service }) => service.state === it)) ?? 'ready';
  }

  #health(): Reply {
    const status = this.#status();
    return json({ status }, status === 'ready' ? 200 : 503);
  }
}
