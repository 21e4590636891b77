// Source as it is written for nvcc: what both compilers accept, and what they say of the rest.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { internals } from 'pinring';
import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { failureOf, scratchFolder } from '../support/index.ts';

const { compile, findCudaHeaders, findNvrtc, prepare, prepareProgram } = internals;
const nvrtc = findNvrtc();
const [cpu, gpu] = [{ kind: 'cpu' }, { kind: 'cuda', architecture: 90 }];
const empty = '\n__global__ void k() {}';

const folder = scratchFolder();
const saved = { ...process.env };
afterEach(() => {
  for (const name of Object.keys(process.env)) if (!(name in saved)) delete process.env[name];
  Object.assign(process.env, saved);
});
afterAll(folder.remove);

function write(name, content = '') {
  const path = join(folder.path, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

for (const target of [cpu, gpu]) {
  const build = (source, options) => compile(prepare(source, 'k', options), target);
  const sizes = async (...args) => (await build(...args)).parameters.map(({ bytes }) => bytes);

  describe.skipIf(target === gpu && !nvrtc)(`for ${target.kind}`, () => {
    test('mixed and integer arguments are taken', async () => {
      const doubles = [
        ...['pow(x, 2.2)', 'pow(2, n)', 'fmax(x, 0.0)', 'fmod(x, 2.0)', 'atan2(n, u)', 'fma(x, 2, 0.5)', 'sqrt(n)'],
        ...['log2(n)', 'fabs(n)', 'std::exp(u)', 'ldexp(1, n)', 'floor(s)', 'min(x, 1.0)'],
      ];
      const source = `#include <type_traits>
        #ifndef __PINRING_CPU__
        template <class T> __device__ T cbrt(T own) { return own; }
        static_assert(sizeof(cbrt(1)) == sizeof(int), "the source's own template wins");
        #endif
        __global__ void k(float x, int n, uint u, size_t s, ushort, ulong) {
          ${doubles.map((code) => `static_assert(std::is_same_v<decltype(${code}), double>, "${code}");`).join('\n')}
          static_assert(sizeof(sqrt(x)) + sizeof(std::pow(x, x)) + sizeof(min(s, uint64_t(1))) == 16);
          static_assert(sizeof(fmax(x, 0)) + sizeof(pow(2, x)) + sizeof(fma(x, 2, n)) + sizeof(ldexp(x, u)) == 16);
        }`;
      expect(await sizes(source)).toEqual([4, 4, 4, 8, 2, 8]);
    });

    test("the standard library's traits and limits", async () => {
      const source = `#include <limits>
        #include <utility>
        #include <algorithm>
        using namespace std;
        typedef unsigned long long ulong;
        static_assert(numeric_limits<int8_t>::min() == -128 && numeric_limits<uint64_t>::max() == ~0ull);
        static_assert(numeric_limits<float>::lowest() == -FLT_MAX && numeric_limits<double>::infinity() > DBL_MAX);
        static_assert(is_signed_v<float> && !is_signed_v<const unsigned> && is_integral<bool>::value);
        static_assert(is_same_v<decay_t<const int (&)[2]>, const int*> && is_pointer_v<int* const>);
        constexpr int swapped(int a, int b) { return swap(a, b), make_pair(a, b).first; }
        static_assert(swapped(1, 2) == 2 && clamp(9, 1, 5) == 5 && CUDART_VERSION >= 12000);
        __global__ void k(make_unsigned_t<short> a, common_type_t<char, float, int>) { a = min(a, 2); }`;
      expect(await sizes(source)).toEqual([2, 4]);
    });

    test("GCC's spellings, and the byte order", async () => {
      const source = `#include <utility>
        #if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
        #error
        #endif
        static_assert(std::make_index_sequence<3>::size() == 3);
        __global__ void k(float* x, __int128 wide) {
          register __typeof__(x[0]) sum = 0;
          for (int n : {1, 2}) sum += n;
          __builtin_memcpy(x, &sum, 4);
          __asm__ __volatile__("" ::: "memory");
        }`;
      expect(await sizes(source)).toEqual([4, 16]);
    });

    test("CUDA's version, alignment, placement new and tests of floats", async () => {
      const source = `static_assert(__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10 == CUDART_VERSION);
        struct __builtin_align__(8) Flags { char any; };
        __global__ void k(int* x, Flags) { new (x) int[2]{__finitef(1), __signbit(-1.0)}; }`;
      expect((await sizes(source))[1]).toBe(8);
    });

    test('a .cuh file is source, and a path of another kind is not taken for text', async () => {
      expect(await sizes(write('kernels.cuh', '#pragma once\n__global__ void k(short) {}'))).toEqual([2]);
      expect(() => prepare('./src/kernels.h', 'k')).toThrow(/must end in \.cu, .*kernels\.h does not/);
    });

    test('a shared header may declare host functions and variables', async () => {
      const shared = `#include <stdio.h>
        extern int verbose;
        extern "C" cudaError_t launch(float* x, cudaStream_t stream = 0, cudaEvent_t* done = nullptr);
        __host__ void dump(FILE* file);
        inline __host__ int blocksFor(int n) { return (n + 255) / 256; }`;
      expect(
        await sizes('#include "shared.h"\n__global__ void k(short) {}', { headers: { 'shared.h': shared } }),
      ).toEqual([2]);
    });

    test('files from a Windows editor, however they arrive', async () => {
      const windows = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
      const header = (name, type) =>
        windows(`#pragma once\n#define TYPE_${name} \\\n ${type}\nstruct ${name} { TYPE_${name} x; };\n`);
      write('windows/near.h', `${header('A', 'short')}#include "sub/deep.h"\r\n`);
      write(
        'windows/sub/deep.h',
        Buffer.concat([Buffer.from(header('B', 'int')), Buffer.from('// caf\xe9', 'latin1')]),
      );
      const source = windows(
        '#include "near.h"\n#include "sub/deep.h"\n#include "given.h"\n__global__ void k(A, B, C) {}',
      );
      const headers = { 'given.h': header('C', 'double') };
      expect(await sizes(write('windows/k.cu', source), { headers })).toEqual([2, 4, 8]);
      expect(await sizes(source, { headers, includePaths: [join(folder.path, 'windows')] })).toEqual([2, 4, 8]);
    });

    test('a neighbour may have the name of a standard header, or of a file elsewhere', async () => {
      write('twins/math.h', '#include "a/one.h"\n#include "b/two.h"');
      write('twins/a/one.h', '#include "common.h"');
      write('twins/b/two.h', '#include "common.h"\n#include "../a/common.h"');
      write('twins/a/common.h', '#pragma once\nstruct A { short x; };');
      write('twins/b/common.h', '#pragma once\nstruct B { float x; };');
      const path = write('twins/k.cu', '#include <math.h>\n#include "math.h"\n__global__ void k(A, B) {}');
      expect(await sizes(path)).toEqual([2, 4]);
    });

    test.each([
      ['#include <vector>', /<vector> is for host code.*Remove the host code, or build a cubin with nvcc/],
      ['#include <complex>', /<cuda\/std\/complex>/],
      ['int main() { float* p; cudaMalloc(&p, 4); }', /cudaMalloc is for host code/],
      ['__global__ void c() {}\nvoid run() { c << <1, 1>> >(); }', /<<<>>>.*Remove the host code/],
      ['__global__ void c() {}\n__global__ void k() { c<<<1, 1>>>(); }', /a kernel cannot launch another/],
      ['__global__ void k(cudaTextureObject_t t, float* x) { *x = tex2D<float>(t, 0, 0); }', /texture.*Pass an array/],
      ['texture<float, 2> old;', /texture.*Pass an array/],
      ['__device__ int far(); __global__ void k(int* x) { *x = far(); }', /only declared/],
      ['inline void check(int status) { if (status) throw status; }', /Remove the host code/],
      ['#include "absent.h"', /absent\.h was not found.*searched: .*\/refused/],
      ['#include "sub/Case.H"', /sub\/case\.h is there\. Match its letter case/],
      ['#include "wide.h"', /wide\.h is not UTF-8 text/],
    ])('%s is refused with its remedy', async (source, message) => {
      write('refused/sub/case.h');
      write('refused/wide.h', Buffer.from('\ufeffint x;', 'utf16le'));
      const includePaths = [join(folder.path, 'refused')];
      const error = await failureOf(build(source.includes('void k(') ? source : source + empty, { includePaths }));
      expect(error.code).toBe('COMPILE_FAILED');
      expect(error.message.split('\n')[0]).toMatch(message);
    });
  });
}

describe.skipIf(!nvrtc)('PINRING_CHECK', () => {
  // Only a GPU has a limit on constant memory.
  const tooLarge = '__constant__ int table[20000]; __global__ void k(int* x) { *x = table[*x]; }';
  const build = (source) => compile(prepareProgram(source, { kernels: ['k'] }), cpu);

  test('refuses on the CPU device what a GPU would refuse', async () => {
    process.env.PINRING_CHECK = '';
    await build(tooLarge);
    process.env.PINRING_CHECK = 'sm_80, sm_90';
    await build(empty);
    const error = await failureOf(build(tooLarge));
    expect(error.code).toBe('COMPILE_FAILED');
    expect(error.message).toMatch(/PINRING_CHECK.*sm_[89]0[\s\S]*constant/);
  });

  test('never passes without a compiler, or with a wrong value', async () => {
    process.env.PINRING_CHECK = 'hopper';
    expect((await failureOf(build(empty))).message).toMatch(/PINRING_CHECK must name.*hopper/);
    Object.assign(process.env, { PINRING_CHECK: 'sm_90', PINRING_NVRTC: 'none' });
    expect((await failureOf(build(empty))).message).toMatch(/PINRING_CHECK.*npx pinring install/);
  });
});

describe.skipIf(!nvrtc)('versions', () => {
  const major = Number(/\.so\.(\d+)/.exec(nvrtc ?? '')?.[1]);

  test.skipIf(major !== 13)('NVRTC 13 is refused under a CUDA 12 driver, and any 13 will do', async () => {
    process.env.PINRING_NVRTC = nvrtc;
    const error = await failureOf(compile(prepare(empty, 'k'), { ...gpu, driver: 12040 }));
    expect(error.code).toBe('DEVICE_UNAVAILABLE');
    expect(error.message).toMatch(/NVRTC 13.*CUDA up to 12\.4.*npx pinring install/);
    expect((await compile(prepare(empty, 'k'), { ...gpu, driver: 13000 })).entry).toBe('_Z1kv');
  });

  test('headers of another major version are passed over', () => {
    const library = write('alone/lib/libnvrtc.so.12');
    for (const [variable, version] of Object.entries({ CUDA_HOME: 13000, CUDA_PATH: 12040 })) {
      write(`${version}/include/cuda_fp16.h`);
      write(`${version}/include/cuda_runtime_api.h`, `#define CUDART_VERSION  ${version}\n`);
      process.env[variable] = join(folder.path, String(version));
    }
    expect(findCudaHeaders(library)).toEqual([join(folder.path, '12040/include')]);
  });

  test('a libcu++ that includes its own headers by standard names finds them', async () => {
    const inner = 'old/include/cuda/std/detail/libcxx/include';
    write('old/include/cuda_fp16.h');
    write(`${inner}/climits`, 'using Own = short;');
    write(`${inner}/limits`, '#include "climits"');
    write('old/include/cuda/std/limits', '#include "detail/libcxx/include/limits"');
    symlinkSync(join(folder.path, 'old/include'), join(folder.path, 'toolkit'));
    const source = '#include <climits>\n#include <cuda/std/limits>\n__global__ void k(Own) {}';
    const { parameters } = await compile(prepare(source, 'k', { includePaths: [join(folder.path, 'toolkit')] }), gpu);
    expect(parameters[0].bytes).toBe(2);
  });
});

describe.skipIf(!nvrtc).each([
  ['cubin', gpu],
  ['ptx', { kind: 'cuda', architecture: 990 }],
])('a program in a %s file', (extension, target) => {
  test('has its kernels and variables', async () => {
    const source = `namespace a { __constant__ int c[2]; } __device__ int n;
      extern "C" __global__ void get(int* x) { *x = a::c[n]; } __global__ void set(int x) { n = x; }`;
    const names = { kernels: ['get', 'set'], symbols: ['a::c', 'n'] };
    const built = await compile(prepareProgram(source, names), target);
    const path = write(`program.${extension}`, extension === 'ptx' ? built.image.subarray(0, -1) : built.image);
    if (extension === 'ptx') writeFileSync(path, `\ufeff${readFileSync(path, 'utf8').replaceAll('\n', '\r\n')}`);
    const load = (more) => compile(prepareProgram(path, { ...names, parameters: { get: ['int*'] }, ...more }), target);
    const entries = ({ kernels, symbols }) => [...kernels, ...symbols].map(({ entry }) => entry);
    expect(entries(await load())).toEqual(entries(built));
    expect((await failureOf(load({ symbols: ['c'] }))).message).toMatch(/no variable named c\. It has: .*a::c/);
  });
});
