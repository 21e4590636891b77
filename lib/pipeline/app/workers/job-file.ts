// Finds the file that a job's URL names, and explains one that does not load.
import { statSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { messageOf, PinringError } from '../../../errors.ts';

const SEE_MANUAL = "see pinring's docs/toolchains.md";

const isFile = (url: URL): boolean => statSync(url, { throwIfNoEntry: false })?.isFile() ?? false;

type Bun = { resolveSync(name: string, folder: string): string };

// Bun remembers a folder's files, and looks again for a missing one only if it was named by a relative path.
function showToBun(url: URL): void {
  const path = fileURLToPath(url);
  try {
    (globalThis as { Bun?: Bun }).Bun?.resolveSync(`./${basename(path)}`, dirname(path));
  } catch {
    // The import will say what is wrong.
  }
}

/** A compiler or a bundler renames the job but not the URL in the source, so its output is looked for next. */
function findJobFile(url: URL): URL {
  const built = ['.js', '.mjs', '.cjs'].map((ending) => {
    const renamed = new URL(url);
    renamed.pathname = url.pathname.replace(/\.[cm]?[jt]sx?$/, ending);
    return renamed;
  });
  const found = [url, ...built].find(isFile);
  if (found) {
    showToBun(found);
    return found;
  }
  throw new PinringError(
    'JOB_LOAD_FAILED',
    `There is no job file ${fileURLToPath(url)}. Name it with new URL('./job.js', import.meta.url), ` +
      `and give it to a bundler as a second entry point. bun's --bytecode needs --format=esm. For each tool's recipe, ${SEE_MANUAL}.`,
  );
}

/** The URL that workers import, for a job's URL or path. */
export function findJob(job: URL | string): string {
  // Next.js under webpack makes an object that passes for a URL, and holds only a path on the web site.
  if (job instanceof URL && !URL.canParse(job.href)) {
    const remedy = `Name the job by its path in the project: ${SEE_MANUAL}.`;
    throw new PinringError('JOB_LOAD_FAILED', `A bundler or Next.js made the job a static file, ${job}. ${remedy}`);
  }
  const url = job instanceof URL || /^(file|data):/.test(job) ? new URL(job) : pathToFileURL(resolve(job));
  if (url.protocol === 'data:') return url.href;
  if (url.protocol !== 'file:') throw new TypeError(`A job must be a file, not ${url.href}.`);
  return findJobFile(url).href;
}

function remedyFor(cause: unknown): string {
  const code = (cause as { code?: unknown } | undefined)?.code;
  if (code === 'ERR_UNKNOWN_FILE_EXTENSION') {
    return '. Workers load TypeScript under Bun and Node 22.18 or later; under an earlier Node, compile the job first.';
  }
  if (code === 'ERR_MODULE_NOT_FOUND' || code === 'MODULE_NOT_FOUND') {
    return `. If a bundler or Next.js copied the job without its imports, ${SEE_MANUAL}.`;
  }
  return '';
}

/** `cause` is what importing the job threw in a worker. */
export function jobDidNotLoad(url: string, cause: unknown): PinringError {
  const message = `The job ${url.slice(0, 200)} did not load: ${messageOf(cause)}${remedyFor(cause)}`;
  return new PinringError('JOB_LOAD_FAILED', message, { cause });
}
