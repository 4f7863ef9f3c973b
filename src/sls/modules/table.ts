// Every state function that is supported, and the arguments that all of them take.
import { absolutePath, nearestWord } from '../../base/fields.js';
import {
  type Argument,
  NOT_NEEDED,
  number,
  refused,
  type SaltFunction,
  to,
  word,
  words,
} from './arguments.js';
import { fileFunctions } from './file.js';
import { mountFunctions } from './mount.js';
import { pkgFunctions } from './pkg.js';
import { serviceFunctions } from './service.js';
import { sysctlFunctions } from './sysctl.js';
import { testFunctions } from './test.js';
import { unitFileFunctions } from './unit-file.js';

export const FUNCTIONS: ReadonlyMap<string, SaltFunction> = new Map(
  Object.entries({
    ...mountFunctions,
    ...fileFunctions,
    ...pkgFunctions,
    ...serviceFunctions,
    ...sysctlFunctions,
    ...testFunctions,
    ...unitFileFunctions,
  }),
);

// The other functions that Salt has in these modules. They are unsupported, not typos.
const IN_SALT_ONLY: Record<string, string> = {
  file: `accumulated append blockreplace cached comment copy decode exists hardlink keyvalue line missing mknod
    not_cached patch prepend pruned recurse rename replace retention_schedule serialize shortcut tidied touch uncomment`,
  pkg: 'downloaded group_installed held latest patch_downloaded patch_installed unheld uptodate',
};

/** The function that one which Salt does not have either is a typo of. */
export function suggestFunction(module: string, fun: string): string | undefined {
  const theirs = Object.entries(IN_SALT_ONLY).flatMap(([name, list]) =>
    list.split(/\s+/).map((one) => `${name}.${one}`),
  );
  const known = [...FUNCTIONS.keys(), ...theirs].map((name) => name.split('.') as [string, string]);
  const siblings = known.flatMap(([name, one]) => (name === module ? one : []));
  if (siblings.includes(fun) || fun.startsWith('mod_')) return undefined;
  const nearest = nearestWord(fun, siblings);
  if (nearest) return `${module}.${nearest}`;
  // `pip.installed` is near `pkg.installed` too, so only letters that are swapped, doubled or left out count, and a plural.
  const letters = (word: string): string => [...new Set(word)].sort().join('');
  const isTypoOf = (name: string): boolean =>
    module === `${name}s` ||
    letters(name) === letters(module) ||
    [...name].some((_, at) => name.slice(0, at) + name.slice(at + 1) === module);
  return known.find(([name, one]) => one === fun && isTypoOf(name))?.join('.');
}

const RUNS_A_COMMAND: Argument = { refusal: () => 'hoststate runs no commands' };

export const COMMON_ARGUMENTS: Record<string, Argument> = {
  // These are used before the function is called.
  name: {},
  names: {},
  order: {},
  failhard: {},
  timeout_ms: to('timeoutMs', number),
  needs_mount: to('needsMount', words),
  beneath: to('beneath', word),
  onlyif: RUNS_A_COMMAND,
  unless: RUNS_A_COMMAND,
  check_cmd: RUNS_A_COMMAND,
  creates: {
    ...to('creates', (value, name) => words(value, name).map((path) => absolutePath(path, name))),
    like: words,
  },
  retry: refused('hoststate agent retries by itself'),
  runas: refused('states run as the caller', 'root'),
  umask: refused('give a mode instead'),
  test: refused('use --dry-run'),
  saltenv: refused('there is only the base environment', 'base'),
  fire_event: NOT_NEEDED,
  parallel: NOT_NEEDED,
  reload_modules: NOT_NEEDED,
  reload_grains: NOT_NEEDED,
  reload_pillar: NOT_NEEDED,
  aggregate: NOT_NEEDED,
};
