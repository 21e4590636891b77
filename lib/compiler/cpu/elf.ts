// The symbols of what the host's compiler wrote: a 64-bit, little-endian ELF object or shared object.

export interface ElfSymbol {
  name: string;
  defined: boolean;
  threadLocal: boolean;
  /** In the linked image, a thread-local symbol's place among the others. */
  address: number;
  bytes: number;
  /** Where its value lies in the file; undefined if it takes no room there, because it starts as zeros. */
  fileOffset: number | undefined;
}

const SYMBOL_TABLE = 2;
const NO_BITS = 8;
const THREAD_LOCAL = 6;
const SECTION_BYTES = 64;
const SYMBOL_BYTES = 24;

export function symbolsOf(file: Buffer): ElfSymbol[] {
  const wide = (at: number): number => Number(file.readBigUInt64LE(at));
  const sections = Array.from({ length: file.readUInt16LE(60) }, (_, index) => {
    const at = wide(40) + index * SECTION_BYTES;
    const [address, offset, bytes] = [wide(at + 16), wide(at + 24), wide(at + 32)];
    return { type: file.readUInt32LE(at + 4), address, offset, bytes, link: file.readUInt32LE(at + 40) };
  });
  const table = sections.find(({ type }) => type === SYMBOL_TABLE);
  if (!table) return [];
  return Array.from({ length: table.bytes / SYMBOL_BYTES }, (_, index) => {
    const at = table.offset + index * SYMBOL_BYTES;
    const nameAt = sections[table.link].offset + file.readUInt32LE(at);
    const home = file.readUInt16LE(at + 6);
    const section = home > 0 ? sections[home] : undefined;
    return {
      name: file.toString('utf8', nameAt, file.indexOf(0, nameAt)),
      defined: home > 0,
      threadLocal: (file[at + 4] & 15) === THREAD_LOCAL,
      address: wide(at + 8),
      bytes: wide(at + 16),
      fileOffset: section && section.type !== NO_BITS ? section.offset + wide(at + 8) - section.address : undefined,
    };
  });
}
