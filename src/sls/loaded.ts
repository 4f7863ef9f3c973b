// What goes into a load, and what comes out.

import {
  boolean,
  expected,
  type Field,
  type Fields,
  hostField,
  oneOf,
  optional,
  text,
  withDefault,
} from '../base/fields.js';
import type { Host } from '../base/limits.js';
import type { State } from '../engine/state.js';
import type { Unsupported } from './problems.js';

/** An object, inline JSON, the path of a file, or a directory that has a `top.sls`. */
export type DataSource = string | object;

/** The options of `loadStates`. */
export interface LoadOptions {
  /** Merged in order; a later one wins. */
  pillar?: DataSource | readonly DataSource[] | undefined;
  /** Merged over the host's own. */
  grains?: DataSource | readonly DataSource[] | undefined;
  /** Where includes, imports and `salt://` sources come from. The file's directory by default. */
  root?: string | readonly string[] | undefined;
  /** Only the states with this ID, and all that they need. */
  id?: string | undefined;
  /** Whose systemd the services of an SLS file belong to. `system` by default. */
  scope?: 'system' | 'user' | undefined;
  /** Give what is unsupported as states that `apply` skips, and don't reject. */
  skipUnsupported?: boolean | undefined;
  /** What templates see as `opts.test`. */
  dryRun?: boolean | undefined;
  /** The host that the states are for, whose files grains and templates ask about. */
  host?: Host | undefined;
}

export interface Settings {
  pillar: DataSource[];
  grains: DataSource[];
  root: string[];
  id: string | undefined;
  scope: 'system' | 'user';
  skipUnsupported: boolean;
  dryRun?: boolean | undefined;
  host?: Host | undefined;
}

/** A state as its SLS file put it, without secrets. */
export interface Description {
  function: string;
  arguments: Record<string, unknown>;
}

export interface Loaded {
  states: State[];
  unsupported: Unsupported[];
  /** The lines of an fstab that can't be read. Each is also a state that fails. */
  problems?: string[];
  /** By a state's key. */
  describe: Map<string, () => Description>;
}

export function oneOrMany<T>(item: Field<T>): Field<T[]> {
  return (value, name) => (value === undefined ? [] : [value].flat().map((one) => item(one, name)));
}

const dataSource: Field<DataSource> = (value, name) => {
  if (typeof value === 'string') return text(value, name);
  if (typeof value === 'object' && value !== null && !Array.isArray(value)) return value;
  throw expected(name, 'an object, JSON or a path', value);
};

export const settingsFields: Fields<Settings> = {
  pillar: oneOrMany(dataSource),
  grains: oneOrMany(dataSource),
  root: oneOrMany(text),
  id: optional(text),
  scope: withDefault(oneOf('system', 'user'), 'system'),
  skipUnsupported: withDefault(boolean, false),
  dryRun: optional(boolean),
  host: hostField,
};
