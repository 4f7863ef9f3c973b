// A parameter's lines in sysctl.d(5).

import { pathFromBytes } from '../../base/bytes.js';
import { racedError } from '../../base/errors.js';
import { nameOf } from '../../base/paths.js';
import { serialize } from '../../base/serialize.js';
import type { Change, StateContext } from '../../engine/state.js';
import type { Absent, Entry } from '../../fs/entries.js';
import { createParents, readContents, writeContents } from '../entries.js';
import { formatMode } from '../ownership.js';
import { LAST_CONFIG, mayUseLastConfig, overridesOf } from './boot.js';
import { parameterOf } from './declared.js';
import {
  isBroaderThan,
  isInForce,
  isSecret,
  normalize,
  pathOfName,
  reported,
  type Setting,
  withSetting,
} from './settings.js';

export interface Edit {
  config: string;
  file: Entry | Absent;
  contents: string;
  /** The mode that it must get. */
  mode: number | undefined;
  changes: Change[];
}

export const changeOf = ({ name, value }: Setting, field: string, from: string | null): Change => ({
  field,
  from: from && reported(name, from),
  to: reported(name, value),
});

async function readEdit(
  setting: Setting,
  config: string,
  context: StateContext,
): Promise<Edit | undefined> {
  const { name, value } = setting;
  const file = await readContents(config, context);
  const old = file.type === 'absent' ? '' : pathFromBytes(file.contents);
  const [own, { resets }] = [pathOfName(name), parameterOf(setting, context)];
  const isReset = (path: string): boolean => resets.has(path) || isBroaderThan(own, path);
  const { text: contents, from } = withSetting(old, name, value, isReset);
  const field = config === LAST_CONFIG ? 'override' : 'config';
  const changes = contents === old ? [] : [changeOf(setting, field, from)];
  if (file.type === 'absent')
    return { config, file, contents, mode: isSecret(name) ? 0o600 : 0o644, changes };
  const mode = isSecret(name) && file.mode & 0o077 ? file.mode & 0o700 : undefined;
  if (mode !== undefined)
    changes.push({ field: 'mode', from: formatMode(file.mode), to: formatMode(mode) });
  return changes.length > 0 ? { config, file, contents, mode, changes } : undefined;
}

/** The files that must have the line. It warns of a later one that nothing here can override. */
async function configsFor(
  { name, value }: Setting,
  config: string,
  context: StateContext,
): Promise<string[]> {
  const later = (await overridesOf(config, context)).get(pathOfName(name));
  if (!later || isInForce(value, normalize(later.value))) return [config];
  if (mayUseLastConfig(config) && nameOf(later.file) <= nameOf(LAST_CONFIG))
    return [config, LAST_CONFIG];
  context.warn(
    `at boot, ${later.file} is applied after ${config} and sets ${name} to ${reported(name, later.value)}; remove that line, or make that file the config`,
  );
  return [config];
}

/** What must be written for `setting` to hold after a boot. */
export async function readEdits(
  setting: Setting,
  config: string,
  context: StateContext,
): Promise<Edit[]> {
  const configs = await configsFor(setting, config, context);
  const edits = await Promise.all(configs.map((one) => readEdit(setting, one, context)));
  return edits.filter((edit) => edit !== undefined);
}

export function editConfig(setting: Setting, config: string, context: StateContext): Promise<void> {
  // The states of one file take turns, or each edit would make all others start over.
  const key = context.shared(`sysctl ${config}`, () => ({}));
  return serialize(key, async () => {
    const edit = await readEdit(setting, config, context);
    if (!edit) throw racedError(`${config} was edited meanwhile`);
    const { file, contents, mode } = edit;
    await createParents(file, {}, context);
    await writeContents(file, { contents, mode }, context);
  });
}
