// YAML text to a syntax tree, with errors in words that say what to mend.
import type { CST, Document, LineCounter, ParsedNode, YAMLError } from 'yaml';
import { invalid } from '../problems.js';
import { lineAt, type Source } from '../text.js';
import { MAX_DEPTH } from '../values.js';
import { yaml } from './library.js';
import { reindent } from './reindent.js';

export const TOO_DEEP = `this is nested deeper than the limit of ${MAX_DEPTH} levels`;

/** A no-break space or the like, as indentation or after a dash or a key's colon. */
export const HAS_FALSE_SPACE = /^(?:[ -]*|[ -]*[^\s:]+:)[^\S \t\n]/;
export const FALSE_SPACE = 'this line has a no-break space where YAML needs a plain one';

// The library takes some 500 bytes for each, and running out of memory can't be caught.
const MAX_TOKENS = 2_000_000;

export interface Syntax {
  text: string;
  root: ParsedNode | null;
  lineOf(offset: number): number;
}

const MISSING_COLON = 'a colon is missing after the key, or the line is indented wrongly';
const TAB = 'a tab is used for indentation; YAML takes only spaces';
const CAUSES: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: TAB,
  MULTILINE_IMPLICIT_KEY: MISSING_COLON,
  BLOCK_AS_IMPLICIT_KEY:
    'a value is followed by a colon; quote the value, or check the indentation of the next line',
  BAD_DQ_ESCAPE: 'unknown backslash escape in double quotes; use single quotes',
  BAD_SCALAR_START: 'a value that starts with this character must be quoted',
};

/** What editors and pasting leave on a line. The library tells only of the damage that follows. */
const SLIPS: [line: RegExp, cause: string][] = [
  [HAS_FALSE_SPACE, FALSE_SPACE],
  [/^ *[\u2010-\u2015\u2212] /, 'this line starts with a typographic dash; YAML needs a plain -'],
  [/^```/, 'this line is a Markdown code fence; remove it'],
];

// Some of the library's messages cite the text, which may be a secret.
function causeOf({ code, message }: YAMLError): string {
  if (message.startsWith('Implicit map keys need')) return MISSING_COLON;
  const words = message.replace(/: .*/s, '');
  return CAUSES[code] ?? `invalid YAML: ${words[0]?.toLowerCase()}${words.slice(1)}`;
}

function* tokens(text: string, lines: LineCounter, source: Source): Generator<CST.Token> {
  const { Lexer, Parser } = yaml();
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    if (++count > MAX_TOKENS) {
      const cause = `the file passes the limit of ${MAX_TOKENS} YAML tokens; split it`;
      throw invalid(source.originOf(lines.lineStarts.length), cause);
    }
    yield* parser.next(lexeme);
    // The stack also holds the document and the scalar at hand.
    if (parser.stack.length > MAX_DEPTH + 2) {
      throw invalid(source.originOf(lines.lineStarts.length), TOO_DEEP);
    }
  }
  yield* parser.end();
}

// The library reports where it gave up, which may be the end of the file.
function startOfUnclosed(document: Document, text: string): number | undefined {
  const { isScalar, visit } = yaml();
  let found: number | undefined;
  visit(document, {
    Value(_, node) {
      const [start = 0, end = 0] = node.range ?? [];
      const opens = isScalar(node) || node.flow ? '"\'[{'.indexOf(text.charAt(start)) : -1;
      if (opens < 0 || end === start || text.slice(start + 1, end).endsWith('"\']}'.charAt(opens)))
        return undefined;
      found = start;
      return visit.BREAK;
    },
  });
  return found;
}

function attempt(text: string, source: Source): Syntax & { fault?: [line: number, cause: string] } {
  const { Composer, LineCounter } = yaml();
  const lines = new LineCounter();
  const lineOf = (offset: number): number => lines.linePos(offset).line;
  // The library's own check for duplicate keys takes quadratic time.
  const composer = new Composer({ schema: 'failsafe', uniqueKeys: false, resolveKnownTags: false });
  const [document, second] = composer.compose(tokens(text, lines, source), true, text.length);
  const syntax = { text, root: document?.contents ?? null, lineOf };
  // Salt takes a comment straight after a quote or a bracket.
  const errors = document?.errors.filter(({ message }) => !message.startsWith('Comments must be'));
  const error = errors?.find(({ code }) => code === 'TAB_AS_INDENT') ?? errors?.[0];
  if (document && error && /^Missing closing|^Flow .* end with/.test(error.message)) {
    const start = startOfUnclosed(document, text) ?? error.pos[0];
    const closer = { '[': ']', '{': '}' }[text.charAt(start)] ?? 'a quote';
    return { ...syntax, fault: [lineOf(start), `what opens here is never closed with ${closer}`] };
  }
  if (error) {
    const offset = Math.min(error.pos[0], text.trimEnd().length);
    // In or after a block of text, the library takes a tab for a line that is too short.
    const isTab =
      error.message.startsWith('Block scalar') &&
      /^ *\t/.test(text.slice(text.lastIndexOf('\n', offset - 1) + 1));
    return { ...syntax, fault: [lineOf(offset), isTab ? TAB : causeOf(error)] };
  }
  if (!second) return syntax;
  return { ...syntax, fault: [lineOf(second.range[0]), 'a second YAML document starts here'] };
}

function refuseControlCharacters({ text, originOf }: Source): void {
  const offset = text.search(/[^\P{Cc}\t\n\r\x85]/u);
  if (offset < 0) return;
  const name = `U+${text.charCodeAt(offset).toString(16).toUpperCase().padStart(4, '0')}`;
  throw invalid(
    originOf(lineAt(text, offset)),
    `YAML does not allow the control character ${name}`,
  );
}

export function parseSyntax(source: Source): Syntax {
  refuseControlCharacters(source);
  const strict = attempt(source.text, source);
  if (!strict.fault) return strict;
  const mended = reindent(source.text);
  const lenient = mended === source.text ? strict : attempt(mended, source);
  if (!lenient.fault) return lenient;
  // If it goes wrong on a line that was indented, a stray quote has swallowed the lines before it.
  const lineIn = (text: string): string | undefined =>
    text.split('\n')[(lenient.fault?.[0] ?? 0) - 1];
  const [line, cause] = lineIn(mended) === lineIn(source.text) ? lenient.fault : strict.fault;
  const written = source.text.split('\n')[line - 1] ?? '';
  const slip = SLIPS.find(([pattern]) => pattern.test(written));
  throw invalid(source.originOf(line), slip?.[1] ?? cause);
}
