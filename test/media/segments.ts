// Takes JPEG files apart and changes them, as cameras and editors do.

export const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
export const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));

export function segment(marker, ...parts) {
  const content = join(...parts);
  return join([0xff, marker, (content.length + 2) >> 8, (content.length + 2) & 255], content);
}

/** Where each of these markers is, in a file that has no thumbnail. */
export function places(file, ...markers) {
  return [...file.keys()].filter((at) => file[at] === 0xff && markers.includes(file[at + 1]));
}

export const RESTARTS = [0xd0, 0xd1, 0xd2, 0xd3, 0xd4, 0xd5, 0xd6, 0xd7];

/** The file with `bytes` put in at each place. */
export function insert(file, at, bytes) {
  return [at].flat().reduceRight((so, each) => join(so.subarray(0, each), bytes, so.subarray(each)), file);
}

/** The file with `change(content)` in place of each such segment's content, or with no segment if that is null. */
export function edit(file, marker, change) {
  return places(file, marker).reduceRight((so, at) => {
    const end = at + 2 + so.readUInt16BE(at + 2);
    const content = change(Buffer.from(so.subarray(at + 4, end)));
    return join(so.subarray(0, at), content ? segment(marker, content) : [], so.subarray(end));
  }, file);
}

/** A progressive file whose samples are all 128. `side` is a multiple of 8. */
export function blank(side, components) {
  const ids = Array.from({ length: components }, (_, i) => i + 1);
  const [size, blocks] = [[side >> 8, side & 255], (side / 8) ** 2];
  // The only code of each table is the bit 0. It stands for an unchanged average, and for a block with no detail.
  const scan = (of, band) =>
    join(
      segment(0xda, [of.length], ...of.map((id) => [id, 0]), band),
      Buffer.alloc(Math.ceil((blocks * of.length) / 8)),
    );
  return join(
    hex('ffd8'),
    segment(0xee, 'Adobe', hex('0064 0000 0000'), [components === 4 ? 0 : 1]),
    segment(0xdb, [0], Buffer.alloc(64, 1)),
    segment(0xc2, [8], size, size, [components], ...ids.map((id) => [id, 0x11, 0])),
    segment(0xc4, [0x00, 1], Buffer.alloc(16), [0x10, 1], Buffer.alloc(16)),
    scan(ids, [0, 0, 0]),
    ...ids.map((id) => scan([id], [1, 63, 0])),
    hex('ffd9'),
  );
}
