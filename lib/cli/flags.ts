// Reads a command's arguments.
import { type ParseArgsOptionsConfig, parseArgs } from 'node:util';

type Parsed<O extends ParseArgsOptionsConfig> = ReturnType<typeof parseArgs<{ options: O; allowPositionals: true }>>;

/** Ends the command because of how it was called. */
export function refuse(message: string): never {
  console.error(`${message}. Try --help.`);
  process.exit(2);
}

/** `--help` prints `usage` and ends the command. */
export function parseFlags<const O extends ParseArgsOptionsConfig>(
  usage: string,
  options: O,
  allowPositionals = false,
) {
  if (process.argv.some((word) => word === '--help' || word === '-h')) {
    console.log(usage.trim());
    process.exit(0);
  }
  try {
    return parseArgs({ options, allowPositionals }) as Parsed<O>;
  } catch (error) {
    return refuse((error as Error).message.split(/\.\s/)[0]);
  }
}

/** A flag's value as a whole number. It may end in K, M or G (or KiB, MiB, GiB), for powers of 1,024. */
export function wholeNumber(flag: string, text: string, min = 1, max = 2 ** 31 - 1): number {
  const [, digits, unit = ' '] = /^(\d+)(?:([KMG])(?:i?B)?)?$/i.exec(text) ?? [];
  const value = Number(digits) * 1024 ** ' KMG'.indexOf(unit.toUpperCase());
  if (value >= min && value <= max) return value;
  return refuse(`--${flag} takes a whole number from ${min} to ${max}, not '${text}'`);
}
