import { closeSync, openSync, readSync } from 'node:fs';

const SECTION_BYTES = 64;
const DYNAMIC_SECTION = 6;

/**
 * The names in a shared library's dynamic string table: its symbols, their versions, and the libraries that it needs.
 * Empty if the file is no library, or is cut short, which would crash a process that opened it.
 */
export function dynamicNames(path: string): string[] {
  let file = -1;
  const read = (at: bigint, bytes: number): Buffer => {
    const buffer = Buffer.alloc(bytes);
    return buffer.subarray(0, readSync(file, buffer, 0, bytes, Number(at)));
  };
  try {
    file = openSync(path, 'r');
    const header = read(0n, 64);
    if (header.toString('latin1', 0, 4) !== '\x7fELF') return [];
    const sections = read(header.readBigUInt64LE(40), header.readUInt16LE(60) * SECTION_BYTES);
    let at = 0;
    while (sections.readUInt32LE(at + 4) !== DYNAMIC_SECTION) at += SECTION_BYTES;
    const strings = sections.subarray(sections.readUInt32LE(at + 40) * SECTION_BYTES);
    return read(strings.readBigUInt64LE(24), strings.readUInt32LE(32)).toString('latin1').split('\0');
  } catch {
    return [];
  } finally {
    if (file >= 0) closeSync(file);
  }
}
