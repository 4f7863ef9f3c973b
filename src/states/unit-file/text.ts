// Writes the text of a unit file so that systemd reads each value back as it was given. Pure.
import { expected, type Field, invalidField, record } from '../../base/fields.js';
import { busString, isPlainObject } from '../../systemd/dbus/encode.js';
import { settingText, splitWords } from '../../systemd/unit-settings.js';

/** Text in which systemd expands specifiers such as `%i` and, in a command, `$VARIABLES`. */
export interface RawText {
  readonly raw: string;
}

/** One value of a setting. */
export type UnitValue = string | number | bigint | boolean | RawText;

/** A list is argv for `Exec…=`, and else repeats the key. `Environment` also takes an object. */
export type UnitSetting =
  | UnitValue
  | readonly (UnitValue | readonly UnitValue[])[]
  | Readonly<Record<string, UnitValue>>
  | undefined;

/** Settings by section and key, such as `{ Service: { MemoryMax: '64M' } }`. */
export type UnitSections = Readonly<
  Record<string, Readonly<Record<string, UnitSetting>> | undefined>
>;

interface Word {
  text: string;
  isRaw: boolean;
}

const COMMAND = /^Exec(Condition|Reload(Post)?|(Start|Stop)(Pre|Post)?)$/;
// systemd splits these into words, and removes quotes.
const PATH_LIST =
  /^((ReadWrite|ReadOnly|Inaccessible|Exec|NoExec|Bind|BindReadOnly)Paths|(Requires|Wants)MountsFor|(Runtime|State|Cache|Logs|Configuration)Directory|TemporaryFileSystem|Symlinks)$/;
const WITH_ESCAPES = /^(StandardInputText|SetCredential)$/;
const PREFIXES = /^[-@+!:|]*/;
const NAME = /^[A-Za-z][\w-]*$/;
const MAX_LINE_BYTES = 2 ** 20 - 1;

// Marked, since `{ raw: 'x' }` may also be an environment with one variable.
const IS_RAW = Symbol.for('hoststate.raw');

export function raw(text: string): RawText {
  return Object.freeze({ raw: busString(text, 'text'), [IS_RAW]: true });
}

const isRaw = (value: unknown): value is RawText => isPlainObject(value) && IS_RAW in value;

function wordOf(key: string, value: unknown, name: string): Word {
  if (isRaw(value)) return { text: value.raw, isRaw: true };
  const text = settingText(key, value);
  if (text === undefined) throw expected(name, 'a string, number or boolean', value);
  return { text: busString(text, name), isRaw: false };
}

// A percentage is no specifier, and its settings do not expand `%%`.
function withoutSpecifiers({ text, isRaw }: Word): string {
  return isRaw || /^[\d.]+%$/.test(text) ? text : text.replaceAll('%', '%%');
}

const hexEscape = (character: string): string =>
  `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`;

function quote(text: string): string {
  if (/^[\w@%+=:,./$-]+$/.test(text)) return text;
  return `"${text.replace(/["\\]/g, '\\$&').replace(/[^ -~\x80-\uffff]/g, hexEscape)}"`;
}

function argument(word: Word): string {
  const text = withoutSpecifiers(word);
  return quote(word.isRaw ? text : text.replaceAll('$', '$$$$'));
}

function commandLine([program, ...args]: Word[], name: string, prefixes = ''): string {
  if (!program) return '';
  if (program.text === '') throw invalidField(name, 'must start with a program');
  if (!program.isRaw && program.text.match(PREFIXES)?.[0]) {
    throw invalidField(name, `starts with "${program.text[0]}"; give a prefix with unitFile.raw`);
  }
  // Variables are expanded in argv[0], but not in the path, so the two are then given apart.
  const isApart = !program.isRaw && program.text.includes('$') && !prefixes.includes('@');
  const first = quote(`${prefixes}${isApart ? '@' : ''}${withoutSpecifiers(program)}`);
  return [first, ...(isApart ? [program, ...args] : args).map(argument)].join(' ');
}

