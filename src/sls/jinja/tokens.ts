// The parsers' cursor.
import type { Origin } from '../problems.js';
import type { Token } from './lexer.js';
import { Fault } from './run.js';

const MAX_NESTING = 100;

export class Tokens {
  readonly #all: Token[];
  #index = 0;
  #depth = 0;

  constructor(all: Token[]) {
    this.#all = all;
  }

  get index(): number {
    return this.#index;
  }

  get at(): Origin {
    return this.peek().at;
  }

  peek(ahead = 0): Token {
    return this.#all[Math.min(this.#index + ahead, this.#all.length - 1)] as Token;
  }

  next(): Token {
    const token = this.peek();
    this.#index++;
    return token;
  }

  /** Whether the token is this operator or word. */
  is(text: string, ahead = 0): boolean {
    const token = this.peek(ahead);
    return token.text === text && token.type !== 'text';
  }

  /** Takes these tokens if they all come next. */
  skip(...texts: string[]): boolean {
    if (!texts.every((text, ahead) => this.is(text, ahead))) return false;
    this.#index += texts.length;
    return true;
  }

  /** Takes whichever of these comes next. */
  skipAny(texts: readonly string[]): string | undefined {
    return texts.find((text) => this.skip(text));
  }

  expect(text: string): void {
    if (!this.skip(text)) throw this.unexpected(text);
  }

  name(): string {
    if (this.peek().type !== 'name') throw this.unexpected('a name');
    return this.next().text;
  }

  unexpected(expected: string): Fault {
    const { type, text, at } = this.peek();
    // A literal may be a secret.
    const found = {
      end: 'the end of the file',
      literal: 'a value',
      text: 'text',
      name: text,
      mark: text,
    };
    return new Fault(`expected ${expected} but found ${found[type]}`, at);
  }

  /** Whether this name was used from the token `since` on. */
  mentioned(name: string, since: number): boolean {
    return this.#all
      .slice(since, this.#index)
      .some(({ type, text }) => type === 'name' && text === name);
  }

  nested<T>(parse: () => T): T {
    if (++this.#depth > MAX_NESTING) {
      throw new Fault(`this is nested deeper than the limit of ${MAX_NESTING} levels`, this.at);
    }
    const result = parse();
    this.#depth--;
    return result;
  }

  /** Items up to `closer`, with commas between them and perhaps one after. */
  separated<T>(closer: string, parseItem: () => T): T[] {
    const items: T[] = [];
    while (!this.skip(closer)) {
      if (items.length > 0 && !this.skip(',')) throw this.unexpected(`a comma or ${closer}`);
      if (items.length > 0 && this.skip(closer)) break;
      items.push(parseItem());
    }
    return items;
  }
}
