// The decoder's part in the sanitizers' workload and in the tests that fail driver calls.
import { deepStrictEqual, equal, throws } from 'node:assert';
import { readFileSync } from 'node:fs';
import { array, imageDecoder, Stream, task } from 'pinring';

const OPTIONS = { width: 12, height: 8, type: Uint8Array };
const IMAGE = 3 * OPTIONS.width * OPTIONS.height;
const fixture = (name) => readFileSync(new URL(`./jpeg/${name}.jpg`, import.meta.url));
const [plain, progressive] = ['422', 'progressive-restarts'].map(fixture);

/** Each file, and whether it decodes. Between them they are used as they lie, rewritten, tried again and refused. */
const KINDS = [
  [plain, 1],
  [progressive, 1],
  [plain.subarray(0, -2), 1],
  [Buffer.concat([plain.subarray(0, -2), Buffer.alloc(32), plain.subarray(-2)]), 1],
  [Buffer.concat([plain.subarray(0, 2), Buffer.of(0xff), plain.subarray(2)]), 1],
  [Buffer.concat([Buffer.from('P6 1 1 65535\n'), Buffer.alloc(5)]), 0],
  [progressive.subarray(0, -99), 0],
  [Buffer.from('not a picture'), 0],
];

/** `own` is given each array that must be disposed of. */
function batchOf(files, own = (it) => it) {
  let end = 0;
  const offsets = Int32Array.of(0, ...files.map(({ length }) => (end += length)));
  return { length: files.length, values: own(array(Buffer.concat(files))), offsets: own(array(offsets)) };
}

const everyKind = (own) =>
  batchOf(
    KINDS.map(([file]) => file),
    own,
  );

// Each kind that decodes is the same picture, at most with other subsampling.
function check(ok, pixels) {
  deepStrictEqual(
    [...ok],
    KINDS.map(([, decodes]) => decodes),
  );
  const isRight = (value, i) => (ok[Math.floor(i / IMAGE)] ? Math.abs(value - pixels[i % IMAGE]) < 12 : value === 0);
  equal(pixels.every(isRight) && new Set(pixels).size > 50, true);
}

/** One batch, cleaned up as a careful user would. */
export async function decodeOnce() {
  const owned = [];
  const own = (thing) => owned[owned.push(thing) - 1];
  try {
    const { pixels, ok } = own(await imageDecoder(OPTIONS))(everyKind(own));
    check(await ok.read(), await pixels.read());
  } finally {
    for (const thing of owned.reverse()) thing.dispose();
  }
}

/** Several streams share a decoder, on files of which many are damaged, and it is disposed of with work in flight. */
export async function exerciseDecoder() {
  const decode = await imageDecoder(OPTIONS);
  const damaged = (seed) =>
    Array.from({ length: 60 }, (_, i) => {
      const file = Buffer.from(KINDS[i % 5][0]);
      file[((seed * 60 + i) * 7919) % file.length] = i % 3 ? seed * 37 + i : 0xff;
      return file;
    });
  const decodeAndRead = async (files, options) => {
    const { pixels, ok } = decode(files, options);
    return await Promise.all([ok.read(), pixels.read()]);
  };
  const mixed = async (seed) => {
    const [ok] = await decodeAndRead(batchOf(damaged(seed)));
    equal(ok.includes(0) && ok.includes(1), true);
    check(...(await decodeAndRead(everyKind())));
    const ppm = Buffer.concat([Buffer.from('P6 9 7 65535\n'), Buffer.alloc(9 * 7 * 6, 200)]);
    const regions = [0, 1, 0].map((image, i) => ({ image, left: -3, top: 2 * i, width: 20, height: 9, angle: 30 * i }));
    const [, cut] = await decodeAndRead(batchOf([ppm, plain]), { regions });
    deepStrictEqual(new Set(cut.subarray(0, IMAGE)), new Set([0, 200]));
  };
  await Promise.all([0, 1, 2, 3].map((seed) => task(() => mixed(seed), { priority: seed % 2 ? 'high' : 'low' })));

  const stream = new Stream();
  const files = everyKind();
  const inFlight = [0, 1, 2].map(() => stream.run(() => decodeAndRead(files)));
  for (const thing of [decode, files.values, files.offsets, stream]) thing.dispose();
  throws(() => decode(files), { code: 'DISPOSED' });
  for (const result of await Promise.all(inFlight)) check(...result);
}
