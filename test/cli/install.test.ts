// `pinring install`, with the real pip and an index of tiny wheels that have the real ones' names.
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { cudaFor, GROUPS, wheelsFor } from '../../lib/cli/install/wheels.ts';
import { runScript, scratchFolder } from '../support/index.ts';

const scratch = scratchFolder();
afterAll(scratch.remove);

const hasPip = spawnSync('python3', ['-m', 'pip', '--version']).status === 0;
const index = join(scratch.path, 'index');
const newFolder = () => mkdtempSync(join(scratch.path, 'folder-'));

// Each wheel holds one file, named after it. Like the real ones, it asks for a new Python and for other packages.
const WRITE_WHEELS = `
import sys, zipfile
for name, version in (pin.replace('-', '_').split('==') for pin in sys.argv[1:]):
    with zipfile.ZipFile(f'{name}-{version}-py3-none-any.whl', 'w') as wheel:
        info = f'{name}-{version}.dist-info/'
        wheel.writestr(f'{name.split("_")[0]}/lib/{name}.so', '')
        wheel.writestr(info + 'METADATA', f'Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\nRequires-Python: >=3.12\\nRequires-Dist: absent\\n')
        wheel.writestr(info + 'WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\n')
        wheel.writestr(info + 'RECORD', '')`;

function install(folder, args, { env, onSpawn } = {}) {
  const own = { PINRING_INSTALL_DIR: folder, CUDA_VISIBLE_DEVICES: '-1', PIP_NO_INDEX: '1', PIP_FIND_LINKS: index };
  return runScript('entry/command.js', ['install', ...args], { env: { ...own, ...env }, onSpawn });
}
const everything = (folder) => readdirSync(folder, { recursive: true }).sort();
const libraries = (folder) => everything(folder).flatMap((path) => /(\w+)\.so$/.exec(path)?.[1] ?? []);

test.each([
  [13000, [90], 13],
  [13010, [75, 120], 13],
  [12080, [89], 12],
  [13000, [61], 12],
  [13000, [89, 70], 12],
  [13000, [100], process.arch === 'x64' ? 12 : 13],
  [0, [], null],
])('driver %i with GPUs %j gets CUDA %s', (driver, architectures, cuda) => {
  expect(cudaFor(driver, architectures)).toBe(cuda);
});

describe.skipIf(!hasPip || process.arch !== 'x64')('pinring install (needs pip)', () => {
  beforeAll(() => {
    mkdirSync(index);
    const wheels = [12, 13, null].flatMap((cuda) => wheelsFor(cuda, GROUPS));
    execFileSync('python3', ['-c', WRITE_WHEELS, ...wheels], { cwd: index });
  });

  test('adds a group, does nothing the second time, and never mixes two versions of CUDA', async () => {
    const folder = join(newFolder(), 'not yet made');
    const first = await install(folder, ['images', '--cuda', '13'], { env: { PIP_REQUIRE_VIRTUALENV: '1' } });
    expect([first.status, first.stdout], first.stderr).toEqual([0, expect.stringMatching(/licences apply.*NVIDIA/)]);
    expect(libraries(folder)).toEqual(['nvidia_cuda_nvrtc', 'nvidia_nvjpeg']);

    // With no GPU here, it keeps to the CUDA that is installed.
    expect((await install(folder, ['models'])).stdout).not.toContain('nvrtc');
    expect(libraries(folder)).toEqual(
      expect.arrayContaining(['nvidia_nvjpeg', 'nvidia_cudnn_cu13', 'onnxruntime_gpu']),
    );

    const again = await install(folder, ['models', 'images', '--cuda=13'], { env: { PATH: '' } });
    expect([again.status, again.stdout]).toEqual([0, expect.stringMatching(/^Nothing to do/)]);

    await install(folder, ['images', '--cuda', '12']);
    expect(libraries(folder).filter((name) => !name.endsWith('_cu12'))).toEqual(['onnxruntime_gpu']);
    expect(
      readdirSync(folder)
        .sort()
        .filter((name) => !name.includes('_cu12-')),
    ).toEqual(['nvidia', 'onnxruntime', 'onnxruntime_gpu-1.26.0.dist-info', 'pinring.json']);
  }, 60_000);

  test('with no GPU, gets ONNX Runtime for the CPU device', async () => {
    const folder = newFolder();
    expect((await install(folder, [])).stdout).toMatch(/for the CPU device.*add --cuda/s);
    expect(libraries(folder)).toEqual(['onnxruntime']);
  }, 60_000);

  test('changes nothing if the download fails, or is interrupted', async () => {
    const folder = newFolder();
    await install(folder, ['images', '--cuda', '13']);
    const before = everything(folder);
    const failed = await install(folder, ['--cuda', '12'], { env: { PIP_FIND_LINKS: newFolder() } });
    expect([failed.status, failed.stderr]).toEqual([1, expect.stringContaining('Nothing was changed')]);
    expect(everything(folder)).toEqual(before);

    // This index never answers.
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const stopped = await install(folder, ['--cuda', '12'], {
      env: { PIP_FIND_LINKS: `http://127.0.0.1:${server.address().port}/`, no_proxy: '127.0.0.1' },
      onSpawn: (child) => server.once('request', () => child.kill('SIGINT')),
    });
    server.close();
    expect([stopped.status, everything(folder)]).toEqual([130, before]);
  }, 60_000);
});

test('with neither uv nor pip, it says what to install', async () => {
  const { status, stderr } = await install(newFolder(), [], { env: { PATH: newFolder() } });
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^.*uv.*apt install python3-pip.*\n$/)]);
});

test("it leaves somebody else's site-packages alone", async () => {
  const folder = newFolder();
  mkdirSync(join(folder, 'nvidia'));
  const { status, stderr } = await install(folder, ['--cuda', '13']);
  expect([status, stderr, everything(folder)]).toEqual([1, expect.stringContaining('another folder'), ['nvidia']]);
});

test.each(['model', '--cuda=11', '--gpu'])('it refuses %s in one line', async (word) => {
  const { status, stderr } = await install(newFolder(), [word]);
  expect([status, stderr]).toEqual([2, expect.stringMatching(new RegExp(`^.*${word.split('=')[0]}.*\n$`))]);
});
