// Template text to tokens, each with its line.
import { type Origin, quote } from '../problems.js';
import { float, type Scalar, whole } from '../values.js';
import { Fault } from './run.js';

export interface Token {
  /** A `mark` is an operator or one of `{{`, `}}`, `{%` and `%}`. */
  type: 'text' | 'name' | 'literal' | 'mark' | 'end';
  text: string;
  value?: Scalar;
  at: Origin;
}

/** Jinja's `trim_blocks` and `lstrip_blocks`. */
export interface Trimming {
  trimBlocks: boolean;
  lstripBlocks: boolean;
}

const DIGITS = String.raw`\d+(?:_\d+)*`;
const OPENING = /\{([{%#])([-+]?)/g;
const RAW = /\s*raw\s*(?:-%\}\s*|%\})/y;
const END_RAW = /\{%([-+]?)\s*endraw\s*(?:-%\}\s*|\+?%\})/g;
const END_COMMENT = /-#\}\s*|#\}/g;
const CLOSING = { '{': /-\}\}\s*|\}\}/y, '%': /-%\}\s*|\+?%\}/y };
const NEWLINE = /\n/y;
const SPACE = /\s*/y;
const NAME = /[\p{ID_Start}_]\p{ID_Continue}*/uy;
const FLOAT = new RegExp(
  String.raw`(?<!\.)${DIGITS}(?:(?:\.${DIGITS})?e[-+]?${DIGITS}|\.${DIGITS})`,
  'iy',
);
const INTEGER = /0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*/iy;
const STRING = /'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*"/sy;
const OPERATOR = /\*\*|\/\/|[=!<>]=|[-+*/%~[\](){}=.:|,<>]/y;
const CLOSERS: Record<string, string> = { '(': ')', '[': ']', '{': '}' };
const ESCAPES: Record<string, string> = {
  '\n': '',
  '\\': '\\',
  "'": "'",
  '"': '"',
  a: '\x07',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
};

function unescapeString(body: string): string {
  const escapes = /\\(?:([0-7]{1,3})|(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00[\da-fA-F]{6})|(.))/gs;
  return body.replace(escapes, (match, octal?: string, hex?: string, letter = '') => {
    if (octal) return String.fromCharCode(Number.parseInt(octal, 8));
    if (hex) return String.fromCodePoint(Number.parseInt(hex.slice(1), 16));
    return ESCAPES[letter] ?? match;
  });
}

class Lexer {
  readonly tokens: Token[] = [];
  readonly #source: string;
  #offset = 0;
  #at: Origin;
  #nextNewline: number;

  constructor(
    source: string,
    file: string,
    private readonly trimming: Trimming,
  ) {
    this.#source = source;
    this.#at = { file, line: 1 };
    this.#nextNewline = source.indexOf('\n');
    for (let open = this.#find(OPENING); open; open = this.#find(OPENING)) {
      this.#text(open.index, open[1] === '{' ? open[2] || '+' : open[2]);
      const at = this.#at;
      this.#advance(open.index + open[0].length);
      if (open[1] === '#') this.#comment(at);
      else if (open[1] === '%' && this.#take(RAW)) this.#raw(at);
      else this.#tag(open[1] === '%' ? '%' : '{', at);
    }
    this.#text(source.length, '+');
    this.tokens.push({ type: 'end', text: '', at: this.#at });
  }

  #advance(offset: number): void {
    let { line } = this.#at;
    for (; this.#nextNewline >= 0 && this.#nextNewline < offset; line++) {
      this.#nextNewline = this.#source.indexOf('\n', this.#nextNewline + 1);
    }
    if (line !== this.#at.line) this.#at = { file: this.#at.file, line };
    this.#offset = offset;
  }

  #find(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#offset;
    return pattern.exec(this.#source);
  }

  #take(pattern: RegExp): string | undefined {
    const text = this.#find(pattern)?.[0];
    if (text) this.#advance(this.#offset + text.length);
    return text;
  }

  /** `sign` is that of the tag which follows. */
  #text(end: number, sign: string | undefined): void {
    const all = this.#source.slice(this.#offset, end);
    let text = sign === '-' ? all.trimEnd() : all;
    if (!sign && this.trimming.lstripBlocks) {
      const lineStart = all.lastIndexOf('\n') + 1;
      const startsLine = lineStart > 0 || (this.#source[this.#offset - 1] ?? '\n') === '\n';
      if (startsLine && all.slice(lineStart).trim() === '') text = all.slice(0, lineStart);
    }
    if (text) this.tokens.push({ type: 'text', text, at: this.#at });
    this.#advance(end);
  }

  /** After the end of a comment or a statement. */
  #trimNewline(): void {
    const [sign, , brace] = this.#source.slice(this.#offset - 3, this.#offset);
    if (this.trimming.trimBlocks && brace === '}' && sign !== '+') this.#take(NEWLINE);
  }

  #comment(at: Origin): void {
    const end = this.#find(END_COMMENT);
    if (!end) throw new Fault('this {# comment is never closed with #}', at);
    this.#advance(end.index + end[0].length);
    this.#trimNewline();
  }

  #raw(at: Origin): void {
    const end = this.#find(END_RAW);
    if (!end) throw new Fault('this {% raw %} is never closed with {% endraw %}', at);
    this.#text(end.index, end[1]);
    this.#advance(end.index + end[0].length);
    this.#trimNewline();
  }

  #tag(kind: '{' | '%', start: Origin): void {
    const [opening, closing] = kind === '%' ? ['{%', '%}'] : ['{{', '}}'];
    this.tokens.push({ type: 'mark', text: opening, at: start });
    const awaited: string[] = [];
    for (;;) {
      this.#take(SPACE);
      const at = this.#at;
      if (awaited.length === 0 && this.#take(CLOSING[kind])) {
        this.tokens.push({ type: 'mark', text: closing, at });
        if (kind === '%') this.#trimNewline();
        return;
      }
      if (this.#offset === this.#source.length) {
        throw new Fault(`this ${opening} is never closed with ${closing}`, start);
      }
      const token = this.#word(at);
      this.tokens.push(token);
      if (token.type !== 'mark') continue;
      const closer = CLOSERS[token.text];
      if (closer) awaited.push(closer);
      if (!')]}'.includes(token.text)) continue;
      const expected = awaited.pop() ?? closing;
      if (expected !== token.text) {
        throw new Fault(`expected ${expected} but found ${token.text}`, at);
      }
    }
  }

  #word(at: Origin): Token {
    const literal = (text: string, value: Scalar): Token => ({ type: 'literal', text, value, at });
    let text = this.#take(NAME);
    if (text) return { type: 'name', text, at };
    text = this.#take(OPERATOR);
    if (text) return { type: 'mark', text, at };
    text = this.#take(STRING);
    if (text) return literal(text, unescapeString(text.slice(1, -1)));
    text = this.#take(FLOAT);
    if (text) return literal(text, float(Number(text.replaceAll('_', ''))));
    text = this.#take(INTEGER);
    if (text) return literal(text, whole(BigInt(text.replaceAll('_', ''))));
    const character = this.#source.charAt(this.#offset);
    if (`'"`.includes(character)) throw new Fault('this string is never closed', at);
    throw new Fault(`unexpected character ${quote(character)} in a template tag`, at);
  }
}

export function tokenize(source: string, file: string, trimming: Trimming): Token[] {
  return new Lexer(source, file, trimming).tokens;
}
