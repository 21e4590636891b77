import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { array, devices, internals, kernel, task } from 'pinring';
import { afterAll, afterEach, beforeEach, describe, expect, test } from 'vitest';

const { prepare, compile, findNvrtc, findCublas, findCudaHeaders } = internals;
const nvrtc = findNvrtc();
const hasHalf = nvrtc !== undefined && findCudaHeaders(nvrtc).length > 0;
const hasGpu = devices().some((device) => device.id === 'cuda:0');
const gpu = (architecture = 90) => ({ kind: 'cuda', architecture });
// No NVRTC knows this architecture, so compiling for it gives PTX.
const future = gpu(990);
const empty = '__global__ void k() {}';

const root = mkdtempSync(join(tmpdir(), 'pinring-compiler-'));
const saved = { ...process.env };
beforeEach(() => {
  process.env.PINRING_CACHE_DIR = join(root, 'cache');
});
afterEach(() => {
  for (const name of Object.keys(process.env)) if (!(name in saved)) delete process.env[name];
  Object.assign(process.env, saved);
});
afterAll(() => rmSync(root, { recursive: true, force: true }));

function write(name, content = '') {
  const path = join(root, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

const failure = (promise) =>
  promise.then(
    () => Promise.reject(new Error('It did not fail.')),
    (error) => error,
  );

const spell = ({ parameters }) =>
  parameters.map((p) => `${p.constant ? 'const ' : ''}${p.kind}${p.bytes}${p.pointer ? '*' : ''}`).join(', ');

describe('arguments', () => {
  test.each([
    [[7, 'k'], /source must be/],
    [['a\0b', 'k'], /NUL/],
    [[new URL('file:///k.txt'), 'k'], /\.cu, \.cuh, \.ptx or \.cubin/],
    [[new URL('data:,k.cu'), 'k'], /file: URL/],
    [[empty, 7], /name must be a string/],
    ...['', '1k', 'k()', 'k);int x=(0', 'k<1>,j<2>', 'k<1>>', 'k<\n1>', '$(k)', 'k<1/**/>', 'k@'].map((name) => [
      [empty, name],
      /name must look like/,
    ]),
    [[empty, 'k', { define: {} }], /no option 'define'/],
    [[empty, 'k', { defines: { 'A B': 1 } }], /identifier/],
    [[empty, 'k', { defines: new Map() }], /plain object/],
    ...['1\n#error', '1\\', '1 /*', Number.NaN, null].map((A) => [[empty, 'k', { defines: { A } }], /defines\.A/]),
    [[empty, 'k', { headers: { '../a.h': '' } }], /header's name/],
    [[empty, 'k', { includePaths: 'here' }], /includePaths must be an array/],
    [[empty, 'k', { fmad: 0 }], /fmad/],
    [[empty, 'k', { nvrtcOptions: ['-I/x'] }], /Use includePaths/],
    [[empty, 'k', { parameters: [] }], /PTX and cubin/],
    [['k.ptx', 'k', { defines: {} }], /already compiled/],
    [['k.ptx', 'k', { parameters: ['int', 'flaot*'] }], /parameters\[1\]/],
  ])('refusal %#', (args, message) => {
    expect(() => prepare(...args)).toThrow(TypeError);
    expect(() => prepare(...args)).toThrow(message);
  });

  test.each(['k', '::a::b', 'a::k<unsigned int, -4>', 'k<pair<const float*, 2>>'])('%s is a name', (name) => {
    expect(prepare(empty, name).name).toBe(name);
  });
});

for (const target of [{ kind: 'cpu' }, gpu()]) {
  const build = (...args) => compile(prepare(...args), target);

  describe.skipIf(target.kind === 'cuda' && !nvrtc)(`source for ${target.kind}`, () => {
    test('the compiler tells the parameters', async () => {
      const compiled = await build(
        `enum Mode : short { first }; struct Three { double x[3]; }; struct Unknown; using real = float;
        extern "C" __global__ void k(const real* __restrict__ a, int64_t b, Mode c, Three d, Unknown* e, void* f,
            const volatile char* g, bool h, float4 i, float** j, uint8_t* k, const double l) {}`,
        'k',
      );
      expect(spell(compiled)).toBe(
        'const float4*, int8, int2, other24, other1*, void1*, const char1*, bool1, other16, other8*, uint1*, float8',
      );
      expect(compiled.parameters.map(({ alignment }) => alignment)).toEqual([4, 8, 2, 8, 1, 1, 1, 1, 16, 8, 1, 8]);
    });

    test('a template in a namespace, with defines as its arguments', async () => {
      const source =
        'namespace a { template <class U, int M> __global__ void k(const U* x) { static_assert(M == 3); } }';
      expect(spell(await build(source, 'a::k<T, N>', { defines: { T: 'double', N: 3 } }))).toBe('const float8*');
    });

    const body = `__global__ void k(float* out, uint16_t n) {
      constexpr float top = INFINITY;
      static_assert(top > FLT_MAX && INT_MAX == 0x7fffffff && UINT64_MAX == ~0ull && 1 + FLT_EPSILON > 1);
      out[0] = isnan(NAN) ? sqrtf(n) * M_PI : fmaxf(-top, DBL_MIN);
      assert(n);
      if (n == 2) __trap();
      printf("%d", n);
    }`;
    test('C names need no include', async () => {
      expect(spell(await build(body, 'k'))).toBe('float4*, uint2');
    });

    test('C headers may be included', async () => {
      const headers = 'stdint.h cstdint math.h cmath float.h limits.h stdio.h assert.h cuda_runtime.h'.split(' ');
      const use = '__device__ float root(std::uint8_t x) { return std::sqrt(1.0f * x); }';
      const source = `${headers.map((name) => `#include <${name}>\n`).join('')}${body}${use}`;
      expect(spell(await build(source, 'k'))).toBe('float4*, uint2');
    });

    test("the log has the user's line numbers", async () => {
      const error = await failure(build('\n\n__global__ void k() { missing(); }', 'k', { defines: { A: 1 } }));
      expect(error.code).toBe('COMPILE_FAILED');
      expect(error.message).toMatch(/kernel\.cu[(:]3[):].*missing/);
    });

    test.each([
      [empty, 'other', /no kernel named other\. Check the spelling/],
      [empty, 'a::k', /no kernel named a::k\. Check the spelling/],
      ['template <class T> __global__ void k(T) {}', 'k', /a template with its arguments/],
      ['__global__ void k(int* a, int& b) {}', 'k', /Parameter 2 of k is a reference/],
      ['#include "absent.h"', 'k', /absent\.h/],
    ])('%s as %s fails', async (source, name, message) => {
      const error = await failure(build(source, name));
      expect(error.code).toBe('COMPILE_FAILED');
      expect(error.message).toMatch(message);
    });

    test('a .cu file finds headers beside it, in includePaths and in memory', async () => {
      write('src/near.h', 'using A = short;');
      write('far/far.h', 'using B = float;');
      const includes = '#include "near.h"\n#include <far.h>\n#include "lib/outer.h"\n';
      const path = write('src/k.cu', `${includes}__global__ void k(A, B, C) {}`);
      const headers = { 'lib/outer.h': '#include "inner.h"', 'lib/inner.h': 'using C = bool;' };
      for (const source of [path, pathToFileURL(path)]) {
        expect(spell(await build(source, 'k', { includePaths: [join(root, 'far')], headers }))).toBe(
          'int2, float4, bool1',
        );
      }
      expect((await failure(build(join(root, 'absent.cu'), 'k'))).message).toMatch(/absent\.cu: there is no such file/);
    });
  });
}

describe.skipIf(!nvrtc)('NVRTC', () => {
  const ptxOf = async (...args) => Buffer.from((await compile(prepare(...args), future)).image).toString();

  test('a known GPU gets a cubin, and a newer one PTX', async () => {
    expect([...(await compile(prepare(empty, 'k'), gpu())).image.subarray(1, 4)]).toEqual([...Buffer.from('ELF')]);
    expect(await ptxOf(empty, 'k')).toMatch(/\.target sm_\d+/);
  });

  test('a GPU that is too old is named, with the version and the path', async () => {
    const error = await failure(compile(prepare(empty, 'k'), gpu(30)));
    expect(error.code).toBe('DEVICE_UNAVAILABLE');
    expect(error.message).toMatch(/sm_30.*NVRTC 1\d\.\d/);
    expect(error.message).toContain(nvrtc);
  });

  test('a broken copy gives way to the next', async () => {
    delete process.env.PINRING_NVRTC;
    const broken = write('broken/lib64/libnvrtc.so.12', 'not a library');
    process.env.CUDA_HOME = join(root, 'broken');
    process.env.PINRING_INSTALL_DIR = join(root, 'empty');
    process.env.LD_LIBRARY_PATH = dirname(nvrtc);
    expect(findNvrtc()).toBe(broken);
    expect((await compile(prepare(empty, 'k'), gpu())).entry).toBe('_Z1kv');
  });

  test('options reach the compiler', async () => {
    const source = '__global__ void k(float* x) { x[0] = x[1] * x[2] + x[3]; }';
    expect(await ptxOf(source, 'k')).toContain('fma.rn');
    expect(await ptxOf(source, 'k', { fmad: false })).not.toContain('fma.rn');
    expect(await ptxOf(source, 'k', { nvrtcOptions: ['--use_fast_math'] })).toContain('.ftz');
    expect((await failure(ptxOf(source, 'k', { nvrtcOptions: ['--nonsense'] }))).message).toContain('--nonsense');
  });

  const half = '#include <cuda_fp16.h>\n__global__ void k(half* x) { *x = __hadd(*x, *x); }';
  test.skipIf(!hasHalf)('half precision compiles', async () => {
    expect(spell(await compile(prepare(half, 'k'), gpu()))).toBe('half2*');
  });

  test.skipIf(hasHalf)('without the toolkit, half precision names the header and the remedy', async () => {
    expect((await failure(compile(prepare(half, 'k'), gpu()))).message).toMatch(/cuda_fp16\.h.*npx pinring install/);
  });
});

const library = `
  namespace a { template <class T, int N> __global__ void scale(const T* in, T* out, const T* unused, uint64_t n) {
    if (threadIdx.x < n) out[threadIdx.x] = in[threadIdx.x] * N;
  } }
  extern "C" __global__ void plain(int* out, short value) { *out = value; }
  __global__ void vectors(float4 a, const float4* b, char3 c, void* d) {}
  __global__ void twice(int) {}
  __global__ void twice(float) {}`;

async function writeLibrary(extension, target) {
  const { image } = await compile(prepare(library, 'a::scale<float, 3>'), target);
  return write(`library.${extension}`, extension === 'ptx' ? image.subarray(0, -1) : image);
}

for (const [extension, target] of Object.entries({ cubin: gpu(), ptx: future })) {
  describe.skipIf(!nvrtc)(`a ${extension} file`, () => {
    let path = '';
    const load = (name, options, on = target) => compile(prepare(path, name, options), on);
    beforeEach(async () => {
      path = await writeLibrary(extension, target);
    });

    test.each(['a::scale<float,3>', 'vectors'])('%s has the types of its source, with no NVRTC', async (name) => {
      const { entry, parameters } = await compile(prepare(library, name), target);
      process.env.PINRING_NVRTC = 'none';
      const loaded = await load(name);
      expect([loaded.entry, loaded.parameters]).toEqual([entry, parameters]);
    });

    test('extern "C" needs parameters, of the right sizes', async () => {
      expect((await failure(load('plain'))).message).toMatch(/8, 2 bytes.*parameters:/);
      expect((await failure(load('plain', { parameters: ['int*', 'int'] }))).message).toMatch(/8, 2 bytes.*8, 4 bytes/);
      expect(spell(await load('plain', { parameters: ['const int *', 'int16_t'] }))).toBe('const int4*, int2');
    });

    test('a wrong name lists the right ones', async () => {
      expect((await failure(load('scale'))).message).toMatch(/no kernel named scale.*a::scale<float, 3>/);
      expect((await failure(load('twice'))).message).toMatch(/overloaded.*_Z5twicef/);
      expect(spell(await load('_Z5twicef'))).toBe('float4');
    });

    test('the wrong device is refused', async () => {
      expect((await failure(load('vectors', {}, gpu(75)))).message).toMatch(/this GPU is sm_75/);
      expect((await failure(load('vectors', {}, { kind: 'cpu' }))).code).toBe('UNSUPPORTED');
    });

    test('a file that is cut short, or is something else, is refused', async () => {
      const whole = readFileSync(path);
      const last = extension === 'ptx' ? whole.lastIndexOf('}') : whole.length - 1;
      const cuts = extension === 'ptx' ? [0, 5, last] : [0, 5, 63, 64, 1000, whole.length >> 1, last];
      for (const content of [...cuts.map((bytes) => whole.subarray(0, bytes)), Buffer.alloc(4096, 0xff)]) {
        writeFileSync(path, content);
        const error = await failure(load('vectors'));
        expect(error.code).toBe('COMPILE_FAILED');
        expect(error.message).toMatch(/that can be loaded/);
      }
    });
  });
}

describe('finding libraries', () => {
  test.each([
    ['CUDA_HOME', '', 'lib64'],
    ['CUDA_PATH', '', 'lib'],
    ['CONDA_PREFIX', '', 'lib'],
    ['LD_LIBRARY_PATH', 'x', 'x'],
    ['VIRTUAL_ENV', '', 'lib/python3.12/site-packages/nvidia/cu13/lib'],
    ['HOME', '', '.local/lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib'],
    ['PATH', 'bin', 'lib/python3.11/dist-packages/nvidia/cu13/lib'],
  ])('through %s', (variable, value, folder) => {
    delete process.env.PINRING_NVRTC;
    write(`${variable}/bin/python3`);
    const path = write(`${variable}/${folder}/libnvrtc.so.12`);
    expect(internals.findNvrtcCopies()).not.toContain(path);
    process.env[variable] = join(root, variable, value);
    expect(internals.findNvrtcCopies()).toContain(path);
  });

  test.each([
    ['PINRING_NVRTC', 'libnvrtc.so.13', findNvrtc],
    ['PINRING_CUBLAS', 'libcublas.so.12', findCublas],
  ])('%s decides alone', (variable, name, find) => {
    const path = write(`chosen/${name}`);
    for (const value of [path, dirname(path)]) {
      process.env[variable] = value;
      expect(find()).toBe(path);
    }
    process.env[variable] = 'none';
    expect(find()).toBeUndefined();
    process.env[variable] = join(root, 'absent');
    expect(find).toThrow(`${variable} is ${root}/absent`);
  });

  test('without NVRTC, the error has the remedy', async () => {
    process.env.PINRING_NVRTC = 'none';
    const error = await failure(compile(prepare(empty, 'k'), gpu()));
    expect(error.code).toBe('DEVICE_UNAVAILABLE');
    expect(error.message).toContain('npx pinring install');
  });
});

describe.skipIf(!hasGpu || !nvrtc)('on a GPU', () => {
  const onGpu = (body) => task(body, { device: 'cuda:0' });

  test.each(['cubin', 'ptx'])('a %s file runs with no NVRTC', async (extension) => {
    const tooNew = write('new.ptx', '.version 8.0\n.target sm_990\n');
    const refusal = await failure(onGpu(() => kernel(tooNew, 'k')));
    const architecture = Number(/this GPU is sm_(\d+)/.exec(refusal.message)[1]);
    // 76 is no architecture, so it gives PTX for sm_75. The version is lowered for drivers older than NVRTC.
    const path = await writeLibrary(extension, gpu(extension === 'ptx' ? 76 : architecture));
    if (extension === 'ptx') writeFileSync(path, readFileSync(path, 'utf8').replace(/\.version \S+/, '.version 8.0'));
    process.env.PINRING_NVRTC = 'none';
    await onGpu(async () => {
      const scale = await kernel(path, 'a::scale<float, 3>');
      const plain = await kernel(pathToFileURL(path), 'plain', { parameters: ['int*', 'short'] });
      const [input, output, word] = [array(Float32Array.of(1, 2, 3)), array(Float32Array, 3), array(Int32Array, 1)];
      scale({ threads: 3 }, input, output, input, 3);
      plain({ grid: 1, block: 1 }, word, -7);
      expect([...(await output.read()), ...(await word.read())]).toEqual([3, 6, 9, -7]);
    });
  });

  test.skipIf(!hasHalf)('half precision runs', () =>
    onGpu(async () => {
      const source = '#include <cuda_fp16.h>\n__global__ void k(half* x) { x[0] = __hadd(x[0], x[1]); }';
      // 1.5 + 2 = 3.5
      const bits = array(Uint16Array.of(0x3e00, 0x4000));
      (await kernel(source, 'k'))({ grid: 1, block: 1 }, bits);
      expect((await bits.read())[0]).toBe(0x4300);
    }),
  );
});
