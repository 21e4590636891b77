// Where a source could make a pointer to a local. An interleaved loop works on copies of the locals, perhaps after their
// thread has returned, so such a pointer would lead to the wrong place. Following a pointer would need a parser. But it
// can only start at `&`, at `this` or at an array's name, and each of those counts unless it is plainly harmless.
import { isName, type Tokens } from './tokens.ts';

const ALWAYS = /^(this|new|decltype|_*typeof_*|__builtin_(addressof|alloca\w*))$/;
const BEFORE_A_VALUE = /^(return|else|do|case)$/;
/** Built-in functions that keep no pointer: of their first argument, and of any. */
const USES_FIRST = /^(atomic[A-Z]\w*|__ld\w\w?|__st\w\w)$/;
const USES_ALL = /^((__)?sincos(pi)?|frexp|modf|remquo)f?$/;

/** The words of the statement that holds `at`, up to there, less what is in brackets. */
function statementBefore({ words, parent }: Tokens, at: number): string {
  const before: string[] = [];
  for (let place = at - 1; place > parent[at]; place--) {
    if (parent[place] !== parent[at]) continue;
    if (words[place] === ';' || (words[place] === '}' && words[place + 1] !== ',')) break;
    before.unshift(words[place]);
  }
  return before.join(' ');
}

/** Whether the name at `at` may be declared there, as a local, a member or a type. */
function mayDeclare(code: Tokens, at: number): boolean {
  const { words, parent, partner } = code;
  const open = parent[at];
  if (open >= 0 && words[open] !== '{' && !/^(for|if|switch)$/.test(words[open - 1])) return false;
  if (words[at - 1] === '}') return /\b(struct|union|class|enum)\b/.test(statementBefore(code, partner[at - 1]));
  const before = statementBefore(code, at).replace(/^((else|do|(if|for|while|switch)( constexpr)? \( \)) ?)+/, '');
  if (/\b(typedef|using)\b/.test(before)) return true;
  const isGlobal = open < 0 || /\bnamespace\b|"C"$/.test(statementBefore(code, open));
  if (isGlobal || /\b(static|thread_local|extern|return)\b/.test(before)) return false;
  return /[\w,]/.test(before) && !/=[^,]*$|(\.|->)$/.test(before);
}

/** The names of local and member arrays, each with its number of dimensions. */
function findArrays(code: Tokens): Map<string, number> {
  const { words } = code;
  const arrays = new Map<string, number>();
  for (const [at, word] of words.entries()) {
    if (!isName(word) || words[at + 1] !== '[') continue;
    const isTemplateArgument = /^[<,]$/.test(words[at - 1]) && words[code.next(at + 1)] === '>';
    if (mayDeclare(code, at)) arrays.set(word, Math.max(subscripts(code, at), arrays.get(word) ?? 0));
    // An array type, whose variables cannot be told from others.
    if (isTemplateArgument || /\busing\b/.test(statementBefore(code, at))) arrays.set(word, Number.POSITIVE_INFINITY);
  }
  return arrays;
}

function subscripts(code: Tokens, at: number): number {
  let count = 0;
  for (let open = at + 1; code.words[open] === '['; open = code.next(open)) count++;
  return count;
}

/** Whether what stands before the `&` at `at` makes it an operator of two values, or part of a type. */
function followsOperand(code: Tokens, at: number): boolean {
  const { words, partner } = code;
  const isOperand = (word: string): boolean => /^[\w\]>*]/.test(word) && !BEFORE_A_VALUE.test(word);
  if (words[at - 1] !== ')') return isOperand(words[at - 1]) && !/=$/.test(words[at - 1]);
  // A call or arithmetic, and not a cast.
  const open = partner[at - 1];
  const isCall = isName(words[open - 1]) && isOperand(words[open - 1]);
  return isCall || / ([-+/%^|]|<<|> >) .*[\w)]$/.test(code.text(open + 1, at - 1));
}

function isHarmlessAmpersand(code: Tokens, at: number, arrays: Map<string, number>): boolean {
  const { words, parent } = code;
  // A reference in a cast can remove const, and one in a type or a member can be kept.
  if (/^[)>;,]$/.test(words[at + 1])) return false;
  if (/^[;,]$/.test(words[at + 2]) && mayDeclare(code, at + 1)) return false;
  if (words[at] === '&&' || /^\d/.test(words[at + 1]) || followsOperand(code, at)) return true;
  const callee = words[parent[at] - 1];
  const isBuiltIn = USES_ALL.test(callee) || (USES_FIRST.test(callee) && parent[at] === at - 1);
  if (isBuiltIn && !code.functions.some(({ name }) => name === callee)) return true;
  // What a pointer leads to is no local, unless that pointer was made at another place.
  let last = words[at + 1] === '(' ? at + 2 : at + 1;
  const isBracketed = last === at + 2;
  while (isName(words[last]) && words[last + 1] === '.') last += 2;
  if (isBracketed && code.next(last + 1) !== code.partner[at + 1]) return false;
  return isName(words[last]) && /^(\[|->)$/.test(words[last + 1]) && !arrays.has(words[last]);
}

export function findEscapes(code: Tokens): number[] {
  const { words } = code;
  const arrays = findArrays(code);
  return [...words.keys()].filter((at) => {
    const word = words[at];
    if (word === '&' || word === '&&') return !isHarmlessAmpersand(code, at, arrays);
    if (word === 'operator') return /^(\[|->)$/.test(words[at + 1]);
    return ALWAYS.test(word) || (arrays.has(word) && subscripts(code, at) < (arrays.get(word) ?? 0));
  });
}
