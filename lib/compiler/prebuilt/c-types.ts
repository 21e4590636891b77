// The C types that can be named without a compiler, for kernels in PTX and cubin files.
import type { Parameter } from '../types.ts';

/** `name` is the one spelling that this file gives a type. */
export type CType = { constant?: boolean } & ({ name: string } | { to: CType } | { referenceTo: CType });

/** Kind, bytes, the code in a mangled name, and the spellings, ours first. */
const scalars: [Parameter['kind'], number, string, ...string[]][] = [
  ['void', 1, 'v', 'void'],
  ['bool', 1, 'b', 'bool'],
  ['char', 1, 'c', 'char'],
  ['int', 1, 'a', 'signed char', 'int8_t'],
  ['uint', 1, 'h', 'unsigned char', 'uint8_t'],
  ['int', 2, 's', 'short', 'short int', 'int16_t'],
  ['uint', 2, 't', 'unsigned short', 'unsigned short int', 'uint16_t'],
  ['int', 4, 'i', 'int', 'signed', 'signed int', 'int32_t'],
  ['uint', 4, 'j', 'unsigned int', 'unsigned', 'uint32_t'],
  // long and long long are one type here, since compilers differ on which of them int64_t is.
  ['int', 8, 'lx', 'long', 'long int', 'long long', 'long long int', 'int64_t', 'ptrdiff_t', 'intptr_t'],
  [
    'uint',
    8,
    'my',
    'unsigned long',
    'unsigned long int',
    'unsigned long long',
    'unsigned long long int',
    'uint64_t',
    'size_t',
    'uintptr_t',
  ],
  ['float', 4, 'f', 'float'],
  ['float', 8, 'd', 'double'],
  ['half', 2, '', '__half', 'half'],
  ['bfloat', 2, '', '__nv_bfloat16', 'nv_bfloat16'],
];

const laneBytes: Record<string, number> = {
  char: 1,
  short: 2,
  int: 4,
  long: 8,
  longlong: 8,
  float: 4,
  double: 8,
  __half: 2,
};

/** The built-in type that one letter of a mangled name stands for. */
export function builtinType(letter: string): CType | undefined {
  const name = scalars.find(([, , codes]) => letter !== '' && codes.includes(letter))?.[3];
  return name ? { name } : undefined;
}

/** Reads a type as a user writes it. What is not understood becomes a name that matches nothing. */
export function parseType(text: string): CType {
  const star = text.lastIndexOf('*');
  const words: string[] = text.slice(star + 1).match(/\S+/g) ?? [];
  const constant = words.includes('const');
  const name = words.filter((word) => !/^(const|volatile|__restrict(__)?)$/.test(word)).join(' ');
  if (star >= 0) return name ? { name: text } : { to: parseType(text.slice(0, star)), constant };
  return { name: scalars.find((row) => row.includes(name.replace(/^std::/, ''), 3))?.[3] ?? name, constant };
}

/** The same text for the same type. */
export function spell(type: CType): string {
  const bare = 'name' in type ? type.name : 'to' in type ? `${spell(type.to)}*` : `${spell(type.referenceTo)}&`;
  return type.constant ? `${bare} const` : bare;
}

function layoutOf(type: CType): Pick<Parameter, 'kind' | 'bytes' | 'alignment'> | undefined {
  if (!('name' in type)) return 'to' in type ? { kind: 'other', bytes: 8, alignment: 8 } : undefined;
  const scalar = scalars.find((row) => row[3] === type.name);
  if (scalar) return { kind: scalar[0], bytes: scalar[1], alignment: scalar[1] };
  const vector = /^u?(char|short|int|long|longlong|float|double|__half)([1-4])$/.exec(type.name);
  if (!vector) return undefined;
  const lane = laneBytes[vector[1]];
  const bytes = lane * Number(vector[2]);
  return { kind: 'other', bytes, alignment: vector[2] === '3' ? lane : Math.min(bytes, 16) };
}

/** Undefined for a type whose layout only its source knows, such as a struct. */
export function parameterOf(type: CType): Parameter | undefined {
  const pointer = 'to' in type;
  const layout = layoutOf(pointer ? type.to : type);
  if (!layout || (layout.kind === 'void' && !pointer)) return undefined;
  return { ...layout, pointer, constant: pointer && type.to.constant === true };
}
