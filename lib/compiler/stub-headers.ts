// The system's and the toolkit's headers that kernels include. Both compilers' preludes already declare what kernels
// want from most of them, so including one has only to succeed.
import overloads from './include/overloads.cuh';
import traits from './include/std-traits.cuh';

const withFloatName =
  'fabs fmin fmax fmod fma fdim remainder nextafter sqrt cbrt hypot pow exp exp2 expm1 log log2 log10 log1p logb ' +
  'ilogb sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc lgamma tgamma floor ceil trunc ' +
  'round lround llround rint lrint llrint nearbyint copysign ldexp scalbn frexp modf';
const inStd = [
  ...withFloatName.split(' ').flatMap((name) => [name, `${name}f`]),
  ...'abs labs llabs isnan isinf isfinite signbit memcpy memset printf'.split(' '),
];

const ofC = 'assert float inttypes limits math stddef stdint stdio stdlib string time'.split(' ');
const others =
  'stdbool sys/types cuda_runtime cuda_runtime_api cuda_profiler_api device_launch_parameters device_functions math_functions ' +
  'device_atomic_functions vector_types vector_functions builtin_types device_types driver_types host_defines';
const empty = [...ofC.flatMap((stem) => [`${stem}.h`, `c${stem}`]), ...others.split(' ').map((stem) => `${stem}.h`)];

/** CUB's parts that are device code. Its own <cub/cub.cuh> includes the host's too. */
const ofCub = {
  block:
    'adjacent_difference discontinuity exchange histogram load merge_sort radix_rank radix_sort reduce scan shuffle store',
  warp: 'exchange load merge_sort reduce scan store',
};
const cub = Object.entries(ofCub).flatMap(([level, parts]) =>
  parts.split(' ').map((part) => `#include <cub/${level}/${level}_${part}.cuh>\n`),
);

/** Ends both preludes. nvcc includes the maths headers unasked, so their names are in std too. */
export const preludeEnd = `${overloads}namespace std { using ::${inStd.join(', ::')}; }\n`;

export const stubHeaders: Readonly<Record<string, string>> = {
  ...Object.fromEntries(empty.map((name) => [name, ''])),
  ...Object.fromEntries(
    ['type_traits', 'limits', 'utility', 'algorithm', 'initializer_list'].map((name) => [
      name,
      '#include <pinring_std.h>',
    ]),
  ),
  new: '',
  'cub/cub.cuh': cub.join(''),
  'pinring_std.h': traits,
  'stdio.h': 'typedef struct _IO_FILE FILE;',
  cstdio: '#include <stdio.h>\nnamespace std { using ::FILE; }',
  'cuda.h': '#ifndef CUDA_VERSION\n#define CUDA_VERSION CUDART_VERSION\n#endif',
};
