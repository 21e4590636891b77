// The CPU device runs grid-stride loops row by row. Each thread must still see its own passes, in its own order.
import { array, kernel } from 'pinring';
import { expect, test } from 'vitest';
import { interleaveLoops } from '../../lib/compiler/cpu/loops.ts';
import { onGpu } from '../support/index.ts';

const FIRST = 'blockIdx.x * blockDim.x + threadIdx.x';
const STRIDE = 'gridDim.x * blockDim.x';
const LOOP = `for (int i = ${FIRST}; i < n; i += ${STRIDE})`;
const [GRID, BLOCK] = [3, 40];
const THREADS = GRID * BLOCK;
/** Too short to interleave, long enough only at the end of a kernel, and long with and without a ragged last row. */
const LENGTHS = [THREADS + 7, 9 * THREADS + 1, 50 * THREADS, 50 * THREADS + 53];

const k = (body: string): string => `__global__ void k(int* out, int n) { const int t = ${FIRST}; ${body} }`;
const pass = (i: number): number => Math.floor(i / THREADS);
const passes = (t: number, n: number): number => Math.ceil((n - t) / THREADS);
const each = (at: (i: number) => number) => (i: number, n: number) => (i < n ? at(i) : 0);
const perThread = (at: (t: number, n: number) => number) => (t: number, n: number) => (t < THREADS ? at(t, n) : 0);

const cases: [string, string, (i: number, n: number) => number][] = [
  [
    'a local whose address is in memory',
    k(`__shared__ int* all[${BLOCK}]; int a = 0; int& b = a; all[threadIdx.x] = &b;
    ${LOOP} { out[i] = a; *all[threadIdx.x] += 1; }`),
    each(pass),
  ],
  [
    'a local whose address a constructor keeps',
    `struct Note { __device__ Note(int& a, int** to) { *to = &a; } };
    ${k(`__shared__ int* all[${BLOCK}]; int a = 0; Note note(a, all + threadIdx.x);
    ${LOOP} { out[i] = a; *all[threadIdx.x] += 1; }`)}`,
    each(pass),
  ],
  [
    'a local that an overload changes',
    `__device__ void step(int& a) { a++; }
    __device__ void step(long) {}
    ${k(`int a = 0; ${LOOP} { out[i] = a; step((a)); }`)}`,
    each(pass),
  ],
  ['a local changed through a cast', k(`int a = 0; ${LOOP} { out[i] = a; ((unsigned&)a)++; }`), each(pass)],
  ['a local array', k(`int a[2] = {t, 0}; int* p = a; ${LOOP} out[i] = p[i < 0];`), each((i) => i % THREADS)],
  [
    'the built-in variables',
    k(`${LOOP} out[i] += threadIdx.x + 100 * blockIdx.x;`),
    each((i) => (i % BLOCK) + 100 * Math.floor((i % THREADS) / BLOCK)),
  ],
  [
    'a macro, size_t and a pragma',
    `#define EACH(i) for (size_t i = t, step = ${STRIDE}; i < n; i += step)
    ${k('\n#pragma GCC unroll 2\nEACH(i) { if (i % 3) continue; out[i] += i; }')}`,
    each((i) => (i % 3 ? 0 : i)),
  ],
  ['a pass that reads the one before', k(`${LOOP} out[i] = i < ${THREADS} ? 0 : out[i - ${THREADS}] + 1;`), each(pass)],
  ['a local that differs by thread', k(`${LOOP} out[i] += t;`), each((i) => i % THREADS)],
  [
    'a helper whose lambda refers to locals',
    `template <class F> __device__ void all(int n, F f) { ${LOOP} f(i); }
    ${k('all(n, [&](int i) { out[i] += t; });')}`,
    each((i) => i % THREADS),
  ],
  [
    'a helper with more to do after it',
    `__device__ void fill(int* out, int n) { ${LOOP} out[i] = 1; }
    ${k(`fill(out, n); ${LOOP} out[i] *= 5;`)}`,
    each(() => 5),
  ],
  [
    'carried locals, and the index after the loop',
    k(`int i = t, a = 0; unsigned b = 0;
    while (i < n) { a++; b = b * 3 + i; i += ${STRIDE}; }
    for (int j = n - 1; j >= 0; j--) if (j % ${THREADS} == t) b = (b - j) * 0xaaaaaaabu;
    out[t] = i + a + b;`),
    perThread((t, n) => t + passes(t, n) * (THREADS + 1)),
  ],
  [
    'a block reduction',
    k(`__shared__ int total; if (threadIdx.x == 0) total = 0; __syncthreads();
    int count = 0; ${LOOP} count += 1;
    atomicAdd(&total, count); __syncthreads();
    if (threadIdx.x == 0) atomicAdd(out, total);`),
    (i, n) => (i === 0 ? n : 0),
  ],
  [
    'threads that return early',
    k(`if (t % 7 == 3) return; ${LOOP} out[i] += 1;`),
    each((i) => Number((i % THREADS) % 7 !== 3)),
  ],
  [
    'a break',
    k(`${LOOP} { if (i >= ${THREADS} && i < 2 * ${THREADS}) break; out[i] = 1; }`),
    each((i) => Number(i < THREADS)),
  ],
  ['a body that moves the index', k(`${LOOP} { out[i] = 1; i += ${THREADS}; }`), each((i) => 1 - (pass(i) % 2))],
  ['a body that moves the bound', k(`${LOOP} { out[i] = 1; n = 0; }`), each((i) => Number(i < THREADS))],
  [
    'a local changed by a method',
    `struct Count { int value; __device__ int next() { return value++; } };
    ${k(`Count count{0}; ${LOOP} out[i] = count.next();`)}`,
    each(pass),
  ],
  [
    'a local changed by a function',
    `__device__ void bump(int& a) { a++; }
    ${k(`int a = 0; ${LOOP} { out[i] = a; bump(a); }`)}`,
    each(pass),
  ],
  ['a local with a second name', k(`int a = 0; auto bump = [&] { a++; }; ${LOOP} { out[i] = a; bump(); }`), each(pass)],
  ['a reference to memory', k(`auto& mine = out[t]; ${LOOP} mine += 1;`), perThread(passes)],
  [
    'a barrier inside a function',
    `__device__ int swap(int a) {
      __shared__ int all[${BLOCK}]; __syncthreads(); all[threadIdx.x] = a; __syncthreads(); return all[threadIdx.x ^ 1];
    }
    ${k(`n -= n % ${THREADS}; ${LOOP} out[i] = swap(i);`)}`,
    (i, n) => (i < n - (n % THREADS) ? i ^ 1 : 0),
  ],
  [
    'a loop inside a loop',
    `__device__ void add(int* to, int n) { for (int j = threadIdx.x; j < n; j += blockDim.x) *to += 1; }
    ${k(`${LOOP} add(out + i, 40 * ${BLOCK});`)}`,
    each(() => 40),
  ],
];

