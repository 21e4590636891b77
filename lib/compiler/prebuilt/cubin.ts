// Reads a cubin, which is an ELF file. The driver is given no length and believes every offset in the image, so a
// file that was cut short must be refused here.
import type { Contents, Entry } from '../types.ts';

const EM_CUDA = 190;
const ET_EXEC = 2;
const SHT_SYMTAB = 2;
const SHT_STRTAB = 3;
const SHT_NOBITS = 8;
const RESERVED_SHARED = [0x7000000a, 0x70000015];
/** The types that a variable's symbol may have. */
const OBJECTS = [1, 13];
const SECTION_BYTES = 64;
const SEGMENT_BYTES = 56;
const SYMBOL_BYTES = 24;
/** In a symbol's `st_other`: a kernel, rather than a device function. */
const ENTRY = 0x10;
/** In `.nv.info.KERNEL`: the format of a record with a length, and the two records that describe a parameter. */
const SIZED = 4;
const PARAMETER = 0x17;
const LARGE_PARAMETER = 0x45;

function slice(data: Buffer, offset: number | bigint, bytes: number | bigint): Buffer {
  const end = Number(offset) + Number(bytes);
  if (end > data.length) throw new Error('it is cut short or damaged');
  return data.subarray(Number(offset), end);
}

function rows(table: Buffer, rowBytes: number): Buffer[] {
  return Array.from({ length: Math.ceil(table.length / rowBytes) }, (_, i) => slice(table, i * rowBytes, rowBytes));
}

function parameterBytes(info: Buffer): number[] {
  const sizes = new Map<number, number>();
  for (let at = 0; at < info.length; ) {
    const head = slice(info, at, 4);
    const record = slice(info, at + 4, head[0] === SIZED ? head.readUInt16LE(2) : 0);
    at += 4 + record.length;
    if (head[1] !== PARAMETER && head[1] !== LARGE_PARAMETER) continue;
    const word = slice(record, 8, 4).readUInt32LE();
    sizes.set(record.readUInt16LE(4), head[1] === PARAMETER ? word >>> 18 : word & 0xffff);
  }
  return Array.from({ length: sizes.size }, (_, ordinal) => sizes.get(ordinal) ?? 0);
}

/** Throws an Error whose message is the reason that this is no cubin. */
export function readCubin(data: Buffer): Contents {
  if (data.toString('latin1', 0, 6) !== '\x7fELF\x02\x01') throw new Error('it is not a 64-bit ELF file');
  const header = slice(data, 0, 64);
  if (header.readUInt16LE(18) !== EM_CUDA) throw new Error('it is not for a GPU');
  if (header.readUInt16LE(16) !== ET_EXEC) throw new Error('it is relocatable, and must be linked first');
  const table = (offsetAt: number, sizeAt: number, rowBytes: number): Buffer[] => {
    const count = header.readUInt16LE(sizeAt + 2);
    if (count > 0 && header.readUInt16LE(sizeAt) !== rowBytes) throw new Error('its header is damaged');
    return rows(slice(data, header.readBigUInt64LE(offsetAt), count * rowBytes), rowBytes);
  };
  for (const segment of table(32, 54, SEGMENT_BYTES)) {
    slice(data, segment.readBigUInt64LE(8), segment.readBigUInt64LE(32));
  }
  const sections = table(40, 58, SECTION_BYTES).map((row) => {
    const type = row.readUInt32LE(4);
    // Shared memory has a size and no bytes in the file, under more than one type; such a section is never read.
    const empty = type === SHT_NOBITS || RESERVED_SHARED.includes(type);
    const content = empty ? data.subarray(0, 0) : slice(data, row.readBigUInt64LE(24), row.readBigUInt64LE(32));
    return { nameAt: row.readUInt32LE(0), type, link: row.readUInt32LE(40), content };
  });
  const string = (section: number, at: number): string => {
    const strings = sections[section];
    const end = strings?.type === SHT_STRTAB ? strings.content.indexOf(0, at) : -1;
    if (end < 0) throw new Error('its names are damaged');
    return strings.content.toString('latin1', at, end);
  };
  if (sections.some(({ link }) => link >= sections.length)) throw new Error('its sections are damaged');
  const named = new Map(sections.map(({ nameAt, content }) => [string(header.readUInt16LE(62), nameAt), content]));

  const entries: Entry[] = [];
  const variables: string[] = [];
  for (const { content, link } of sections.filter(({ type }) => type === SHT_SYMTAB)) {
    for (const row of rows(content, SYMBOL_BYTES)) {
      const symbol = string(link, row.readUInt32LE(0));
      const info = named.get(`.nv.info.${symbol}`);
      if (row[5] & ENTRY && info) entries.push({ symbol, parameterBytes: parameterBytes(info) });
      if (OBJECTS.includes(row[4] & 15) && !symbol.startsWith('.')) variables.push(symbol);
    }
  }
  // Version 8 of the ABI moved the architecture up one byte in the flags.
  return { architecture: header[header[8] >= 8 ? 49 : 48], entries, variables };
}
