// What a `directory` enforces below it, and what it leaves to other states there.

import { boolean, type Fields, integer, optional } from '../../base/fields.js';
import { Deadline, now } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import type { Place, State, StateContext } from '../../engine/state.js';
import {
  type Attributes,
  adjustTree,
  type Entry,
  type Exemption,
  type TreeDifference,
  type TreeRule,
} from '../../fs/entries.js';
import { realPath } from '../../host/at-path.js';
import { modeField, type Ownership } from '../ownership.js';
import { type ModeBits, modeBitsField, toModeChange } from './symbolic-mode.js';

const LOOKUPS_AT_ONCE = 256;
const LOOKUP_MS = 2000;

/** What a `directory` also enforces below it. Symlinks and other mounts are left alone. */
export interface RecurseFields {
  user?: boolean | undefined;
  group?: boolean | undefined;
  mode?: boolean | undefined;
  /** The mode for files. The directory's by default. */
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
  const withMode = (wanted?: number): Attributes => ({
    ...owner,
    mode: recurse.mode ? wanted : undefined,
  });
  return {
    directories: recurse.directories === false ? {} : withMode(mode),
    files: recurse.files === false ? {} : withMode(recurse.fileMode ?? mode),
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

interface Resolved {
  startedAt: number;
  paths: Promise<Map<string, string>>;
}

async function resolveAll(paths: string[], { limits }: StateContext): Promise<Map<string, string>> {
  const real = new Map<string, string>();
  while (paths.length > 0) {
    // Another state's path may hang, or be missing, which is that state's to report.
    const timeoutMs = Math.min(LOOKUP_MS, Deadline.from(limits).timeoutMs / 4);
    const brief = new Deadline({ signal: limits.signal, timeoutMs }, limits);
    const resolve = async (path: string): Promise<unknown> =>
      real.set(path, await realPath(path, brief));
    await Promise.allSettled(paths.splice(0, LOOKUPS_AT_ONCE).map(resolve));
  }
  return real;
}

function entriesWithin(path: string, context: StateContext): { state: State; place: Place }[] {
  return context.statesWithin(path).filter(({ place }) => place.role === 'entry');
}

/** The states that reach into the tree through a symlink. */
async function linkedExemptions(
  declared: string,
  top: string,
  context: StateContext,
): Promise<Exemption[]> {
  const others = entriesWithin('/', context);
  const shared = context.shared<{ last?: Resolved }>('real paths of entries', () => ({}));
  if (!shared.last || shared.last.startedAt < context.since) {
    const paths = [declared, ...others.map(({ place }) => place.path)];
    shared.last = { startedAt: now(), paths: resolveAll(paths, context) };
  }
  const real = await shared.last.paths;
  return others.flatMap(({ state, place }) => {
    const path = real.get(place.path) ?? place.path;
    return path !== place.path && isWithin(path, top) ? exemptionFor(state, path) : [];
  });
}

/** Counts what differs below `entry`, but for the attributes that other states manage. */
export async function observeTree(
  declared: string,
  entry: Entry,
  recurse: Recurse,
  attributes: Attributes,
  context: StateContext,
): Promise<TreeLook> {
  const walk = async (exemptions: Exemption[]): Promise<TreeLook> => {
    const rule = { ...treeRule(recurse, attributes), exemptions };
    return { rule, ...(await adjustTree(entry, rule, false, context.limits)) };
  };
  const plain = entriesWithin(entry.path, context).map(({ state, place }) =>
    exemptionFor(state, place.path),
  );
  const look = await walk(plain);
  // Resolving every state's path is worth it only before something is changed.
  const linked = look.count > 0 ? await linkedExemptions(declared, entry.path, context) : [];
  return linked.length > 0 ? walk([...plain, ...linked]) : look;
}
