// A slot's task, and later its meta value: in the header if it fits there, and otherwise with the application.
import { type Headers, ValueKind } from '../../ring/headers.ts';
import { SlotNumber, SlotWord, TEXT_BYTES } from '../../ring/layout.ts';
import { deserialize, type Scratch, type Serialized, serialize, TAGGED } from './serialize.ts';

/** How a thread reaches the values that the application keeps. A worker waits for the application's event loop. */
export interface ValueStore {
  putValue(slot: number, value: Serialized): void;
  getValue(slot: number): Serialized;
}

/** Returns its serialized form, if it needed one. Throws if it cannot cross threads. Only the slot's owner may call this. */
export function writeValue(
  headers: Headers,
  slot: number,
  name: 'task' | 'meta',
  value: unknown,
  store: ValueStore,
  scratch?: Scratch,
): Serialized | undefined {
  let kind: number = ValueKind.undefined;
  let serialized: Serialized | undefined;
  if (typeof value === 'number') {
    kind = ValueKind.number;
    headers.setNumber(slot, SlotNumber.value, value);
  } else if (value !== undefined) {
    serialized = serialize(name, value, { useToJson: name === 'meta', scratch });
    const fits = headers.setText(slot, serialized.text);
    // The limit is for plain JSON only, since the tagged form of other values can be several times as long.
    if (!fits && name === 'meta' && serialized.text[0] !== TAGGED)
      throw new RangeError(`meta is longer than ${TEXT_BYTES} bytes as JSON. Put bulk data in a field of the layout.`);
    kind = fits && !serialized.attachments ? ValueKind.text : ValueKind.withApplication;
    if (kind === ValueKind.withApplication) store.putValue(slot, serialized);
    const buffer = scratch?.buffer;
    if (fits && buffer && serialized.attachments?.every((it) => it === buffer)) {
      kind = ValueKind.inScratch;
      headers.setNumber(slot, SlotNumber.value, buffer.byteLength);
    }
  }
  headers.setWord(slot, SlotWord.valueKind, kind);
  return serialized;
}

/** `scratches` caches each slot's task memory, so that the caller asks the application for it only when it has grown. */
export function readValue(headers: Headers, slot: number, store: ValueStore, scratches?: ArrayBufferLike[]): unknown {
  const kind = headers.word(slot, SlotWord.valueKind);
  if (kind === ValueKind.number) return headers.number(slot, SlotNumber.value);
  if (kind === ValueKind.text) return deserialize({ text: headers.text(slot) });
  if (kind === ValueKind.inScratch && scratches) {
    if (scratches[slot]?.byteLength !== headers.number(slot, SlotNumber.value))
      scratches[slot] = store.getValue(slot).attachments?.[0] as ArrayBufferLike;
    return deserialize({ text: headers.text(slot), attachments: [scratches[slot]] });
  }
  return kind === ValueKind.undefined || kind === ValueKind.noTask ? undefined : deserialize(store.getValue(slot));
}
