import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { publint } from 'publint';
import { beforeAll, describe, expect, test } from 'vitest';
import { APP_OUTPUT, bin, expectTypes, install, node, onPath, root, run, tarball } from './support.ts';

let project;
const packed = (path) => join(project, 'node_modules/pinring', path);
const hasToolchain = (arch) => existsSync(join(root, `.tools/linux-${arch}/bin`));

beforeAll(async () => {
  project = await install();
});

test('it has no install script and brings no other package', () => {
  const manifest = JSON.parse(readFileSync(packed('package.json'), 'utf8'));
  expect(Object.keys(manifest.scripts).filter((name) => /install|prepare/.test(name))).toEqual([]);
  expect(existsSync(packed('binding.gyp'))).toBe(false);
  expect(readdirSync(join(project, 'node_modules')).filter((name) => name[0] !== '.')).toEqual(['pinring']);
});

test("it has source maps and licences, and not this machine's addon", () => {
  expect(JSON.parse(readFileSync(packed('dist/index.js.map'), 'utf8')).sources).toContain('../lib/errors.ts');
  expect(readFileSync(packed('LICENSE'), 'utf8')).toContain('MIT');
  expect(readFileSync(packed('dist/licenses/node-addon-api.txt'), 'utf8')).toContain('MIT');
  expect(existsSync(packed('dist/pinring.node'))).toBe(false);
});

test.each(['.', 'dev/types', 'dev/tests', 'test/package/toolchains'])(
  'the lock file in %s names no registry',
  (folder) => {
    expect(readFileSync(join(root, folder, 'package-lock.json'), 'utf8')).not.toContain('"resolved"');
  },
);

test('publint finds no fault', async () => {
  const { messages } = await publint({ pkgDir: packed('.'), pack: false, level: 'warning' });
  // It takes Node to ignore `imports` in entry/package.json. Node reads the nearest package.json, and so do Bun and
  // the bundlers, as bundle.test.ts shows.
  expect(messages.map(({ code }) => code)).toEqual(['NESTED_PACKAGE_JSON_FIELD_IGNORED']);
});

test('are-the-types-wrong finds nothing', async () => {
  await run(project, [node, bin('attw'), tarball]);
});

test.each([
  ['pinring', 'unbuilt.js'],
  ['pinring/text', 'unbuilt.text.js'],
  ['pinring/onnxruntime', 'unbuilt.onnxruntime.js'],
])('in an unbuilt copy, %s exports the same names', async (entry, unbuilt) => {
  const names = async (file) =>
    (
      await run(project, [
        node,
        '-e',
        `import('${file}').then((it) => console.log(Object.keys(it).filter((name) => name !== 'internals')))`,
      ])
    ).stdout;
  expect(await names(packed(`entry/${unbuilt}`))).toBe(await names(entry));
});

describe.each(['x64', 'arm64'])('the prebuilt addon for %s', (arch) => {
  const readelf = async (flag) =>
    (await run(project, ['readelf', '--wide', flag, packed(`dist/prebuilds/linux-${arch}.node`)])).stdout;

  test.skipIf(!hasToolchain(arch))('needs only glibc 2.28', async () => {
    const versions = [...(await readelf('--version-info')).matchAll(/Name: (\S+)/g)].map((match) => match[1]);
    expect(versions.length).toBeGreaterThan(0);
    expect(versions.filter((name) => !(Number(/^GLIBC_2\.(\d+)/.exec(name)?.[1]) <= 28))).toEqual([]);
    const dynamic = await readelf('--dynamic');
    const needed = [...dynamic.matchAll(/Shared library: \[(.*)\]/g)].map((match) => match[1]);
    expect(needed.filter((name) => !/^(lib(c|m|dl|rt|pthread)\.so|ld-linux)/.test(name))).toEqual([]);
    expect(dynamic).not.toMatch(/RPATH|RUNPATH/);
  });

  test.skipIf(!hasToolchain(arch))('exports only its entry points', async () => {
    const defined = (await readelf('--dyn-syms'))
      .split('\n')
      .filter((line) => /GLOBAL|WEAK|UNIQUE/.test(line) && !line.includes(' UND '));
    const names = defined.map((line) => line.trim().split(/\s+/).at(-1));
    expect(names.sort()).toEqual([
      'napi_register_module_v1',
      'node_api_module_get_api_version_v1',
      'pinring_with_loader_lock',
    ]);
  });
});

const armBun = join(root, '.tools/bun-arm64/bin/bun');
const [qemu] = onPath('qemu-aarch64');

// The emulator's system is the toolchain's sysroot, so this also runs the addon on glibc 2.28.
test.skipIf(!qemu || !existsSync(armBun) || !hasToolchain('arm64'))('a pipeline runs on arm64, emulated', async () => {
  const toolchain = join(root, '.tools/linux-arm64');
  const emulated = [qemu, '-L', join(toolchain, 'aarch64-conda-linux-gnu/sysroot'), armBun];
  const env = { PINRING_DEVICE: 'cpu', PINRING_CXX: join(toolchain, 'bin/aarch64-conda-linux-gnu-g++') };
  expect((await run(project, [...emulated, 'app.mjs'], env)).stdout).toBe(APP_OUTPUT);
});

test.each([
  ['node', 'nodenext', 'use.mts'],
  ['node', 'node16', 'use.cts'],
  ['bun-types', 'preserve', 'use.ts'],
])('the types pass with %s, module %s, in %s', (...settings) => expectTypes(project, ...settings));
