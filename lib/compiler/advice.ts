// What to do about a failed compile, from the log of either compiler.
import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { RUN_INSTALL } from '../platform/install-folder.ts';
import { includedFiles, textOf } from './includes.ts';
import type { Unit } from './types.ts';
import { withoutComments } from './variables.ts';

const HOST_CODE =
  'Only device code is compiled here. Remove the host code, or build a cubin with nvcc -cubin and load that.';

export const TEXTURES =
  'pinring cannot create textures or surfaces. Pass an array as a const pointer, and index or interpolate it yourself.';

/** Standard headers that libcu++ has for device code. */
const inLibcudacxx =
  /^(array|atomic|barrier|bit|bitset|chrono|complex|functional|numeric|optional|ratio|span|tuple|variant)$/;
const hostHeader =
  /^(\w+|(unistd|pthread|omp|mpi|windows|fcntl|errno|signal|ctype|memory|stdarg|getopt|dirent|cublas\w*|cufft|cudnn|nccl|helper_(cuda|functions|timer|string))\.h|(sys|torch|ATen|c10|opencv2)\/.*)$/;
export const toolkitHeader =
  /^(cuda|crt\/|nv\/|cub\/|thrust\/|cooperative_groups|mma\.h|math_constants\.h|cuComplex\.h|curand)/;
const hostFunction =
  /error: (?:identifier "|use of undeclared identifier '|')(cuda[A-Z]\w*|cublas[A-Z]\w*|f(?:printf|open|read|write|close)|std(?:err|out)|exit|s?rand|puts|atoi|calloc)["'](?! was not declared.*did you)/;

/** The name of a header that either compiler did not find. */
export function missingHeader(log: string): string | undefined {
  const found =
    /(?:cannot|could not) open source file "([^"]+)"|fatal error: '?([^:'\n]+)(?:: No such file|' file not found)/.exec(
      log,
    );
  return found?.[1] ?? found?.[2];
}

/** A file that Windows would have taken for this name. */
function spelledOtherwise(name: string, folders: string[]): string | undefined {
  for (const path of folders.map((folder) => resolve(folder, name.replace(/\\+/g, '/')))) {
    const names = existsSync(`${dirname(path)}/`) ? readdirSync(dirname(path)) : [];
    const match = names.find((other) => other.toLowerCase() === basename(path).toLowerCase());
    if (match) return `${dirname(path)}/${match}`;
  }
  return undefined;
}

function aboutHeader(header: string, log: string, folders: string[]): string {
  if (/\/(cub|thrust)\/[^\n]*cannot open source file "\w+"/.test(log)) {
    return `Thrust and CUB's device-wide parts are host code, and so is all of CUB in older toolkits. ${HOST_CODE}`;
  }
  if (inLibcudacxx.test(header))
    return `Device code has no <${header}>. On a GPU, use <cuda/std/${header}> and cuda::std. ${HOST_CODE}`;
  if (hostHeader.test(header)) return `<${header}> is for host code. ${HOST_CODE}`;
  const searched =
    folders.length > 0 ? `These folders were searched: ${folders.join(', ')}.` : 'No folder was searched.';
  const other = spelledOtherwise(header, folders);
  if (other)
    return `The header ${header} was not found, but ${other} is there. Match its letter case, and use forward slashes.`;
  if (toolkitHeader.test(header)) {
    return (
      `The header ${header} comes with the CUDA toolkit, and is not among the headers found for this NVRTC. ` +
      `${RUN_INSTALL}, set CUDA_HOME, or name its folder in includePaths. ${searched}`
    );
  }
  return `The header ${header} was not found. Give its text in headers, or name its folder in includePaths. ${searched}`;
}

/** Some sentences, or undefined if the log must speak for itself. `folders` were searched for headers. */
export function adviceFor(unit: Unit, log: string, folders: string[]): string | undefined {
  const included = includedFiles(unit);
  const wide = [...included.files].find(([, text]) => text.includes('\0'));
  if (wide) return `${wide[0]} is not UTF-8 text. Save it as UTF-8.`;
  const header = missingHeader(log);
  if (header) return aboutHeader(header, log, folders);
  const code = withoutComments(textOf(unit, included));
  if (/device-side kernel launch|<< ?<.*>> ?>/.test(log) || /\bcudaLaunchDevice\b/.test(log)) {
    return `A launch with <<<>>> cannot be compiled, and a kernel cannot launch another: launch each from JavaScript. ${HOST_CODE}`;
  }
  const called = hostFunction.exec(log)?.[1];
  if (
    /\b(texture|surface)\s*<|\bcuda(Texture|Surface)Object_t\b/.test(code) &&
    /\b(tex|surf)(ture|ace|[123]D)|TextureObject|SurfaceObject/.test(log)
  )
    return TEXTURES;
  if (called) return `${called} is for host code. ${HOST_CODE}`;
  if (/dynamic initialization is not supported|exception handling|thread_local specifier|cub::Device/.test(log))
    return HOST_CODE;
  if (/expected an expression\n.*[{,]\s*\.\w+\s*=/.test(log))
    return "Designated initialisers need nvrtcOptions: ['-std=c++20'].";
  if (/expected an expression\n.*\(\w+\)\s*\{/.test(log))
    return 'NVRTC has no compound literals. Write T{...} for (T){...}.';
  if (/Unresolved extern function|undefined reference to/.test(log)) {
    return 'A kernel calls a function that is only declared. Sources are not linked, so include its definition.';
  }
  if (/parameter space overflowed|too much parameter/i.test(log)) {
    return 'Arguments may take 32,764 bytes with CUDA 12.1 and sm_70, and 4,096 before. Pass the data in an array.';
  }
  return undefined;
}
