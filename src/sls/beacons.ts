// Salt's inotify beacon config.
import { messageOf } from '../base/errors.js';
import { absolutePath, boolean, expected, type Field, oneOf, unknownKey } from '../base/fields.js';
import { EVENT_TYPES, type WatchEventType } from '../watch/events.js';
import { globMatcher, pythonRegExp } from './patterns.js';
import { invalid, located, type Origin, quote } from './problems.js';
import { Sources } from './sources.js';
import { plainSource, sourceText } from './text.js';
import { pathToRead } from './tree.js';
import { type Dict, isDict, toPlain, type Value } from './values.js';
import { readYaml, type YamlDocument } from './yaml/read.js';

/** One entry of `files`. */
export interface BeaconPath {
  path: string;
  events: WatchEventType[];
  recurse: boolean;
  autoAdd: boolean;
  oneshot: boolean;
  onlyDirectory: boolean;
  /** Whatever starts with one of these is excluded, so such a directory need not be entered. */
  excludedPrefixes: string[];
  isExcluded(path: string): boolean;
}

export interface Beacon {
  name: string;
  paths: BeaconPath[];
  /** How long events are gathered to drop the repeats, or 0. */
  coalesceMs: number;
  disableDuringStateRun: boolean;
}

export interface BeaconConfig {
  beacons: Beacon[];
  warnings: string[];
}

/** A value and its position. */
interface Item {
  value: Value;
  origin: Origin;
}

type Settings = Map<string, Item>;

const BEACON_KEYS = [
  'files',
  'coalesce',
  'interval',
  'disable_during_state_run',
  'enabled',
  'run_once',
  'beacon_module',
];
const PATH_KEYS = ['mask', 'recurse', 'auto_add', 'exclude'];
const MASK_EVENTS = EVENT_TYPES.filter((type) => type !== 'overflow');
const DEFAULT_MASK = ['create', 'delete', 'modify'];
const LONGEST_INTERVAL_S = 86_400;

const maskWord = oneOf<string>(...MASK_EVENTS, 'excl_unlink', 'oneshot', 'onlydir');

const seconds: Field<number> = (value, name) => {
  if (typeof value === 'number' && value > 0 && value <= LONGEST_INTERVAL_S) return value;
  throw expected(name, `a number of seconds above 0 and up to ${LONGEST_INTERVAL_S}`, value);
};

function read<T>({ value, origin }: Item, name: string, field: Field<T>): T {
  try {
    return field(toPlain(value), name);
  } catch (error) {
    throw invalid(origin, messageOf(error));
  }
}

function setting<T>(settings: Settings, key: string, field: Field<T>, fallback: T): T {
  const item = settings.get(key);
  return item ? read(item, key, field) : fallback;
}

function wrong({ value, origin }: Item, name: string, what: string): Error {
  return invalid(origin, expected(name, what, toPlain(value)).message);
}

function refuseUnknown(settings: Settings, known: string[]): void {
  for (const [key, { origin }] of settings) {
    if (!known.includes(key)) throw invalid(origin, unknownKey(key, known).message);
  }
}

class BeaconReader implements BeaconConfig {
  readonly beacons: Beacon[] = [];
  readonly warnings: string[] = [];
  readonly #document: YamlDocument;

  constructor(document: YamlDocument) {
    this.#document = document;
    const { value } = document;
    const section = isDict(value) ? this.#entries(value).get('beacons') : undefined;
    if (!section) throw invalid(document.originOf(), 'the file has no `beacons:` key at its top');
    const beacons = this.#map(section, 'beacons');
    if (!setting(beacons, 'enabled', boolean, true)) return;
    beacons.delete('enabled');
    for (const [name, item] of beacons) this.#beacon(name, item);
  }

  #entries(dict: Dict): Settings {
    return new Map(
      Array.from(dict, ([key, value]) => [
        String(toPlain(key)),
        { value, origin: this.#document.originOf(dict, key) },
      ]),
    );
  }