test.each(cases)('a grid-stride loop with %s', async (_, source, expected) => {
  const launch = await kernel(source, 'k');
  for (const n of LENGTHS) {
    const out = array(Int32Array, n + THREADS);
    launch({ grid: GRID, block: BLOCK }, out, n);
    const values = [...(await out.read())];
    out.dispose();
    expect(values).toEqual(values.map((_, i) => expected(i, n)));
  }
});

test.skipIf(onGpu).each([
  ['last', ''],
  ['followed by a barrier', '__syncthreads();'],
])('the CPU device interleaves a long loop that is %s', async (_, rest) => {
  const launch = await kernel(k(`${LOOP} out[i] = out[n]++; ${rest}`), 'k');
  const out = array(Int32Array, 2001);
  launch({ grid: 1, block: BLOCK }, out, 2000);
  expect([...(await out.read())]).toEqual(Array.from({ length: 2001 }, (_, i) => i));
});

/** Whether the loop is rewritten, with `outside` before its kernel and `inside` before the loop itself. */
const isRewritten = (outside: string, inside: string, body = 'out[i] = a;'): boolean =>
  interleaveLoops(`${outside} void k(int* out, int n) { int a = 0, b = 1; ${inside} ${LOOP} { ${body} } }`) !==
  undefined;

test.each([
  ['struct S { void keep(int& r) { kept = &r; } };', 'S().keep(a);'],
  ['template <class T> void keep(T& r) { kept = &r; }', 'keep<int>(a);'],
  ['void operator<<(Log, int& r) { kept = &r; }', 'Log() << a;'],
  ['struct S { int v; S() { kept = (int*)this; } };', 'S s;'],
  ['struct S { int& r; };', 'S s{a};'],
  ['typedef int& Ref;', 'Ref r = a;'],
  ['typedef int Row[2];', 'Row row; kept = row;'],
  ['using Row = int[2];', 'Row row; kept = row;'],
  ['struct S { int v[2]; int* data() { return v; } };', 'kept = S().data();'],
  ['', 'int& r = n ? a : b; kept = &r;'],
  ['', 'kept = &++a;'],
  ['', 'kept = &(out[0] ? a : b);'],
  ['', 'kept = (Pointer)&a;'],
  ['', 'atomicExch(kept, &a);'],
  ['', 'int c = 0, row[2]; kept = row;'],
  ['', 'int rows[2][2]; kept = rows[1];'],
  ['', 'alignas(8) int row[2]; kept = &row[1];'],
  ['', 'struct { int v; } row[2]; kept = row;'],
])('a loop is left alone after `%s %s`', (outside, inside) => {
  expect(isRewritten(outside, inside)).toBe(false);
});

test('a loop with a wait of a group, or behind a cast, is left alone', () => {
  expect(isRewritten('namespace cg = cooperative_groups;', '', 'cg::this_thread_block().sync();')).toBe(false);
  expect(isRewritten('', '', 'out[i] = (int)atomicAdd(out, 0);')).toBe(false);
});

test.each([
  ['', '', 'out[i] = a * out[i] + (i & b) + ((i >> 2) & b);'],
  ['', 'thread_local int total, all[9];', 'atomicAdd(&total, 1); if (a && b) atomicAdd(&all[i], 1);'],
  ['', '', 'int row[2]; row[0] = 1; *(int*)&out[i] = row[0];'],
  ['int twice(const int& v) { return 2 * v; }', '', 'out[i] = twice(a);'],
  ['void other() { int a; kept = &a; }', '', 'out[i] = a;'],
  ['namespace cg = cooperative_groups;', 'cg::this_thread_block().sync();', 'out[i] = a;'],
])('a loop is still rewritten with `%s %s %s`', (outside, inside, body) => {
  expect(isRewritten(outside, inside, body)).toBe(true);
});
