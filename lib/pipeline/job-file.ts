// Finds the file that a job's URL names.
import { statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { PinringError } from '../errors.ts';

const isFile = (url: URL): boolean => statSync(url, { throwIfNoEntry: false })?.isFile() ?? false;

/** A compiler or a bundler renames the job but not the URL in the source, so its output is looked for next. */
export function findJobFile(url: URL): URL {
  const built = ['.js', '.mjs', '.cjs'].map((ending) => {
    const renamed = new URL(url);
    renamed.pathname = url.pathname.replace(/\.[cm]?[jt]sx?$/, ending);
    return renamed;
  });
  const found = [url, ...built].find(isFile);
  if (found) return found;
  throw new PinringError(
    'JOB_LOAD_FAILED',
    `There is no job file ${fileURLToPath(url)}. Name it with new URL('./job.js', import.meta.url), ` +
      'and give it to a bundler as a second entry point.',
  );
}
