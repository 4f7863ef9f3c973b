// Reads a list of option words into what they mean.
import { pathToBytes } from '../base/bytes.js';
import { expected, type Field, invalidField } from '../base/fields.js';
import type { Propagation } from '../host/mountinfo.js';
import { findValue, keyOf, splitWords } from '../host/option-words.js';
import { isSecret, redactWord } from './secrets.js';
import { meaningOf, PER_SUPERBLOCK } from './words.js';

/** mount(8)'s option words: a list, or one string with commas. */
export type OptionWords = string | readonly string[];

// The kernel silently cuts the data at one page, and the smallest page has 4096 bytes.
export const MAX_DATA_BYTES = 4095;
// Room for the 500 layers that an overlay can have.
const MAX_OPTION_CHARACTERS = 150_000;

export interface MountOptions {
  /** As given. */
  words: readonly string[];
  /** The MS_* flags that are set, and those that a word sets or clears. */
  flags: number;
  mentioned: number;
  bind: 'bind' | 'rbind' | undefined;
  propagation: { type: Propagation; recursive: boolean }[];
  /** For the filesystem. */
  data: string[];
  /** For fstab's readers; the kernel never sees them. */
  userspace: string[];
  loop: { forced: boolean; offset: number; sizeLimit: number };
}

function wordsOfItem(item: unknown, name: string): string[] {
  if (typeof item !== 'string') throw expected(name, 'a list of strings', item);
  if (/^pass(word)?2?=/.test(item)) return [item.replaceAll(',', ',,')];
  const words = splitWords(item);
  if (words.slice(0, -1).some((word) => word.includes('='))) {
    const problem = `has a comma in the value of ${keyOf(words.find((word) => word.includes('=')) ?? '')}`;
    throw invalidField(
      name,
      `${problem}, which would start another option; list each one by itself`,
    );
  }
  return words;
}

/** A size as the kernel and mount(8) read it, in bytes: `64m`, `1GiB`, `0x100`. */
export function parseSize(size: string): number | undefined {
  const match = /^(0x[\da-f]+|\d+)(?:([kmgtpe])(ib|b)?)?$/i.exec(size);
  if (!match) return undefined;
  const [, digits = '', unit, suffix] = match;
  const amount = /^0\d/.test(digits) ? Number.parseInt(digits, 8) : Number(digits);
  const power = unit ? 'kmgtpe'.indexOf(unit.toLowerCase()) + 1 : 0;
  return amount * (suffix?.length === 1 ? 1000 : 1024) ** power;
}

function readLoop(userspace: string[], name: string): MountOptions['loop'] {
  const size = (key: string): number => {
    const value = findValue(userspace, key);
    const bytes = value === undefined ? 0 : parseSize(value);
    if (bytes === undefined || !Number.isSafeInteger(bytes)) {
      throw invalidField(name, `has ${key}=${value}, which is not a size`);
    }
    return bytes;
  };
  const forced = userspace.some((word) => /^(loop|offset|sizelimit)$/.test(keyOf(word)));
  return { forced, offset: size('offset'), sizeLimit: size('sizelimit') };
}

export function parseWords(words: readonly string[], name = 'options'): MountOptions {
  const options: Omit<MountOptions, 'loop'> = {
    words,
    flags: 0,
    mentioned: 0,
    bind: undefined,
    propagation: [],
    data: [],
    userspace: [],
  };
  for (const word of words) {
    const meaning = meaningOf(word);
    if (meaning.is === 'flag') {
      options.flags = (options.flags | meaning.set) & ~meaning.clear;
      options.mentioned |= meaning.set | meaning.clear;
      if (meaning.alsoUserspace) options.userspace.push(word);
    } else if (meaning.is === 'bind') {
      options.bind = meaning.recursive || options.bind === 'rbind' ? 'rbind' : 'bind';
    } else if (meaning.is === 'propagation') {
      options.propagation.push(meaning);
    } else if (meaning.is === 'refused') {
      throw invalidField(name, `can't hold "${keyOf(word)}": ${meaning.why}`);
    } else if (meaning.is !== 'nothing') {
      options[meaning.is].push(word);
    }
  }
  return { ...options, loop: readLoop(options.userspace, name) };
}

export const NO_OPTIONS: MountOptions = parseWords([]);

