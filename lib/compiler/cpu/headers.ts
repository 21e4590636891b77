// The headers that a kernel finds on the CPU device.

import cTypes from '../nvrtc/include/prelude.cuh';
import { preludeEnd, stubHeaders } from '../stub-headers.ts';
import abi from './include/abi.cuh';
import bf16 from './include/bf16.cuh';
import checks from './include/checks.cuh';
import collectives from './include/collectives.cuh';
import complex from './include/complex.cuh';
import fp16 from './include/fp16.cuh';
import groups from './include/groups.cuh';
import integers from './include/integers.cuh';
import math from './include/math.cuh';
import narrow from './include/narrow.cuh';
import prelude from './include/prelude.cuh';
import sync from './include/sync.cuh';

const mathConstants = Object.entries({
  INF: 'HUGE_VAL',
  NAN: '__builtin_nan("")',
  ZERO: '0.0',
  NEG_ZERO: '-0.0',
  ONE: '1.0',
  THIRD: '1.0 / 3',
  SQRT_HALF: 'M_SQRT1_2',
  SQRT_TWO: 'M_SQRT2',
  PI: 'M_PI',
  PIO2: 'M_PI_2',
  PIO4: 'M_PI_4',
  '2_OVER_PI': 'M_2_PI',
  L2E: 'M_LOG2E',
  L2T: 'M_LN10 / M_LN2',
  LG2: 'M_LN2 / M_LN10',
  LGE: 'M_LOG10E',
  LN2: 'M_LN2',
  LNT: 'M_LN10',
})
  .map(([name, value]) => `#define CUDART_${name} (${value})\n#define CUDART_${name}_F float(${value})`)
  .concat('#define CUDART_MAX_NORMAL_F FLT_MAX', '#define CUDART_SQRT_2_OVER_PI_F float(M_2_SQRTPI * M_SQRT1_2)');

/** Each copy is made at once. */
const pipeline = `#pragma once
inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
  memset((char*)memcpy(to, from, bytes - zeros) + bytes - zeros, 0, zeros);
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t) {}`;

export const standardHeaders: Record<string, string> = {
  ...stubHeaders,
  'cuda_fp16.h': fp16,
  'cuda_bf16.h': bf16,
  'cuComplex.h': complex,
  'math_constants.h': mathConstants.join('\n'),
  'cooperative_groups.h': groups,
  'cooperative_groups/reduce.h': collectives,
  'cooperative_groups/scan.h': '#include "reduce.h"',
  'cooperative_groups/memcpy_async.h': '#include "reduce.h"',
  'cuda_pipeline.h': pipeline,
  'cuda_pipeline_primitives.h': '#include "cuda_pipeline.h"',
  ...Object.fromEntries(
    ['cstddef', 'cstdint', 'cmath', 'limits', 'type_traits', 'utility'].map((name) => [
      `cuda/std/${name}`,
      `#include <${name}>\nnamespace cuda::std { using namespace ::std; }`,
    ]),
  ),
  'pinring_narrow.cuh': narrow,
  'pinring_prelude.cuh': [
    'typedef __SIZE_TYPE__ size_t;',
    'typedef __PTRDIFF_TYPE__ ptrdiff_t;',
    // The same integer types and limits as on a GPU. Only NVRTC takes a division by zero as a constant.
    cTypes.replace('1.0f / 0.0f', '__builtin_inff()').replace('-(0.0f / 0.0f)', '__builtin_nanf("")'),
    abi,
    prelude,
    sync,
    math,
    integers,
    checks,
    preludeEnd,
  ].join('\n'),
};
