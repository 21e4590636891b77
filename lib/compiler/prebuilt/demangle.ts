// Reads the part of the Itanium C++ ABI's name mangling that plain kernels use: namespaces, template arguments that
// are types or integers, and parameters that are built-in types, named types and pointers.
import { builtinType, type CType, spell } from './c-types.ts';

export interface Demangled {
  /** With its namespaces, and without template arguments. */
  name: string;
  /** Each is absent if it, or anything before it, goes beyond what is read here. */
  templateArguments?: string[];
  parameters?: CType[];
}

class Beyond extends Error {}

class Reader {
  rest: string;
  /** What `S_`, `S0_` and so on refer back to. */
  private readonly seen: CType[] = [];
  private readonly templateArguments: CType[] = [];

  constructor(text: string) {
    this.rest = text;
  }

  take(pattern: RegExp): RegExpExecArray | null {
    const match = pattern.exec(this.rest);
    if (match) this.rest = this.rest.slice(match[0].length);
    return match;
  }

  /** A name's parts, each after its length. Every proper prefix may be referred to later. */
  path(nested: boolean, start?: CType): string {
    let name = start ? spell(start) : '';
    let fresh = false;
    do {
      const length = Number(this.take(/^L?(\d+)/)?.[1]);
      if (!(length <= this.rest.length)) throw new Beyond();
      if (fresh) this.seen.push({ name });
      name += `${name && '::'}${this.rest.slice(0, length)}`;
      this.rest = this.rest.slice(length);
      fresh = true;
    } while (nested && /^L?\d/.test(this.rest));
    return name;
  }

  template(name: string): string[] {
    this.seen.push({ name });
    while (!this.take(/^E/)) {
      const integer = this.take(/^L[a-z](n?)(\d+)E/);
      this.templateArguments.push(integer ? { name: `${integer[1] && '-'}${integer[2]}` } : this.type());
    }
    return this.templateArguments.map(spell);
  }

  type(): CType {
    const known = this.backReference() ?? this.builtin();
    if (known) return known;
    const type = this.compound();
    if (this.rest.startsWith('I')) throw new Beyond();
    this.seen.push(type);
    return type;
  }

  private builtin(): CType | undefined {
    const type = builtinType(this.rest.slice(0, 1));
    if (type) this.rest = this.rest.slice(1);
    return type;
  }

  private backReference(): CType | undefined {
    const match = this.take(/^S([0-9A-Z]*)_/);
    return match ? this.pick(this.seen, match[1], 36) : undefined;
  }

  private pick(list: CType[], digits: string, radix: number): CType {
    const type = list[digits ? Number.parseInt(digits, radix) + 1 : 0];
    if (!type) throw new Beyond();
    return type;
  }

  private compound(): CType {
    const qualifiers = this.take(/^(?=[rVK])r?V?(K?)/);
    if (qualifiers) {
      const type = this.type();
      return { ...type, constant: type.constant || qualifiers[1] === 'K' };
    }
    if (this.take(/^P/)) return { to: this.type() };
    if (this.take(/^[RO]/)) return { referenceTo: this.type() };
    const argument = this.take(/^T(\d*)_/);
    if (argument) return this.pick(this.templateArguments, argument[1], 10);
    const nested = this.take(/^N/) !== null;
    const name = this.path(nested, nested ? this.backReference() : undefined);
    if (nested && !this.take(/^E/)) throw new Beyond();
    return { name };
  }
}

/** As much as can be read. The symbol of an `extern "C"` kernel is its name, and tells no more. */
export function demangle(symbol: string): Demangled {
  const result: Demangled = { name: symbol };
  const reader = new Reader(symbol);
  if (symbol.length > 4096 || !reader.take(/^_Z/)) return result;
  try {
    const nested = reader.take(/^N/) !== null;
    result.name = reader.path(nested);
    const template = reader.take(/^I/) !== null;
    result.templateArguments = template ? reader.template(result.name) : [];
    if (nested && !reader.take(/^E/)) return result;
    // Only a template's name has its return type.
    if (template) reader.type();
    const parameters: CType[] = [];
    if (reader.rest !== 'v') while (reader.rest) parameters.push(reader.type());
    result.parameters = parameters;
  } catch (error) {
    if (!(error instanceof Beyond)) throw error;
  }
  return result;
}
