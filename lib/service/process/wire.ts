// A message between processes, as JSON and the binary parts that follow it. v8.serialize() would copy every typed array
// twice more, even one that lies in memory which both processes have.
import { bytesOf, type ElementType, typeNamed, typeOfView, type View, viewOn } from '../../device/elements.ts';
import { packError, unpackError, type WireError } from '../../pipeline/shared/errors.ts';

/** Every object in the JSON is one of these. */
type Tagged =
  | { fields: Record<string, unknown> }
  | { view: [type: string, length: number, page?: number, byteOffset?: number] }
  | { error: WireError }
  | { number: string }
  | { bigint: string }
  | Record<string, never>;

/** The pages of call memory, as one side knows them. */
export interface Pages {
  numberOf?(buffer: ArrayBufferLike): number | undefined;
  bufferOf?(page: number): ArrayBuffer;
}

/** Adds the bytes that must follow to `parts`. */
export function pack(value: unknown, parts: Uint8Array[], pages: Pages): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : { number: String(value) };
  if (typeof value === 'bigint') return { bigint: String(value) };
  if (typeof value !== 'object') return {};
  if (Array.isArray(value)) return value.map((item) => pack(item, parts, pages));
  const type = typeOfView(value);
  if (type) {
    const { buffer, byteOffset, length } = value as View;
    const page = pages.numberOf?.(buffer);
    if (page !== undefined) return { view: [type.name, length, page, byteOffset] };
    parts.push(bytesOf(value as View));
    return { view: [type.name, length] };
  }
  if (value instanceof Error) return { error: packError(value) };
  return { fields: mapFields(value, (field) => pack(field, parts, pages)) };
}

/** The value is whole once the bytes that follow have been copied into `parts`. */
export function unpack(json: unknown, parts: Uint8Array[], pages: Pages): unknown {
  if (typeof json !== 'object' || json === null) return json;
  if (Array.isArray(json)) return json.map((item) => unpack(item, parts, pages));
  const tagged = json as Tagged;
  if ('view' in tagged) {
    const [name, length, page, byteOffset = 0] = tagged.view;
    const type = typeNamed(name) as ElementType;
    if (page !== undefined && pages.bufferOf) return viewOn(type, pages.bufferOf(page), byteOffset, length);
    const view = new type(length) as View;
    parts.push(bytesOf(view));
    return view;
  }
  if ('fields' in tagged) return mapFields(tagged.fields, (field) => unpack(field, parts, pages));
  if ('error' in tagged) return unpackError(tagged.error);
  if ('number' in tagged) return Number(tagged.number);
  return 'bigint' in tagged ? BigInt(tagged.bigint) : undefined;
}

function mapFields(object: object, change: (field: unknown) => unknown): Record<string, unknown> {
  const changed: Record<string, unknown> = {};
  for (const [key, field] of Object.entries(object)) changed[key] = change(field);
  return changed;
}
