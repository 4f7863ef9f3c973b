// Whether another file of sysctl.d(5) has the last word on a parameter at boot.

import { ignoring } from '../../base/errors.js';
import { type CallOptions, Deadline, now, within } from '../../base/limits.js';
import { nameOf, parentOf } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { readFile } from '../../fs/contents.js';
import { listMatching } from '../../fs/text-files.js';
import { settingsIn } from './settings.js';

// Of two files with one name, only that in the earlier directory is read.
const DIRECTORIES = ['/etc', '/run', '/usr/local/lib', '/usr/lib', '/lib'].map(
  (top) => `${top}/sysctl.d`,
);

export const DEFAULT_CONFIG = '/etc/sysctl.d/99-hoststate.conf';
export const SALT_CONFIG = '/etc/sysctl.d/99-salt.conf';
/** It sorts after every numbered file, and repeats the lines of those two that one would override. */
export const LAST_CONFIG = '/etc/sysctl.d/zz-hoststate.conf';

/** Whoever names another file has chosen its place in the order. */
export const mayUseLastConfig = (config: string): boolean =>
  config === DEFAULT_CONFIG || config === SALT_CONFIG;

/** By the path of each parameter. */
type Overrides = Map<string, { file: string; value: string }>;

async function readLaterFiles(config: string, limits: CallOptions): Promise<Overrides> {
  const lists = await Promise.all(DIRECTORIES.map((one) => listMatching(one, /\.conf$/, limits)));
  const byName = new Map(
    lists
      .flat()
      .reverse()
      .map((file) => [nameOf(file), file]),
  );
  const later = [...byName]
    .filter(([name]) => name > nameOf(config))
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const overrides: Overrides = new Map();
  for (const [, file] of later) {
    // A link to /dev/null masks a file.
    const found = await readFile(file, limits, undefined, { whileWritten: true }).catch(
      ignoring('EINVAL', 'EISDIR', 'EACCES', 'ERR_UNSAFE_SYMLINK'),
    );
    for (const [path, value] of settingsIn(found?.contents.toString() ?? ''))
      overrides.set(path, { file, value });
  }
  return overrides;
}

/** What the files that are applied after `config` say. The states of one pass share a reading. */
export function overridesOf(config: string, context: StateContext): Promise<Overrides> {
  if (!DIRECTORIES.includes(parentOf(config))) return Promise.resolve(new Map());
  const shared = context.shared<{ startedAt?: number; reading?: Promise<Overrides> }>(
    `sysctl after ${config}`,
    () => ({}),
  );
  if (!shared.reading || (shared.startedAt ?? 0) < context.since) {
    shared.startedAt = now();
    shared.reading = readLaterFiles(config, new Deadline({}, context.limits));
  }
  return within(shared.reading, 'reading sysctl.d', context.limits);
}