  #map(item: Item, name: string): Settings {
    if (!isDict(item.value)) throw wrong(item, name, 'a map');
    return this.#entries(item.value);
  }

  #list(item: Item, name: string): Item[] {
    const list = item.value;
    if (!Array.isArray(list)) throw wrong(item, name, 'a list');
    return list.map((value, index) => ({ value, origin: this.#document.originOf(list, index) }));
  }

  #beacon(name: string, item: Item): void {
    const parts = Array.isArray(item.value) ? this.#list(item, name) : [item];
    const named = parts.map(({ value }) => isDict(value) && value.get('beacon_module'));
    if ((named.findLast(Boolean) || name) !== 'inotify') {
      const message = `the beacon ${quote(name)} is not run: hoststate has only the inotify beacon`;
      this.warnings.push(located(item.origin, message));
      return;
    }

    const settings: Settings = new Map();
    for (const [key, entry] of parts.flatMap((part) => [
      ...this.#map(part, `an item of ${name}`),
    ])) {
      const earlier = settings.get(key);
      if (earlier) {
        const message = `this ${quote(key)} is not used: as in Salt, the one on line ${entry.origin.line} replaces it`;
        this.warnings.push(located(earlier.origin, message));
      }
      settings.set(key, entry);
    }
    refuseUnknown(settings, BEACON_KEYS);
    if (!setting(settings, 'enabled', boolean, true)) return;
    if (setting(settings, 'run_once', boolean, false)) {
      this.warnings.push(
        located(item.origin, `run_once has no effect: ${quote(name)} keeps running`),
      );
    }

    const files = settings.get('files');
    if (!files)
      throw invalid(item.origin, `the beacon ${quote(name)} needs \`files\`, a map of paths`);
    const paths = new Map<string, BeaconPath>();
    for (const [given, entry] of this.#map(files, 'files')) {
      const path = read({ value: given, origin: entry.origin }, 'a key of files', absolutePath);
      if (paths.has(path)) throw invalid(entry.origin, `${quote(path)} is listed twice`);
      paths.set(path, this.#path(path, entry));
    }
    const intervalMs = setting(settings, 'interval', seconds, 1) * 1000;
    this.beacons.push({
      name,
      paths: [...paths.values()],
      coalesceMs: setting(settings, 'coalesce', boolean, false) ? intervalMs : 0,
      disableDuringStateRun: setting(settings, 'disable_during_state_run', boolean, false),
    });
  }

  #path(path: string, item: Item): BeaconPath {
    const settings: Settings = item.value === null ? new Map() : this.#map(item, quote(path));
    refuseUnknown(settings, PATH_KEYS);
    if (!['mask', 'recurse', 'auto_add'].some((key) => settings.has(key))) {
      throw invalid(item.origin, `${quote(path)} needs one of mask, recurse and auto_add`);
    }
    const mask = settings.get('mask');
    const words = mask
      ? this.#list(mask, 'mask').map((word) => read(word, 'an item of mask', maskWord))
      : DEFAULT_MASK;
    const events = MASK_EVENTS.filter((type) => words.includes(type));
    if (mask && events.length === 0) throw invalid(mask.origin, 'mask names no event');
    return {
      path,
      events,
      recurse: setting(settings, 'recurse', boolean, false),
      autoAdd: setting(settings, 'auto_add', boolean, false),
      oneshot: words.includes('oneshot'),
      onlyDirectory: words.includes('onlydir'),
      ...this.#excludes(settings.get('exclude')),
    };
  }

  #excludes(exclude: Item | undefined): Pick<BeaconPath, 'excludedPrefixes' | 'isExcluded'> {
    const excludedPrefixes: string[] = [];
    const matchers: ((path: string) => boolean)[] = [];
    for (const item of exclude ? this.#list(exclude, 'exclude') : []) {
      const [pattern, isRegex] = this.#pattern(item);
      if (isRegex) {
        const expression = read(item, 'exclude', () => pythonRegExp(pattern));
        matchers.push((path) => expression.test(path));
      } else if (pattern.includes('*')) {
        matchers.push(globMatcher(pattern));
      } else {
        excludedPrefixes.push(pattern);
        matchers.push((path) => path.startsWith(pattern));
      }
    }
    return { excludedPrefixes, isExcluded: (path) => matchers.some((matches) => matches(path)) };
  }

  #pattern(item: Item): [pattern: string, isRegex: boolean] {
    if (typeof item.value === 'string' && item.value !== '') return [item.value, false];
    const [only, second] = isDict(item.value) ? this.#entries(item.value) : [];
    if (!only || second) {
      throw wrong(item, 'an item of exclude', 'a path, a glob or `PATTERN: {regex: True}`');
    }
    const options = this.#map(only[1], quote(only[0]));
    refuseUnknown(options, ['regex']);
    return [only[0], setting(options, 'regex', boolean, false)];
  }
}

/** Reads the `beacons:` of a minion config. Bad input is `ERR_INVALID_STATE` with file and line. */
export function readBeacons(file: string, sources = new Sources()): BeaconConfig {
  const text = sourceText(sources.read(pathToRead(file), file), file);
  return new BeaconReader(readYaml(plainSource(file, text)));
}