function plain(text: string, name: string): string {
  if (/[\n\r]/.test(text))
    throw invalidField(name, "must be one line: this setting can't hold more");
  if (/^[ \t]|[ \t]$/.test(text))
    throw invalidField(name, 'must not start or end with a space: systemd would drop it');
  if (text.replaceAll('\\\\', '').endsWith('\\'))
    throw invalidField(
      name,
      'must not end with a backslash: systemd would join the next line to it',
    );
  return text;
}

function command(key: string, value: unknown, name: string): string {
  if (Array.isArray(value))
    return commandLine(
      value.map((one) => wordOf(key, one, name)),
      name,
    );
  const { text, isRaw } = wordOf(key, value, name);
  if (isRaw) return plain(text, name);
  const prefixes = PREFIXES.exec(text)?.[0] ?? '';
  // `$` is escaped here, so the prefix that turns variables off is left out.
  const words = splitWords(text.slice(prefixes.length), name).map((one) => ({ text: one, isRaw }));
  return commandLine(words, name, prefixes.replaceAll(':', ''));
}

const quotePath = (text: string): string =>
  /[\s"'\\]/.test(text) ? `"${text.replace(/["\\]/g, '\\$&')}"` : text;

function setting(key: string, word: Word, name: string): string {
  const text = withoutSpecifiers(word);
  if (text === '') return '';
  if (key === 'Environment') {
    if (!word.isRaw && !/^[A-Za-z_]\w*=/.test(text))
      throw invalidField(name, 'must be NAME=value, with only letters, digits and _ in the name');
    return quote(text);
  }
  if (WITH_ESCAPES.test(key)) {
    // Only the name of a credential may have specifiers.
    const escaped = key === 'SetCredential' ? word.text : text;
    return escaped.replace(/\\|^ | $|[^ -~\x80-\uffff]/g, hexEscape);
  }
  if (!PATH_LIST.test(key)) return plain(text, name);
  if (/[\n\r]/.test(text)) return plain(text, name);
  // A colon in quotes would be part of the source of a bind.
  if (key.startsWith('Bind')) return text.split(':').map(quotePath).join(':');
  // This one is unescaped twice: as a word, and when its options are split off.
  return quotePath(key === 'TemporaryFileSystem' ? text.replaceAll('\\', '\\\\') : text);
}

function valuesOf(key: string, value: unknown, name: string): string[] {
  if (COMMAND.test(key)) {
    const isMany = Array.isArray(value) && value.some(Array.isArray);
    return (isMany ? value : [value]).map((one) => command(key, one, name));
  }
  if (key === 'Environment' && isPlainObject(value) && !isRaw(value)) {
    return Object.entries(value).map(([variable, one]) => {
      const word = wordOf(key, one, `${name}.${variable}`);
      if (!/^[A-Za-z_]\w*$/.test(variable)) throw expected(name, 'names of variables', variable);
      return setting(key, { ...word, text: `${variable}=${word.text}` }, name);
    });
  }
  const list = Array.isArray(value) ? value : [value];
  return list.map((one) => setting(key, wordOf(key, one, name), name));
}

function definedEntries(given: unknown, name: string): [string, unknown][] {
  const entries = Object.entries(record(given, name)).filter(([, value]) => value !== undefined);
  const odd = entries.find(([key]) => !NAME.test(key));
  if (odd) throw expected(`a key of ${name}`, 'made of letters, digits, - and _', odd[0]);
  return entries;
}

/** Checks the sections, and gives the text of the file. */
export const sectionsField: Field<string> = (given, field) => {
  const sections = definedEntries(given, field).map(([section, settings]) => {
    let text = `[${section}]\n`;
    for (const [key, value] of definedEntries(settings, `${field}.${section}`)) {
      const name = `${field}.${section}.${key}`;
      for (const one of valuesOf(key, value, name)) {
        const line = `${key}=${one}\n`;
        if (Buffer.byteLength(line) > MAX_LINE_BYTES)
          throw invalidField(name, 'is longer than 1 MiB');
        text += line;
      }
    }
    return text;
  });
  // To systemd, an empty file is a mask.
  if (sections.length === 0) throw invalidField(field, 'must have at least one section');
  return sections.join('\n');
};
