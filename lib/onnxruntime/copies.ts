// Finds the application's copies of onnxruntime-common. Libraries pin their own, and each has its own list of backends.
import { readdirSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';

/** Nothing, for what is missing or may not be read. */
function attempt<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch {
    return [];
  }
}

const ancestors = (path: string): string[] => (dirname(path) === path ? [path] : [path, ...ancestors(dirname(path))]);

function packagesIn(folder: string): { path: string; isLink: boolean }[] {
  return attempt(() => readdirSync(folder, { withFileTypes: true })).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.name.startsWith('.')) return [];
    return entry.name.startsWith('@') ? packagesIn(path) : { path, isLink: entry.isSymbolicLink() };
  });
}

/** The real folder of each copy that code at these places can reach, through any chain of dependencies. */
export function findCopies(places: string[]): string[] {
  const realOf = (path: string): string[] => attempt(() => [realpathSync.native(path)]);
  const searchedFrom = (path: string): string[] => ancestors(path).map((it) => join(it, 'node_modules'));
  const folders = new Set(places.filter(isAbsolute).flatMap(realOf).flatMap(searchedFrom));
  const copies = new Set<string>();
  // The loop also visits what it adds.
  for (const folder of folders) {
    for (const { path, isLink } of packagesIn(folder)) {
      if (basename(path) === 'onnxruntime-common') for (const real of realOf(path)) copies.add(real);
      // pnpm and Bun link a package into a store, and put its dependencies beside it there.
      const next = isLink ? realOf(path).flatMap(searchedFrom) : realOf(join(path, 'node_modules'));
      for (const each of next) folders.add(each);
    }
  }
  return [...copies];
}
