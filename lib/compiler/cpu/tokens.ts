// Preprocessed C++ as tokens, with its brackets paired and its functions found. It is not a parser: callers must treat
// whatever they do not recognise as unknown. The CPU device's own headers are left out.

const TOKEN =
  /^#.*|(?:u8|[uUL])?R"([^(]*)\([\s\S]*?\)\1"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\.?\d(?:[eEpP][+-]|[\w.'])*|[\w$]+|::|->|\+\+|--|&&|\|\||<<=?|>>=|[-+*/%&|^<>=!]=|\S/gm;

export const isName = (word: string): boolean => /^[A-Za-z_$][\w$]*$/.test(word);

/** A function outside any class that is not an operator. The numbers are places of its brackets. */
export interface PlainFunction {
  name: string;
  parameters: number;
  open: number;
  close: number;
}

export class Tokens {
  readonly words: string[] = [];
  /** Where each word starts in the text. */
  readonly offsets: number[] = [];
  /** For a bracket, the place of the other one. */
  readonly partner: number[] = [];
  /** The place of the innermost bracket around each word, or -1. */
  readonly parent: number[] = [];
  readonly functions: PlainFunction[] = [];

  constructor(text: string) {
    const open: number[] = [];
    let isOurs = false;
    for (const { 0: word, index } of text.matchAll(TOKEN)) {
      if (/^# \d/.test(word)) isOurs = /^# \d+ "standard\//.test(word);
      if (word[0] === '#' || isOurs) continue;
      const at = this.words.push(word) - 1;
      this.offsets.push(index);
      if (/^[)\]}]$/.test(word)) {
        this.partner[at] = open.pop() ?? 0;
        this.partner[this.partner[at]] = at;
      }
      this.parent.push(open.at(-1) ?? -1);
      if (/^[([{]$/.test(word)) open.push(at);
    }
    if (open.length === 0) this.#findFunctions(0, this.words.length);
  }

  /** The words from `from` up to `to`, with a space between each two. */
  text(from: number, to: number): string {
    return this.words.slice(from, to).join(' ');
  }

  /** The next place outside any bracket that opens at `at`. */
  next(at: number): number {
    return Math.max(at, this.partner[at] ?? at) + 1;
  }

  find(word: string, from: number): number {
    let at = from;
    while (at < this.words.length && this.words[at] !== word) at = this.next(at);
    return at;
  }

  /** The place after the statement that starts at `at`. */
  statementEnd(at: number): number {
    const word = this.words[at];
    if (word === '{') return this.next(at);
    if (word === 'do') return this.find(';', this.statementEnd(at + 1)) + 1;
    if (!/^(if|for|while|switch)$/.test(word)) return this.find(';', at) + 1;
    const end = this.statementEnd(this.next(this.find('(', at)));
    return word === 'if' && this.words[end] === 'else' ? this.statementEnd(end + 1) : end;
  }

  /** The plain function whose own code holds `at`: not that of a lambda or a class inside it. */
  ownerOf(at: number): PlainFunction | undefined {
    const owner = this.functions.find(({ open, close }) => open < at && at < close);
    for (let open = this.parent[at]; owner && open > owner.open; open = this.parent[open]) {
      if (this.words[open] !== '{') continue;
      const isBlock =
        this.words[open - 1] === ')'
          ? /^(if|constexpr|for|while|switch)$/.test(this.words[this.partner[open - 1] - 1])
          : /^([;{}:]|else|do)$/.test(this.words[open - 1]);
      if (!isBlock) return undefined;
    }
    return owner;
  }

  #findFunctions(from: number, to: number): void {
    const { words, partner } = this;
    for (let at = from, start = from; at < to; at = this.next(at)) {
      if (words[at] === '{') {
        const head = this.text(start, at);
        const parameters = partner[at - 1];
        if (/^(inline )?namespace\b|^extern "C"$/.test(head)) {
          this.#findFunctions(at + 1, partner[at]);
        } else if (words[at - 1] === ')' && isName(words[parameters - 1]) && !/\boperator\b|\) :|\) ->/.test(head)) {
          const [before, name] = words.slice(parameters - 2, parameters);
          const isPlain = !/^(::|~)$/.test(before) && !/^(__attribute__|noexcept|alignas)$/.test(name);
          if (isPlain) this.functions.push({ name, parameters, open: at, close: partner[at] });
        }
      }
      if (words[at] === '{' || words[at] === ';') start = this.next(at);
    }
  }
}
