// Compares a filesystem's options by meaning, from a few facts about how the kernel shows them.
import type { MountEntry } from '../mountinfo.js';
import { parseSize } from '../options.js';
import { redactWord, redactWords } from '../secrets.js';
import { keyOf, meaningOf, valueIn } from '../words.js';
import type { Difference, Filesystem, MountHistory } from './filesystem.js';

export interface OptionRules {
  /** Another spelling of a word, as the kernel would show it. */
  respell?(word: string): string;
  /**
   * The defaults of options that are shown whenever they differ from them, and that only a user
   * changes. For these, not declared means default.
   */
  defaults?: readonly string[] | (() => readonly string[]);
  /** Defaults that the kernel may change by itself: used only to undo what we set. */
  resets?: readonly string[];
  /** Whether a remount changes this setting. All by default. */
  remounts?(setting: string): boolean;
  /** Settings that are compared elsewhere, or never. */
  ignored?: RegExp;
  /** Every option of the live mount, where mountinfo leaves some out. */
  allOptions?(entry: MountEntry): readonly string[] | undefined;
}

/** What a word sets: `discard`, `nodiscard` and `discard=async` set the same. */
export function settingOf(word: string): string {
  const setting = keyOf(word).replace(/^no_?/, '');
  return /^inode(32|64)$/.test(setting) ? 'inode' : setting;
}

function bySetting(
  words: readonly string[],
  canonical: (word: string) => string,
): Map<string, string> {
  return new Map(words.map((word) => [settingOf(canonical(word)), word]));
}

export function shownData({ superOptions }: MountEntry): string[] {
  return superOptions.filter((word) => meaningOf(word).is === 'data');
}

/** How the live mount shows the setting of `word`; null if it does not. */
export function shownFor(filesystem: Filesystem, entry: MountEntry, word: string): string | null {
  const setting = settingOf(filesystem.canonical(word));
  return bySetting(shownData(entry), filesystem.canonical).get(setting) ?? null;
}

function plainValue(word: string): string {
  const value = valueIn(word)?.replace(/^"(.*)"$/s, '$1');
  if (value === undefined) return word;
  const key = keyOf(word);
  const isOctal = /(mode|mask)$/.test(key) && /^[0-7]+$/.test(value);
  return `${key}=${isOctal ? Number.parseInt(value, 8).toString(8) : (parseSize(value) ?? value)}`;
}

export function byRules(rules: OptionRules): Pick<Filesystem, 'canonical' | 'compare'> {
  const canonical = (word: string): string => plainValue(rules.respell?.(word) ?? word);
  const index = (words: readonly string[] = []): Map<string, string> => bySetting(words, canonical);
  const same = (a: string | undefined, b: string | undefined): boolean =>
    a === b || (a !== undefined && b !== undefined && canonical(a) === canonical(b));

  function compare(
    data: readonly string[],
    entry: MountEntry,
    history: MountHistory | undefined,
  ): Difference[] {
    const wanted = index(data);
    const shown = index(shownData(entry));
    const defaults = index(
      typeof rules.defaults === 'function' ? rules.defaults() : rules.defaults,
    );
    const given = history && index(history.data);
    const live = wanted.size > 0 || given ? index(rules.allOptions?.(entry)) : undefined;
    const differences: Difference[] = [];
    const differ = (
      setting: string,
      from: string | undefined,
      to: string | undefined,
      cure = to,
    ): void => {
      if (rules.ignored?.test(setting)) return;
      differences.push({
        from,
        to,
        remountWith: rules.remounts?.(setting) === false ? undefined : cure,
      });
    };

    for (const [setting, word] of wanted) {
      const found = shown.get(setting) ?? live?.get(setting) ?? defaults.get(setting);
      const stored = redactWord(word);
      // A bare word such as `compress` leaves the value to the filesystem.
      if (same(found, word) || keyOf(shown.get(setting) ?? '') === canonical(word)) continue;
      if (history?.shownAs[stored] === (shown.get(setting) ?? null) && !live?.has(setting))
        continue;
      if (history?.shownAs[stored] && history.shownAs[stored] === shown.get(setting)) continue;
      if (found !== undefined) differ(setting, found, word);
      else if (given && !same(given.get(setting), stored))
        differ(setting, given.get(setting), word);
    }

    for (const [setting, word] of shown) {
      const usual = defaults.get(setting);
      if (!wanted.has(setting) && usual && !same(usual, word))
        differ(setting, word, undefined, usual);
    }
    for (const [setting, word] of given ?? []) {
      if (wanted.has(setting) || defaults.has(setting)) continue;
      const reset = index(rules.resets).get(setting);
      const found = shown.get(setting);
      // What is not shown, though it was once or is in the full list, is back at its default.
      const isAtDefault = !!history?.shownAs[word] || !!live?.has(setting);
      const isUndone = found === undefined ? isAtDefault : same(found, reset);
      if (!isUndone && !same(word, reset)) differ(setting, word, undefined, reset);
    }
    return differences;
  }

  return { canonical, compare };
}

/** The history after a mount or remount with `data`. `before` is the mount before a remount. */
export function historyOf(
  filesystem: Filesystem,
  data: readonly string[],
  after: MountEntry,
  learned: { before?: MountEntry; earlier?: MountHistory | undefined; isSoleMount: boolean },
): MountHistory {
  const { before, earlier, isSoleMount } = learned;
  const shownAs: MountHistory['shownAs'] = {};
  for (const word of redactWords(data)) {
    const shown = shownFor(filesystem, after, word);
    // A superblock that was there already, and many a remount, ignore an option without a word.
    const tookEffect = before ? shown !== shownFor(filesystem, before, word) : isSoleMount;
    if (tookEffect || earlier?.shownAs[word] === shown) shownAs[word] = shown;
  }
  return { data: redactWords(data), shownAs };
}
