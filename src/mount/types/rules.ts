// Compares a filesystem's options as far as their text allows. What it can't decide is marked, so
// that the kernel can be asked.
import type { MountEntry } from '../../host/mountinfo.js';
import { keyOf, valueIn } from '../../host/option-words.js';
import { parseSize } from '../options.js';
import { isSecret, redactWord, redactWords } from '../secrets.js';
import { meaningOf } from '../words.js';
import type { Difference, Filesystem, MountHistory, OptionRules } from './filesystem.js';

/** SELinux labels belong to no filesystem, and it refuses to change them on a remount. */
const LABEL = /^(?:fs|def|root)?context$/;

/** What a word sets: `discard`, `nodiscard` and `discard=async` set the same. */
export function settingOf(word: string): string {
  const setting = keyOf(word).replace(/^no_?/, '');
  return /^inode(32|64)$/.test(setting) ? 'inode' : setting;
}

export function shownData({ superOptions }: MountEntry): string[] {
  return superOptions.filter((word) => meaningOf(word).is === 'data');
}

/** A `respell` that applies each replacement in turn. */
export function respelling(...spellings: [RegExp, string][]): (word: string) => string {
  return (word) => spellings.reduce((spelled, [from, to]) => spelled.replace(from, to), word);
}

function plainValue(word: string): string {
  const value = valueIn(word)?.replace(/^"(.*)"$/s, '$1');
  if (value === undefined) return word;
  const key = keyOf(word);
  const isOctal = /(mode|mask|utime)$/.test(key) && /^[0-7]+$/.test(value);
  return `${key}=${isOctal ? Number.parseInt(value, 8).toString(8) : (parseSize(value) ?? value)}`;
}

/** Words, by what they set. */
type Words = Map<string, string>;

interface TypeRules extends Pick<ByRules, 'rules' | 'canonical' | 'canRemount'> {
  resets: Words;
  same(a: string | undefined, b: string | undefined): boolean;
}

/** What is known of one mount's options. */
interface Sides {
  type: TypeRules;
  wanted: Words;
  /** What its record says that we gave it. */
  given: Words | undefined;
  history: MountHistory | undefined;
  /** By mountinfo. */
  shown: Words;
  shownWords: string[];
  /** By `allOptions`. */
  live: Words | undefined;
  defaults: Words;
  /** Whether it shows what it did when the record was made. */
  isAsLeft: boolean;
}

interface Finding extends Partial<Pick<Difference, 'from' | 'to' | 'certainty'>> {
  setting: string;
  /** The word that would correct it, if a remount takes that. */
  fix: string | undefined;
}

/** A declared word that the kernel does not show as such. */
function unmet(setting: string, to: string, sides: Sides): Finding | undefined {
  const { rules, resets, canonical, same, canRemount } = sides.type;
  const { shown, live, defaults, given, history } = sides;
  const seen = shown.get(setting) ?? live?.get(setting);
  const from = seen ?? defaults.get(setting);
  if (same(from ?? resets.get(setting), to) || sides.shownWords.includes(to)) return undefined;
  // A bare word such as `compress` leaves the value to the filesystem.
  if (seen !== undefined && keyOf(seen) === canonical(to)) return undefined;
  const found = { setting, from, to, fix: to };
  if (seen !== undefined && !`${seen}${to}`.includes('=')) return found;

  const isListed = !!live?.has(setting) && !canRemount(to);
  const learned = isListed ? undefined : history?.shownAs[redactWord(to)];
  if (learned && learned === seen) return undefined;
  const before = given?.get(setting);
  const wasGiven = same(before, redactWord(to));
  const isHidden = from === undefined && (rules.hidden?.test(canonical(to)) ?? true);
  if (isHidden && given && !history?.isPartial)
    return wasGiven ? undefined : { ...found, from: before, certainty: 'doubtful' };
  if (learned === null && seen === undefined && sides.isAsLeft)
    return { ...found, certainty: 'unseen', fix: undefined };
  if (!wasGiven && same(before, from ?? '')) return found;
  return { ...found, certainty: isHidden ? 'unseen' : 'doubtful' };
}

/** The words that are shown, are not declared, and are not the default. */
function undeclared({ type, shown, wanted, given, defaults }: Sides, implicit: Words): Finding[] {
  const findings: Finding[] = [];
  for (const [setting, from] of shown) {
    const fix = defaults.get(setting);
    const isTolerated = implicit.has(setting) && !given?.has(setting);
    const isAmiss = !wanted.has(setting) && fix && !type.same(fix, from) && !isTolerated;
    if (isAmiss) findings.push({ setting, from, fix });
  }
  return findings;
}

