// Gives NVRTC all of the user's text in memory, with each #include resolved. By itself it would refuse a file's
// byte-order mark, and take any header in memory for a neighbour of the same name.
import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Included } from '../includes.ts';
import { stubHeaders } from '../stub-headers.ts';
import type { Unit } from '../types.ts';

const directive = /^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)/gm;

/** Up to CUDA 12.4, libcu++ includes its own headers as "cstdint" and so on. */
const hasStandardNames = (folder: string): boolean => existsSync(`${folder}/cuda/std/detail/libcxx/include/climits`);

export function resolveIncludes(
  { source, folder, options }: Unit,
  { files, aliases }: Included,
  cudaFolders: string[],
): { source: string; headers: Map<string, string> } {
  // The toolkit's headers, and those that a macro names, look for the stubs by their own names.
  const onlyC = cudaFolders.some(hasStandardNames);
  const stubs = Object.entries(stubHeaders);
  const headers = new Map([
    ...stubs.filter(([name]) => !onlyC || name.endsWith('.h')),
    ...stubs.map(([name, text]): [string, string] => [`pinring/${name}`, text]),
  ]);
  const given = (name: string): boolean => Object.hasOwn(options.headers, name);
  const onDisk = (folders: string[], name: string): string | undefined =>
    folders.map((each) => aliases.get(resolve(each, name))).find((path) => path && !/[>\n\\]/.test(path));

  /** `near` is the includer's folder: an absolute one on disk, or a relative one among the headers in memory. */
  const rewrite = (text: string, near: string): string =>
    text.replace(directive, (line, start, quoted?: string, angled?: string) => {
      const name = (quoted ?? angled) as string;
      const found =
        [quoted ? join(near, name) : name, name].find(given) ??
        onDisk(name[0] === '/' || (quoted && near[0] === '/') ? [near] : [], name) ??
        (Object.hasOwn(stubHeaders, name) ? `pinring/${name}` : onDisk(options.includePaths, name));
      // Or NVRTC would look for a quoted name in the working folder.
      return found || near[0] !== '/' ? `${start}<${found ?? name}>` : line;
    });

  for (const [name, text] of Object.entries(options.headers)) headers.set(name, rewrite(text, dirname(name)));
  for (const path of new Set(aliases.values())) headers.set(path, rewrite(files.get(path) as string, dirname(path)));
  return { source: rewrite(source, folder ?? '.'), headers };
}
