import { existsSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  APP_OUTPUT,
  addModel,
  attempt,
  codeBlocks,
  emptyFolder,
  expectEntries,
  install,
  node,
  node20,
  node24,
  quickBuild,
  root,
  run,
  runtimes,
  writeFiles,
} from './support.ts';

const PINRING = 'node_modules/.bin/pinring';
/** Prints the message of the error that the addon's first use gives, after `pretence` has run. */
const firstUse = (pretence) => [
  node,
  '-e',
  `${pretence}; try { require('pinring').devices() } catch (error) { console.log(error.code, error.message) }`,
];

describe.each(['npm', 'bun'])('installed by %s', (manager) => {
  let project;
  beforeAll(async () => {
    project = await install(manager);
    addModel(project);
  });

  describe.each(runtimes)('under %s', (_name, runtime) => {
    test.skipIf(!runtime)("the README's example runs", async () => {
      const [job, app] = codeBlocks('README.md').filter(({ name }) => name);
      writeFiles(project, { [job.name]: job.code, [app.name]: app.code, 'lines.txt': 'a line\n'.repeat(731) });
      expect((await run(project, [runtime, app.name, 'lines.txt'])).stdout).toMatch(/\b731\b/);
      const piped = await attempt(project, ['/bin/sh', '-c', `echo a line | "${runtime}" ${app.name} /dev/stdin`]);
      expect([piped.stdout, piped.stderr]).toEqual(['', expect.stringContaining('not a pipe')]);
    });

    test.skipIf(!runtime).each(['app.mjs', 'app.cjs'])('%s gives the right results', async (file) => {
      expect((await run(project, [runtime, file])).stdout).toBe(APP_OUTPUT);
    });

    test.skipIf(!runtime)('the other entries and the server work', () => expectEntries(project, runtime));
  });
});

