// From an error to a reply in the form of the route's own protocol.
import { messageOf, PinringError } from '../errors.ts';
import { JSON_HEADERS, Refusal, type Reply } from './exchange.ts';

const STATUSES: Partial<Record<PinringError['code'], number>> = {
  QUEUE_FULL: 429,
  MODEL_FAILED: 400,
  CLOSED: 503,
  TIMEOUT: 504,
};
const OPENAI_TYPES: Record<number, string> = { 401: 'authentication_error', 429: 'rate_limit_error' };
const HEADERS: Record<number, Record<string, string>> = {
  401: { 'www-authenticate': 'Bearer' },
  429: { 'retry-after': '1' },
  503: { 'retry-after': '1' },
};

/** ONNX Runtime quotes the values that a node refuses, such as an index. */
const withoutValues = (message: string): string =>
  message.replace(/Status Message:.*/s, (reason) => reason.replace(/\b\d+\b/g, '#'));

function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  // These are how a service refuses an input.
  if (error instanceof TypeError || error instanceof RangeError) return new Refusal(400, error.message);
  const code = error instanceof PinringError ? error.code : undefined;
  const status = (code && STATUSES[code]) ?? 500;
  // A message from the model may describe the request, so the log has only the code.
  if (status >= 500) console.error(`A request failed with ${code ?? (error as Error | undefined)?.name}.`);
  const message = code === 'QUEUE_FULL' ? 'Too many requests wait for this model. Try again later.' : messageOf(error);
  return new Refusal(status, withoutValues(message), code?.toLowerCase());
}

function bodyFor(path: string, { status, message, code }: Refusal): unknown {
  if (/^\/v[12]\/rerank$/.test(path)) return { message };
  if (path.startsWith('/v2')) return { error: message };
  const type = OPENAI_TYPES[status] ?? (status < 500 ? 'invalid_request_error' : 'server_error');
  return { error: { message, type, param: null, code } };
}

export function failure(path: string, error: unknown): Reply {
  const refusal = asRefusal(error);
  const { status } = refusal;
  return { status, headers: { ...JSON_HEADERS, ...HEADERS[status] }, body: JSON.stringify(bodyFor(path, refusal)) };
}
