// An esbuild plugin that keeps some of the runtime's modules from loading until one of their functions is called.
// Under Node 24 they take over a third of the time of importing pinring, in every thread, and most threads need none.
const SLOW_MODULES = /^node:(child_process|crypto|fs\/promises|stream\/consumers|timers\/promises|v8|zlib)$/;

/** Only plain functions get a stand-in, so importing a class or a constant from such a module fails the build. */
async function standIns(path) {
  const names = Object.entries(await import(path))
    .filter(([name, value]) => /^[a-z]/.test(name) && name !== 'default' && typeof value === 'function')
    .map(([name]) => name);
  return `import { createRequire } from 'node:module';
    let loaded;
    const load = () => (loaded ??= createRequire('/')('${path}'));
    ${names.map((name) => `export const ${name} = (...args) => load().${name}(...args);`).join('\n')}`;
}

export const lazyBuiltins = {
  name: 'lazy-builtins',
  setup(plugin) {
    plugin.onResolve({ filter: SLOW_MODULES }, ({ path }) => ({ path, namespace: 'lazy' }));
    plugin.onLoad({ filter: /./, namespace: 'lazy' }, async ({ path }) => ({ contents: await standIns(path) }));
  },
};