describe('one installation', () => {
  let project;
  beforeAll(async () => {
    project = await install();
  });

  describe.each(runtimes)('under %s', (name, runtime) => {
    test.skipIf(!runtime)('doctor reports the runtime, the prebuilt addon and a trial', async () => {
      const report = JSON.parse((await run(project, [runtime, PINRING, 'doctor', '--json'])).stdout);
      expect(`${report.runtime.name} ${report.runtime.version}`).toContain(name);
      expect(report.addon).toBe(join(project, `node_modules/pinring/dist/prebuilds/linux-${process.arch}.node`));
      expect(report.trials[0].kernelRuns).toBe(true);
      expect(report.trials[0].pinnedGBps.toDevice).toBeGreaterThan(0);
    });

    test.skipIf(!runtime)('demo passes its gates', async () => {
      const flags = ['--chunks', '4', '--rounds', '1', '--fill-ms', '1', '--chunk-size', '64K'];
      expect((await run(project, [runtime, PINRING, 'demo', ...flags])).stdout).toMatch(/gate 2/i);
    });
  });

  test.skipIf(!node20)('Node 20 is told what to do with a job in TypeScript', async () => {
    writeFiles(project, { 'typed.job.ts': 'export const layout: unknown = {};' });
    const script =
      "require('pinring').pipeline('typed.job.ts').catch((error) => console.log(error.code, error.message))";
    expect((await run(project, [node20, '-e', script])).stdout).toMatch(/^JOB_LOAD_FAILED .*compile the job first/);
  });

  test('an import loads no addon, and none of the modules of Node that are slow to load', async () => {
    const script = `await import('pinring');
      console.log(process.moduleLoadList.join('\\n'), process.report.getReport().sharedObjects.join('\\n'));`;
    const { stdout } = await run(project, [node, '--input-type=module', '-e', script]);
    expect(stdout).toMatch(/^NativeModule worker_threads$.*libc\.so/ms);
    expect(stdout.match(/^NativeModule (child_process|crypto|zlib)$|\.node$/gm)).toBeNull();
  });

  test('the command has help and a version, and refuses what it does not know', async () => {
    expect((await run(project, [PINRING, '--version'])).stdout).toMatch(/^\d+\.\d+\.\d+\n$/);
    expect((await run(project, [PINRING, '--help'])).stdout).toContain('doctor');
    for (const words of [['mend'], ['doctor', '--mend']]) {
      const { status, stderr } = await attempt(project, [PINRING, ...words]);
      expect([status, stderr]).toEqual([2, expect.stringMatching(/^.*mend.*\n$/)]);
    }
  });

  test('doctor fails with the remedies when no kernel can be compiled', async () => {
    const { status, stdout } = await attempt(project, [PINRING, 'doctor'], {
      PINRING_NVRTC: 'none',
      PINRING_CXX: 'absent',
    });
    expect(status).toBe(1);
    expect(stdout).toContain('npx pinring install');
    expect(stdout).toContain('apt install g++');
  });

  const cuda = join(root, '.tools/cuda');

  test.skipIf(!existsSync(cuda))("doctor finds conda's NVRTC and its headers", async () => {
    const env = { CONDA_PREFIX: cuda, CUDA_HOME: '', CUDA_PATH: '', PINRING_NVRTC: '' };
    const { nvrtc } = JSON.parse((await run(project, [PINRING, 'doctor', '--json'], env)).stdout);
    expect(nvrtc).toEqual({
      version: '13.0',
      path: expect.stringContaining(cuda),
      headers: expect.stringContaining(realpathSync(cuda)),
    });
  });

  test.skipIf(!existsSync(cuda))('half precision compiles for a GPU with no C++ compiler on PATH', async () => {
    const source = '#include <cuda_fp16.h>\n__global__ void twice(__half* x) { *x = __hadd(*x, *x); }';
    const script = `const { compile, prepare } = require('pinring').internals;
      compile(prepare(process.argv[1], 'twice'), { kind: 'cuda', architecture: 90 })
        .then(({ image }) => console.log(Buffer.from(image).toString('latin1', 1, 4)));`;
    const env = { PATH: emptyFolder(), PINRING_NVRTC: cuda };
    expect((await run(project, [node, '-e', script, source], env)).stdout).toBe('ELF\n');
  });

  test.each(['win32', 'darwin'])('%s gets a sentence', async (platform) => {
    const { stdout } = await run(
      project,
      firstUse(`Object.defineProperty(process, 'platform', { value: '${platform}' })`),
    );
    expect(stdout).toMatch(new RegExp(`^DEVICE_UNAVAILABLE pinring needs Linux with glibc, not ${platform}.*\n$`));
  });

  test.skipIf(!node24)("a user's vitest test mocks a dependency of their job", async () => {
    symlinkSync(join(root, 'node_modules/vitest'), join(project, 'node_modules/vitest'));
    const { stdout } = await run(project, [node24, 'node_modules/vitest/vitest.mjs', 'run']);
    expect(stdout).toMatch(/Tests +1 passed/);
  });
});

test('with no prebuilt addon, it names the command that builds one, which needs no package', async () => {
  const project = await install();
  const dist = join(project, 'node_modules/pinring/dist');
  rmSync(join(dist, 'prebuilds'), { recursive: true });
  // The embedded copy stands in for them.
  expect((await run(project, [node, 'app.mjs'])).stdout).toBe(APP_OUTPUT);
  writeFiles(dist, { 'addons.cjs': 'module.exports = {};' });
  expect((await run(project, firstUse(''))).stdout).toMatch(/^DEVICE_UNAVAILABLE .*npx pinring build\n$/);

  const withoutTools = await attempt(project, [node, PINRING, 'build'], { PATH: emptyFolder(), CXX: '' });
  expect([withoutTools.status, withoutTools.stderr]).toEqual([
    1,
    expect.stringMatching(/^.*apt install make g\+\+\n$/),
  ]);

  await run(project, [PINRING, 'build'], { ...quickBuild, npm_config_offline: 'true' });
  expect((await run(project, [node, 'app.mjs'])).stdout).toBe(APP_OUTPUT);
});
