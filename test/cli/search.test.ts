// Which copy of ONNX Runtime pinring takes, and what it opens with it. The copies are stand-ins, with releases past 1.90.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { root, runScript, scratchFolder } from '../support/index.ts';
import { optional } from '../support/optional.ts';

const scratch = scratchFolder();
afterAll(scratch.remove);

const hasNpmCopy = Boolean(optional('onnxruntime-node'));
const place = (...parts) => join(scratch.path, ...parts);

function compile(path, source, ...flags) {
  mkdirSync(dirname(path), { recursive: true });
  execFileSync('g++', ['-shared', '-fPIC', '-o', path, ...flags, '-xc++', source, '-ldl']);
  return path;
}
const emptyLibrary = (path, source = '/dev/null') => compile(path, source, `-Wl,-soname,${path.split('/').at(-1)}`);
const cudart = emptyLibrary(place('libcudart.so.98'));

/** A site-packages with this release in it. `entry` is what its CUDA provider exports, if it has one. */
function site(release, entry, ...providerFlags) {
  const part = (name, ...flags) =>
    compile(
      place(release, 'onnxruntime/capi', name),
      join(root, 'test/cli/onnxruntime.cc'),
      `-DRELEASE="${release}"`,
      ...flags,
    );
  const versions = place(`${release}.map`);
  writeFileSync(versions, `VERS_${release} { global: OrtGetApiBase; local: *; };`);
  part(`libonnxruntime.so.${release}`, '-DLIBRARY', `-Wl,-soname,libonnxruntime.so.1,--version-script=${versions}`);
  if (entry) {
    part('libonnxruntime_providers_shared.so', '-DBRIDGE');
    part('libonnxruntime_providers_cuda.so', `-DPROVIDER=${entry}`, '-Wl,--no-as-needed', ...providerFlags);
  }
  return place(release);
}

const good = site('1.91.0', 'GetProvider', cudart);
const cpuOnly = site('1.92.0');
const plugIn = site('1.93.0', 'CreateEpFactories');
const needy = site('1.94.0', 'GetProvider', emptyLibrary(place('libcublasLt.so.99')));
const cutShort = site('1.95.0');
const cutFile = join(cutShort, 'onnxruntime/capi/libonnxruntime.so.1.95.0');
truncateSync(cutFile, statSync(cutFile).size >> 1);

const wheel = (name) => join(good, 'nvidia/cu98/lib', name);
const byBareName = ['libcudnn.so.9', 'libcudnn_graph.so.9', 'libcufft.so.97', 'libnvrtc-builtins.so.98.0'].map(wheel);
for (const path of byBareName) emptyLibrary(path);
byBareName.push(emptyLibrary(wheel('libnvrtc.so.98'), join(root, 'test/native/nvrtc.cc')));
cpSync(cudart, wheel('libcudart.so.98'));

async function outcomes(steps, sites, env = {}) {
  const { status, stdout, stderr } = await runScript('test/cli/search.child.ts', steps, {
    env: {
      PINRING_DEVICE: 'cpu',
      PINRING_ONNXRUNTIME: '',
      PINRING_INSTALL_DIR: place('none'),
      PYTHONPATH: sites.join(':'),
      ...env,
    },
  });
  expect(status, stderr).toBe(0);
  return stdout.trim().split('\n').map(JSON.parse);
}

describe('the search for ONNX Runtime', () => {
  test('takes the newest whole copy, unless `pinring install` has brought one', async () => {
    expect(await outcomes(['cpu'], [good, cutShort, cpuOnly])).toEqual(['1.92.0']);
    expect(await outcomes(['cpu'], [cpuOnly], { PINRING_INSTALL_DIR: good })).toEqual(['1.91.0']);
  });

  test.skipIf(!hasNpmCopy)('runs a model when the copy of `pinring install` is damaged', async () => {
    expect(await outcomes(['model'], [], { PINRING_INSTALL_DIR: cutShort })).toEqual([6]);
  });

  test('passes over copies that cannot use a GPU, and opens what the provider asks for by bare name', async () => {
    const [version, libraries] = await outcomes(['gpu', 'libraries'], [cutShort, plugIn, cpuOnly, good]);
    expect(version).toBe('1.91.0');
    expect(libraries).toEqual(expect.arrayContaining(byBareName));
  });

  test.each([
    ['none', /libonnxruntime\.so.* was not found/],
    [join(root, 'README.md'), /README\.md is not a whole library/],
    [join(cpuOnly, 'onnxruntime'), /1\.92\.0 has no CUDA provider/],
    [join(plugIn, 'onnxruntime'), /is a plug-in provider/],
    [join(needy, 'onnxruntime'), /needs libcublasLt\.so\.99, which was not found/],
  ])('gives the cause and the command: %#', async (choice, cause) => {
    const [message] = await outcomes(['gpu'], [], { PINRING_ONNXRUNTIME: choice });
    expect(message).toMatch(cause);
    expect(message).toMatch(/^DEVICE_UNAVAILABLE: .*Run `npx pinring install`/);
  });

  test('refuses a PINRING_ONNXRUNTIME that holds no copy', async () => {
    const [message] = await outcomes(['cpu'], [good], { PINRING_ONNXRUNTIME: root });
    expect(message).toMatch(/^DEVICE_UNAVAILABLE: PINRING_ONNXRUNTIME is .* neither a file nor a folder/);
  });
});

// test/package/neighbours.test.ts does this with two real releases.
test.skipIf(!hasNpmCopy)('another release of onnxruntime-node can be imported afterwards', async () => {
  expect(await outcomes(['cpu', 'import'], [cpuOnly])).toEqual(['1.92.0', 'cpu']);
});

test.skipIf(!hasNpmCopy)('doctor runs a model, if it has ONNX Runtime', async () => {
  const trial = async (env) => {
    const { status, stdout } = await runScript('entry/command.js', ['doctor', '--json'], { env });
    return [status, JSON.parse(stdout).trials[0].modelRuns];
  };
  expect(await trial({})).toEqual([0, true]);
  expect(await trial({ PINRING_ONNXRUNTIME: 'none' })).toEqual([0, null]);
});
