// What a template prints, and for each line of it the line that printed it.
import { type EmptyValues, isBlankText, MAX_PATH } from '../empty-values.js';
import { mergeOrigins, type Origin, type Unsupported } from '../problems.js';
import { HIDDEN } from '../secrets.js';
import { MAX_FILE_BYTES, type Source } from '../text.js';
import { spendText } from './run.js';

const MAX_PIECES_OF_PATH = 32;

interface Piece {
  text: string;
  at: Origin;
  /** Template text, whose lines are lines of its file, unlike those of a printed value. */
  verbatim: boolean;
}

function lineOrigins(pieces: Piece[]): Origin[] {
  const origins: Origin[] = [];
  let [line, blank] = [0, true];
  for (const { text, at, verbatim } of pieces) {
    for (const [index, part] of text.split('\n').entries()) {
      if (index > 0) [line, blank] = [line + 1, true];
      const earlier = origins[line];
      const own = verbatim ? { file: at.file, line: at.line + index } : at;
      // A line belongs to whatever printed its first word.
      const origin = blank || !earlier ? own : earlier;
      origins[line] = mergeOrigins(mergeOrigins(origin, at), earlier);
      blank &&= part.trim() === '';
    }
  }
  return origins;
}

export class Output {
  readonly #pieces: Piece[] = [];
  #length = 0;
  /** Whether any of it came from the pillar. */
  secret = false;
  unknown: Unsupported | undefined;

  constructor(private readonly emptyValues: EmptyValues) {}

  write(text: string, at: Origin, verbatim: boolean): void {
    if (!verbatim && isBlankText(text) && this.#pieces.at(-1)?.text.endsWith('/'))
      this.emptyValues.addLine(this.#lastLine());
    this.append(text, at, verbatim);
  }

  /** As `write`, for text that is not the template's doing. */
  append(text: string, at: Origin, verbatim: boolean): void {
    this.#length += text.length;
    spendText(this.#length > MAX_FILE_BYTES ? this.#length : text.length);
    this.secret ||= at.secret === true;
    this.unknown ??= at.unknown;
    this.#pieces.push({ text, at, verbatim });
  }

  #lastLine(): string {
    const text = this.#pieces
      .slice(-MAX_PIECES_OF_PATH)
      .map(({ text }) => text.slice(-MAX_PATH))
      .join('');
    return text.slice(text.lastIndexOf('\n') + 1);
  }

  get text(): string {
    return this.#pieces.map(({ text }) => text).join('');
  }

  /** `start` stands in when nothing was printed. */
  toSource(start: Origin): Source {
    let origins: Origin[] | undefined;
    return {
      text: this.text,
      withoutSecrets: () =>
        this.#pieces
          .map(({ text, at }) => (at.secret ? text.replace(/\S.*/g, HIDDEN) : text))
          .join(''),
      originOf: (line, lastLine = line) => {
        origins ??= lineOrigins(this.#pieces);
        return origins
          .slice(line, lastLine)
          .reduce(mergeOrigins, origins[line - 1] ?? origins.at(-1) ?? start);
      },
    };
  }
}
