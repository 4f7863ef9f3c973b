/// <reference types="node" preserve="true" />

import { expected, readFields, text } from '../base/fields.js';
import type { State } from '../engine/state.js';
import { loadFiles } from './load.js';
import { type LoadOptions, oneOrMany, settingsFields } from './loaded.js';
import { Sources } from './sources.js';

export { HostStateError } from '../base/errors.js';
export type { DataSource, LoadOptions } from './loaded.js';
export { type Unsupported, UnsupportedError } from './problems.js';

/**
 * Loads states from Salt files, an fstab or a JS module. `file` is a Salt file (`.sls`, `.yaml`,
 * `.yml`, `.json`), a dotted name below `root`, an fstab, or a module whose default export is a
 * list of states. Several run in the order given. It rejects with `ERR_INVALID_STATE` or
 * `ERR_UNSUPPORTED_STATE`, naming file and line.
 */
export async function loadStates(
  file: string | readonly string[],
  options: LoadOptions = {},
): Promise<State[]> {
  const operands = oneOrMany(text)(file, 'file');
  if (operands.length === 0) throw expected('file', 'a path or a list of paths', undefined);
  const settings = readFields(options, settingsFields);
  const sources = new Sources({}, settings.host);
  const { states } = await loadFiles(operands, settings, sources);
  for (const warning of sources.warnings) process.emitWarning(warning);
  return states;
}