/** A word that we gave, that is no longer declared, and that may still be in force. */
function dropped(setting: string, from: string, sides: Sides): Finding | undefined {
  if (sides.wanted.has(setting) || sides.defaults.has(setting)) return undefined;
  const { rules, resets, canonical, same } = sides.type;
  const [fix, seen] = [resets.get(setting), sides.shown.get(setting)];
  // A word that the kernel would show, and does not, is back at its default.
  const wouldBeShown =
    !!sides.history?.shownAs[from] ||
    !!sides.live?.has(setting) ||
    rules.hidden?.test(canonical(from)) === false;
  const isUndone = seen === undefined ? wouldBeShown : same(seen, fix);
  return isUndone || same(from, fix) ? undefined : { setting, from, certainty: 'doubtful', fix };
}

type ByRules = Required<
  Pick<Filesystem, 'canonical' | 'compare' | 'learn' | 'canRemount' | 'rules'>
>;

const REMEMBERED_WORDS = 512;

/** One comparison reads each word many times, and most words are those of the last. */
function wordReader(rules: OptionRules): (word: string) => { canonical: string; setting: string } {
  const known = new Map<string, { canonical: string; setting: string }>();
  return (word) => {
    const found = known.get(word);
    if (found) return found;
    const canonical = plainValue(rules.respell?.(word) ?? word);
    const read = { canonical, setting: settingOf(canonical) };
    if (known.size === REMEMBERED_WORDS) known.clear();
    // A share of memory changes with the size of that.
    if (!word.endsWith('%') && !isSecret(word)) known.set(word, read);
    return read;
  };
}

export function byRules(rules: OptionRules): ByRules {
  const read = wordReader(rules);
  const canonical = (word: string): string => read(word).canonical;
  const index = (words: readonly string[] = []): Map<string, string> => {
    const bySetting = new Map<string, string>();
    for (const word of words) bySetting.set(read(word).setting, word);
    return bySetting;
  };
  const same = (a: string | undefined, b: string | undefined): boolean =>
    a === b || (a !== undefined && b !== undefined && canonical(a) === canonical(b));
  const expand = (data: readonly string[], entry: MountEntry): readonly string[] =>
    rules.expand?.(data, entry) ?? data;
  const resets = index(rules.resets);
  const canRemount = (word: string): boolean => {
    const { setting } = read(word);
    return (
      !LABEL.test(setting) && !rules.ignored?.test(setting) && !!rules.remounts?.(setting, word)
    );
  };

  const type = { rules, resets, canonical, same, canRemount };

  function compare(
    data: readonly string[],
    entry: MountEntry,
    history: MountHistory | undefined,
    implicit: readonly string[] = [],
  ): Difference[] {
    const wanted = index(expand(data, entry));
    const shownWords = shownData(entry);
    // An older record may hold a word that now counts as a secret.
    const recorded = history && redactWords(history.data);
    const given = recorded && index(expand(recorded, entry));
    const sides: Sides = {
      type,
      wanted,
      given,
      history,
      shownWords,
      shown: index(shownWords),
      live: wanted.size > 0 || given ? index(rules.allOptions?.(entry)) : undefined,
      defaults: index(typeof rules.defaults === 'function' ? rules.defaults() : rules.defaults),
      // A record need not say what else was shown.
      isAsLeft: (history?.shown ?? shownWords.join()) === shownWords.join(),
    };
    // What came with just these words is part of their meaning.
    const isImplied =
      !!history?.shown && sides.isAsLeft && recorded?.join() === redactWords(data).join();
    const findings: (Finding | undefined)[] = [];
    for (const [setting, to] of wanted) findings.push(unmet(setting, to, sides));
    if (!isImplied) findings.push(...undeclared(sides, index(implicit)));
    for (const [setting, from] of given ?? []) findings.push(dropped(setting, from, sides));
    if (!findings.some(Boolean)) return [];
    return findings.flatMap((finding) => {
      if (!finding || rules.ignored?.test(finding.setting)) return [];
      const { setting, from, to, certainty, fix } = finding;
      return {
        from,
        to,
        certainty: rules.exact?.test(setting) ? undefined : certainty,
        remountWith: fix && canRemount(fix) ? fix : undefined,
      };
    });
  }

  function learn(data: readonly string[], entry: MountEntry): Omit<MountHistory, 'data'> {
    const shown = index([...(rules.allOptions?.(entry) ?? []), ...shownData(entry)]);
    const words = [...index(expand(redactWords(data), entry))];
    return {
      shown: shownData(entry).join(),
      shownAs: Object.fromEntries(words.map(([name, word]) => [word, shown.get(name) ?? null])),
    };
  }

  return { canonical, compare, learn, canRemount, rules };
}