export function checkDataLength(data: string, name = 'options'): string {
  const bytes = data.length * 3 > MAX_DATA_BYTES ? pathToBytes(data).length : 0;
  if (bytes > MAX_DATA_BYTES) {
    throw invalidField(name, `is too long: ${bytes} bytes, and the kernel takes ${MAX_DATA_BYTES}`);
  }
  return data;
}

/** A word such as `lowerdir+=DIR`, which exists so that a list can be given to the kernel in parts. */
const isPartOfList = (word: string): boolean => /^\w+\+=/.test(word);

/** Whether these are too long for mount(2), and are meant to be given one at a time. */
export function needsFsconfig(data: readonly string[]): boolean {
  return data.some(isPartOfList) && pathToBytes(data.join(',')).length > MAX_DATA_BYTES;
}

/** Data words as fsconfig(2) takes them: one at a time, so without what protects a comma. */
export function toParameters(data: readonly string[]): string[] {
  return data.map((word) =>
    /^pass(word)?2?=/.test(word)
      ? word.replaceAll(',,', ',')
      : word.replace(/^(\w*context)="(.*)"$/s, '$1=$2'),
  );
}

export function isIgnoredByBind(word: string): boolean {
  const meaning = meaningOf(word);
  return meaning.is === 'data' || (meaning.is === 'flag' && (meaning.set & PER_SUPERBLOCK) !== 0);
}

// The kernel ignores them in silence, and the bind would not be what was asked for.
function refuseDropped({ words, bind }: MountOptions, name: string): void {
  const dropped = bind && words.find(isIgnoredByBind);
  if (dropped) {
    const why = 'it belongs to the filesystem; give it where that is mounted';
    throw invalidField(name, `has "${redactWord(dropped)}", which a bind would ignore: ${why}`);
  }
  const recursive =
    !bind && words.find((word) => /=(recursive|vfs)$/.test(word) && meaningOf(word).is === 'flag');
  if (recursive) throw invalidField(name, `has "${recursive}", which needs bind or rbind`);
}

function checkWord(word: string, name: string): void {
  if (word.includes('\0')) throw invalidField(name, 'must not contain a NUL byte');
  if (isSecret(word)) return;
  if (word.split('"').length % 2 === 0)
    throw invalidField(name, `has an unclosed quote in ${word}`);
  if (/\s/.test(keyOf(word))) {
    const shown = JSON.stringify(redactWord(word.trim()));
    throw invalidField(
      name,
      `has white space in or around ${shown}; separate options by a comma alone`,
    );
  }
}

function readOptions(value: unknown, name: string): MountOptions {
  if (typeof value !== 'string' && !Array.isArray(value)) {
    throw expected(name, 'a list of words or a string with commas', value);
  }
  if (String(value).length > MAX_OPTION_CHARACTERS) {
    throw invalidField(name, `is too long: it has over ${MAX_OPTION_CHARACTERS} characters`);
  }
  const words =
    typeof value === 'string'
      ? splitWords(value)
      : value.flatMap((item) => wordsOfItem(item, name));
  for (const word of words) checkWord(word, name);
  // They are joined by commas for the kernel and for fstab, and must part there as they do here.
  const merged = splitWords(words.join()).find((word, index) => word !== words[index]);
  if (merged !== undefined)
    throw invalidField(name, `has ${keyOf(merged)}, which would swallow the option after it`);
  const options = parseWords(words, name);
  refuseDropped(options, name);
  if (!needsFsconfig(options.data)) checkDataLength(options.data.join(','), name);
  return options;
}

// Many mounts are declared with the same few options.
const REMEMBERED = 64;
const recentlyRead = new Map<string, MountOptions>();

export const optionsField: Field<MountOptions> = (value, name) => {
  const isWords = Array.isArray(value) && value.every((word) => typeof word === 'string');
  if (typeof value !== 'string' && !isWords) return readOptions(value, name);
  // No JSON of a string or a list starts with a letter.
  const key = typeof value === 'string' && value >= 'a' ? value : JSON.stringify(value);
  const known = recentlyRead.get(key);
  if (known) return known;
  const options = readOptions(value, name);
  if (recentlyRead.size === REMEMBERED) recentlyRead.clear();
  if (!options.words.some(isSecret)) recentlyRead.set(key, options);
  return options;
};
