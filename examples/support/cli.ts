// The command line that all examples share: flags, help, one-line errors and a progress bar.
import { statSync } from 'node:fs';
import { type ParseArgsOptionsConfig, parseArgs } from 'node:util';

type Parsed<O extends ParseArgsOptionsConfig> = ReturnType<typeof parseArgs<{ options: O; allowPositionals: true }>>;

/** Ends the program with one line on standard error. */
export function fail(error: unknown, status = 1): never {
  console.error(`${process.stderr.isTTY ? '\r\x1b[K' : ''}${error instanceof Error ? error.message : error}`);
  process.exit(status);
}

/** Parses the arguments, and answers `--help` with `usage`. From here on, an uncaught error ends in one line. */
export function commandLine<const O extends ParseArgsOptionsConfig>(usage: string, options: O): Parsed<O> {
  process.on('uncaughtException', (error) => fail(error));
  process.on('unhandledRejection', (error) => fail(error));
  try {
    const parsed = parseArgs({
      options: { ...options, help: { type: 'boolean', short: 'h' } },
      allowPositionals: true,
    });
    if (!(parsed.values as { help?: boolean }).help) return parsed as Parsed<O>;
  } catch (error) {
    fail(`${(error as Error).message.split(/\.\s/)[0]}. Try --help.`, 2);
  }
  console.log(usage.trim());
  process.exit(0);
}

/** A flag's value as a whole number. It may end in K, M or G (or KiB, MiB, GiB), for powers of 1,024. */
export function integer(flag: string, text: string, min?: number, max?: number): number;
export function integer(flag: string, text: string | undefined, min?: number, max?: number): number | undefined;
export function integer(flag: string, text: string | undefined, min = 1, max = Infinity): number | undefined {
  if (text === undefined) return undefined;
  const [, digits, unit = ' '] = /^(\d+)(?:([KMG])(?:i?B)?)?$/i.exec(text) ?? [];
  const value = Number(digits) * 1024 ** ' KMG'.indexOf(unit.toUpperCase());
  if (Number.isSafeInteger(value) && value >= min && value <= max) return value;
  const range = max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`;
  return fail(`--${flag} takes a whole number ${range}, not '${text}'.`, 2);
}

/** Whether two paths name one file that exists. */
export function isSameFile(...paths: [string, string]): boolean {
  const [a, b] = paths.map((path) => statSync(path, { throwIfNoEntry: false }));
  return a !== undefined && a.ino === b?.ino && a.dev === b.dev;
}

/** A bar on standard error, drawn only on a terminal. With no `total`, only the note shows. */
export function progress(total?: number): { update(done: number, note?: string): void; end(): void } {
  const { stderr } = process;
  let drawnAt = -Infinity;
  return {
    update(done, note = total ? '' : String(done)) {
      if (!stderr.isTTY || performance.now() - drawnAt < 100) return;
      drawnAt = performance.now();
      const share = total ? Math.min(1, done / total) : 0;
      const bar = total ? `[${'#'.repeat(Math.round(share * 30)).padEnd(30)}] ${Math.round(share * 100)}% ` : '';
      stderr.write(`\r\x1b[K${bar}${note}`);
    },
    end() {
      if (stderr.isTTY) stderr.write('\r\x1b[K');
    },
  };
}
