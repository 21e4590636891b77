// Finds loops of the form `i < bound; i += stride`, and offers the passes of each to cpu-loops.cuh.
//
// Three checks keep that exact. Here, a loop is left alone unless it is understood, and no pointer can lead to a local.
// The compiler refuses a copy of the
// body that uses a local that was missed here, or changes one that was taken as fixed; the source is then built as it
// was written. At run time, threads go together only if their fixed locals are equal.
import { findEscapes } from './escapes.ts';
import { isName, type PlainFunction, Tokens } from './tokens.ts';

/** With these, a const copy of a local could behave unlike the local, or a plain read could be a wait. */
const OPAQUE = /^(mutable|const_cast|volatile|goto)$/;
const WAITS = /^(__sync\w+|__\w+_sync|__activemask|__threadfence\w*|__nanosleep|__ldc[gv]|__atomic\w+|asm|__asm\w*)$/;
/** Those of cpu-groups.cuh. */
const GROUP_WAITS =
  /^(sync|synchronize|shfl\w*|any|all|ballot|match_\w+|reduce|\w+_scan|(binary|labeled)_partition|coalesced_threads|wait\w*|barrier_wait|invoke_one_broadcast)$/;
/** These mean something else in a copy of the body. */
const UNMOVABLE = /^(return|static|thread_local|extern|decltype|__func__|__FUNCTION__)$/;
const NOT_A_TYPE = /^(return|else|do|case|delete|new|sizeof|struct|class|typename)$/;
const INTEGER = /^(unsigned|signed|int|long|short|size_t|ptrdiff_t|u?int\d+_t|static_cast|sizeof)$/;
const ASSIGNS = /^(([-+*/%&|^]|<<|>>)?=|\+\+|--)$/;

interface Loop {
  /** Where it starts and ends, where its condition starts, and where its body lies, less the step. */
  start: number;
  end: number;
  condition: number;
  body: [number, number];
  index: string;
  bound: string;
  stride: string;
}

function readLoop(code: Tokens, start: number): Loop | undefined {
  const { words } = code;
  if (words[start] !== 'for' && words[start] !== 'while') return undefined;
  const [close, end] = [code.partner[start + 1], code.statementEnd(start)];
  let [condition, conditionEnd, step] = [start + 2, close, ''];
  const body: [number, number] = [close + 1, end];
  if (words[start] === 'for') {
    condition = code.find(';', start + 2) + 1;
    conditionEnd = code.find(';', condition);
    if (conditionEnd > close) return undefined;
    step = code.text(conditionEnd + 1, close);
  } else {
    if (words[close + 1] !== '{' || words.slice(close, end).includes('continue')) return undefined;
    let last = close + 2;
    while (code.statementEnd(last) < end - 1) last = code.statementEnd(last);
    step = code.text(last, end - 2);
    [body[0], body[1]] = [close + 2, last];
  }
  const [, index, bound] = /^(\w+) < (.+)$/.exec(code.text(condition, conditionEnd)) ?? [];
  const [, stepped, stride] = /^(\w+) (?:\+=|= \1 \+) (.+)$/.exec(step) ?? [];
  if (!index || stepped !== index || /^\d\w*$/.test(stride)) return undefined;
  return { start, end, condition, body, index, bound, stride };
}

