// Parses a body, once it is known that the result will fit in memory.
import { isObject } from '../check.ts';
import { badRequest } from './exchange.ts';
import { MAX_JSON_BYTES, MAX_JSON_DEPTH, MAX_JSON_OBJECTS, MAX_JSON_VALUES, tooLarge } from './limits.ts';

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');
const utf8 = new TextDecoder('utf-8', { fatal: true });

function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let slashes = 0;
    while (text.charCodeAt(at - 1 - slashes) === BACKSLASH) slashes++;
    if (slashes % 2 === 0) return at;
  }
  return text.length;
}

function checkSize(text: string): void {
  let depth = 0;
  let values = 0;
  let objects = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === COMMA) {
      if (++values >= MAX_JSON_VALUES) throw tooLarge('values of JSON', MAX_JSON_VALUES);
    } else if (code === QUOTE || code === OPEN_LIST || code === OPEN_OBJECT) {
      if (++objects > MAX_JSON_OBJECTS) throw tooLarge('strings, lists and objects', MAX_JSON_OBJECTS);
      if (code === QUOTE) at = endOfString(text, at);
      else if (++depth > MAX_JSON_DEPTH) throw badRequest(`The JSON is nested more than ${MAX_JSON_DEPTH} deep.`);
    } else if (code === CLOSE_LIST || code === CLOSE_OBJECT) depth--;
  }
}

export function parseObject(bytes: Uint8Array): Record<string, unknown> {
  if (bytes.length > MAX_JSON_BYTES) throw tooLarge('bytes of JSON', MAX_JSON_BYTES);
  let value: unknown;
  try {
    const text = utf8.decode(bytes);
    checkSize(text);
    value = JSON.parse(text);
  } catch (error) {
    // The parser's own message would quote the request.
    if (error instanceof SyntaxError) throw badRequest('The body is not valid JSON.');
    throw error instanceof TypeError ? badRequest('The body is not UTF-8.') : error;
  }
  if (isObject(value) && !Array.isArray(value)) return value;
  throw badRequest('The body must be a JSON object.');
}
