// What a `directory` enforces below it, and what it leaves to other states there.

import { boolean, type Fields, integer, optional } from '../../base/fields.js';
import type { State, StateContext } from '../../engine/state.js';
import {
  type Attributes,
  adjustTree,
  type Entry,
  type Exemption,
  type TreeDifference,
  type TreeRule,
} from '../../fs/entries.js';
import { modeField, type Ownership } from '../ownership.js';
import { type ModeBits, modeBitsField, toModeChange } from './symbolic-mode.js';

/** What a `directory` also enforces below it. Symlinks and other mounts are left alone. */
export interface RecurseFields {
  user?: boolean | undefined;
  group?: boolean | undefined;
  mode?: boolean | undefined;
  /** The mode for files, unless `mode` is false. With `mode: true` it is the directory's by default. */
  fileMode?: number | string | undefined;
  /** Bits to add to each mode, as chmod takes them: `'g+rwX'`. */
  addMode?: string | undefined;
  /** Bits to take from each mode: `'o-rwx'`. */
  removeMode?: string | undefined;
  /** False leaves files alone. */
  files?: boolean | undefined;
  /** False leaves directories alone. */
  directories?: boolean | undefined;
  /** How many levels of subdirectories to enter; 0 is only the files directly inside. */
  maxDepth?: number | undefined;
}

export interface Recurse extends Omit<RecurseFields, 'addMode' | 'removeMode'> {
  fileMode?: number | undefined;
  addMode?: ModeBits | undefined;
  removeMode?: ModeBits | undefined;
}

export const recurseFields: Fields<Recurse> = {
  user: optional(boolean),
  group: optional(boolean),
  mode: optional(boolean),
  fileMode: optional(modeField),
  addMode: optional(modeBitsField('+', 'g+rwX')),
  removeMode: optional(modeBitsField('+-', 'o-rwx')),
  files: optional(boolean),
  directories: optional(boolean),
  maxDepth: optional(integer(0)),
};

export function modeChangeOf(recurse: Recurse | undefined): TreeRule['modeChange'] {
  const { addMode, removeMode, directories = true, files = true } = recurse ?? {};
  if (!addMode && !removeMode) return undefined;
  return { ...toModeChange(addMode, removeMode), ofDirectories: directories, ofFiles: files };
}

function treeRule(recurse: Recurse, { mode, uid, gid }: Attributes): TreeRule {
  const owner = { uid: recurse.user ? uid : undefined, gid: recurse.group ? gid : undefined };
  const directoryMode = recurse.mode ? mode : undefined;
  const fileMode = recurse.mode === false ? undefined : (recurse.fileMode ?? directoryMode);
  return {
    directories: recurse.directories === false ? {} : { ...owner, mode: directoryMode },
    files: recurse.files === false ? {} : { ...owner, mode: fileMode },
    maxDepth: recurse.maxDepth,
    modeChange: modeChangeOf(recurse),
  };
}

export interface TreeLook extends TreeDifference {
  rule: TreeRule & { exemptions: Exemption[] };
}

/** Marks the attributes that are managed; their values do not matter. */
function managed(mode: unknown, user: unknown, group: unknown): Attributes {
  const mark = (value: unknown): number | undefined => (value === undefined ? undefined : 0);
  return { mode: mark(mode), uid: mark(user), gid: mark(group) };
}

function exemptionFor({ kind, wanted, definition }: State, path: string): Exemption {
  // Of a kind that we don't know, only the claims can tell; with none it may manage anything.
  const isKnown = kind === 'file' || kind === 'directory';
  const said = (
    isKnown ? wanted : (definition.claims?.(wanted) ?? { mode: 0, uid: 0, gid: 0 })
  ) as Ownership & Attributes & { recurse?: Recurse; childrenOnly?: boolean };
  const change = modeChangeOf(said.recurse);
  const own = managed(said.mode ?? change, said.user ?? said.uid, said.group ?? said.gid);
  const recurse = { ...said.recurse, ...(change && { mode: true }) };
  return { path, own: said.childrenOnly ? {} : own, ...treeRule(recurse, own) };
}

/** Counts what differs below `entry`, but for the attributes that other states manage. */
export async function observeTree(
  entry: Entry,
  recurse: Recurse,
  attributes: Attributes,
  context: StateContext,
): Promise<TreeLook> {
  const exemptions = context
    .statesWithin(entry.path)
    .flatMap(({ state, place }) => (place.role === 'entry' ? exemptionFor(state, place.path) : []));
  const rule = { ...treeRule(recurse, attributes), exemptions };
  return { rule, ...(await adjustTree(entry, rule, false, context.limits)) };
}