/** The places where a thread may wait for another, or undefined if calls to them cannot all be seen. */
function findWaits(code: Tokens): number[] | undefined {
  const { words } = code;
  const waiting = new Set<string>();
  const hasGroups = words.includes('cooperative_groups');
  const waits = (word: string, at: number): boolean => {
    if (waiting.has(word)) return code.functions.some(({ open, close }) => open < at && at < close);
    if (WAITS.test(word) || (hasGroups && GROUP_WAITS.test(word) && /^[(<]$/.test(words[at + 1]))) return true;
    // An atomic whose result is dropped cannot be a wait.
    const before = words[at - 1] === ')' ? words[code.partner[at - 1] - 1] : words[at - 1];
    return /^atomic[A-Z]/.test(word) && !(words[at - 1] === ')' ? /^(if|for|while)$/ : /^([;{}]|else)$/).test(before);
  };
  for (let known = -1; known < waiting.size; ) {
    known = waiting.size;
    for (const [at, word] of words.entries()) {
      const isDefinition = code.functions.some(({ parameters }) => parameters === at + 1);
      if (isDefinition || !(waiting.has(word) || waits(word, at))) continue;
      const owner = code.ownerOf(at);
      if (!owner || !/^[(<]$/.test(words[at + 1])) return undefined;
      if (words[at + 1] === '<' && !/^[^;(]*> \(/.test(code.text(at, at + 32))) return undefined;
      waiting.add(owner.name);
    }
  }
  return [...words.keys()].filter((at) => waits(words[at], at));
}

/** The automatic variables in scope at `place`, and whether each is a plain value: not an array or a reference. */
function findLocals(code: Tokens, owner: PlainFunction, place: number): Map<string, boolean> {
  const { words, parent, partner } = code;
  const locals = new Map<string, boolean>();
  for (let at = owner.parameters + 1; at < place; at++) {
    if (!isName(words[at]) || !/^[=;,)[({]$/.test(words[at + 1])) continue;
    const open = parent[at];
    const inFor = words[open - 1] === 'for' && at < code.find(';', open + 1) && place < code.statementEnd(open - 1);
    if (!(open === owner.parameters || inFor || (words[open] === '{' && place < partner[open]))) continue;
    let start = at;
    const separator = open === owner.parameters ? ',' : ';';
    while (start - 1 > open && !(parent[start - 1] === open && [separator, '}'].includes(words[start - 1]))) start--;
    const before = code.text(start, at);
    const isFirst = /^[\w:][\w :*&<>,]*$/.test(before) && !/[:,]$/.test(before);
    const isLater = /^\w+ [*\s]*\w.* ,[ *&]*$/.test(before);
    if (!(isFirst || isLater) || NOT_A_TYPE.test(words[start])) continue;
    if (/\b(static|thread_local|extern|typedef|using)\b/.test(before)) locals.delete(words[at]);
    else locals.set(words[at], words[at + 1] !== '[' && !before.endsWith('&'));
  }
  return locals;
}

/** Whether an expression is arithmetic on `fixed` and the launch's shape alone. */
function isInvariant(code: Tokens, expression: string, fixed: string[]): boolean {
  const words = expression.replace(/static_cast < [\w ]+ >/g, 'int').split(' ');
  return words.every((word, at) => {
    const [before = '(', after] = [words[at - 1], words[at + 1]];
    if (word === '*') return /^\w/.test(before) || (before === ')' && !INTEGER.test(words[at - 2]));
    if (!isName(word)) return /^(\d\w*|[-+/%().])$/.test(word);
    if (INTEGER.test(word)) return true;
    if (after !== '(') return before === '.' || fixed.includes(word) || /^(gridDim|blockDim|warpSize)$/.test(word);
    const callees = before === '.' || fixed.includes(word) ? [] : code.functions.filter(({ name }) => name === word);
    const result =
      callees.length === 1 && /^\( \) { return ([^;]+) ;$/.exec(code.text(callees[0].parameters, callees[0].close));
    return Boolean(
      result && !/\b(?!int\b|size_t\b|static_cast\b)\w+ \(/.test(result[1]) && isInvariant(code, result[1], []),
    );
  });
}

/** Whether the local at `at` may be changed there, or meet an overload that tells const from not. */
function mayChange(code: Tokens, at: number): boolean {
  const { words } = code;
  let end = at + 1;
  while (words[end] === '.') end += 2;
  if (isName(words[at - 1]) && words[at - 1] !== 'else') return true; // declared again
  if (ASSIGNS.test(words[end]) && words[at - 1] !== '*') return true;
  if (/^(\+\+|--)$/.test(words[at - 1]) && !/^(\[|->)$/.test(words[end])) return true;
  if (!/^[(,]$/.test(words[at - 1]) || !/^[),]$/.test(words[end])) return false;
  const callee = words[code.parent[at] - 1];
  return code.functions.some(({ name, parameters, open }) => {
    return name === callee && /&/.test(code.text(parameters, open).replace(/const \w+ &/g, ''));
  });
}

/** Whether a thread that runs `owner` could come to one of the places. It cannot come to another kernel's. */
function mayReach({ words, functions }: Tokens, owner: PlainFunction, places: number[]): boolean {
  const isKernel = ({ name }: PlainFunction): boolean => words.indexOf(name) === words.lastIndexOf(name);
  const others = isKernel(owner) ? functions.filter((other) => other !== owner && isKernel(other)) : [];
  return places.some((at) => !others.some(({ parameters, close }) => parameters < at && at < close));
}

/** Whether a thread ends with the statement from `start` to `end`. */
function isLast(code: Tokens, start: number, end: number, callees: PlainFunction[] = []): boolean {
  const { words, functions } = code;
  const owner = code.ownerOf(start);
  if (owner?.close !== end || code.parent[start] !== owner.open || callees.includes(owner)) return false;
  if (!/^[;{}]$/.test(words[start - 1])) return false;
  return words.every((word, at) => {
    if (word === '~' && words[at + 2] === '(') return false; // a destructor
    if (word !== owner.name || functions.some(({ parameters }) => parameters === at + 1)) return true;
    const after = code.next(code.find('(', at));
    return words[after] === ';' && isLast(code, at, after + 1, [...callees, owner]);
  });
}

/** What goes between the loop's first statement and the rest of it, and skips that rest if it has been seen to. */
function callFor(code: Tokens, loop: Loop, waits: number[], escapes: number[]): string | undefined {
  const { words } = code;
  const { index, bound, stride, body } = loop;
  const owner = code.ownerOf(loop.start);
  if (!owner || mayReach(code, owner, escapes)) return undefined;
  if (waits.some((at) => loop.condition <= at && at < loop.end)) return undefined;
  const locals = findLocals(code, owner, loop.condition);
  const [used, changed] = [new Set([index]), new Set<string>()];
  let innerLoopEnd = 0;
  for (let at = loop.condition; at < loop.end; at++) {
    const word = words[at];
    if (/^(for|while|do|switch)$/.test(word)) innerLoopEnd = Math.max(innerLoopEnd, code.statementEnd(at));
    if (UNMOVABLE.test(word) || (word === 'break' && at >= innerLoopEnd)) return undefined;
    if (!locals.has(word) || /^(\.|->|::)$/.test(words[at - 1])) continue;
    used.add(word);
    if (body[0] <= at && at < body[1] && mayChange(code, at)) changed.add(word);
  }
  if (changed.has(index) || [...used].some((name) => !locals.get(name))) return undefined;
  const fixed = [...used].filter((name) => name !== index && !changed.has(name));
  if (!isInvariant(code, bound, fixed) || !isInvariant(code, stride, fixed)) return undefined;

  const parameters = [`const decltype(${index}) ${index}`, ...[...changed].map((name) => `decltype(${name})& ${name}`)];
  const copy = code.text(...body).replace(/\b__PRETTY_FUNCTION__\b/g, 'pinring_function');
  const mayLeave = waits.length + changed.size === 0 && isLast(code, loop.start, loop.end);
  const [passes, run] = mayLeave ? ['kPassesToLeave', 'leaveRows'] : ['kPassesToWait', 'awaitRows'];
  return `static_assert(::pinring_cpu::areValues<${[...used].map((name) => `decltype(${name})`)}>);
    constexpr const char* pinring_function = __PRETTY_FUNCTION__;
    if (!::pinring_cpu::suits<::pinring_cpu::${passes}>(${index}, ${bound}, ${stride}) ||
        !::pinring_cpu::${run}([${fixed}](${parameters}) { do { ${copy} } while (false); },
          ::pinring_cpu::keyOf(${fixed}), ${bound}, ${stride}, ${[index, ...changed]}))`;
}

/** Whether the definitions of one name differ in what they may change: their object, or an argument. */
function overloadsOnConst({ words, partner }: Tokens): boolean {
  const seen = new Map<string, string>();
  return words.some((word, at) => {
    if (word !== ')' || !/^(\{|const|noexcept)$/.test(words[at + 1])) return false;
    const name = words
      .slice(Math.max(0, partner[at] - 3), partner[at])
      .join(' ')
      .replace(/^.*?(operator .*|\S+)$/, '$1');
    if (/^(if|for|while|switch|constexpr|\])$/.test(name)) return false;
    const parameters = words.slice(partner[at], at).join(' ').split(',');
    const changed = parameters.flatMap((text, i) => (/&/.test(text) && !/const [^*]*&/.test(text) ? [i] : []));
    const constness = `${words[at + 1] === 'const'} ${changed}`;
    if (!seen.has(name)) seen.set(name, constness);
    return seen.get(name) !== constness;
  });
}

/** Takes the user's code, preprocessed. Returns undefined if it has no loop to speed up. */
export function interleaveLoops(text: string): string | undefined {
  const code = new Tokens(text);
  const { words, offsets } = code;
  if (words.some((word) => OPAQUE.test(word)) || overloadsOnConst(code)) return undefined;
  const [waits, escapes] = [findWaits(code), findEscapes(code)];
  let [result, copied] = ['', 0];
  for (let at = 0; waits && at < words.length; at++) {
    const loop = readLoop(code, at);
    const call = loop && callFor(code, loop, waits, escapes);
    if (!loop || !call) continue;
    const [start, end] = [offsets[at], offsets[loop.end - 1] + 1];
    const [first, head] = words[at] === 'for' ? [code.text(at + 2, loop.condition), 'for (;'] : ['', 'while ('];
    // A pragma such as `GCC unroll` must be followed by a loop.
    const gap = offsets[at - 1] + words[at - 1].length;
    const before = text.slice(copied, gap) + text.slice(gap, start).replace(/^#pragma .*/gm, '');
    result += `${before}{ ${first} ${call} ${head} ${text.slice(offsets[loop.condition], end)} }`;
    copied = end;
    at = loop.end - 1;
  }
  return copied > 0 ? result + text.slice(copied) : undefined;
}
