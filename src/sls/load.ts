// Loads state files of either sort. Nothing of Salt's is imported for a JS module.

import { HostStateError } from '../base/errors.js';
import { relate, type State, type StateRef } from '../engine/state.js';
import { isFstab, loadFstab } from './fstab/load.js';
import type { Loaded, Settings } from './loaded.js';
import { loadModule } from './module.js';
import { quote, UnsupportedError } from './problems.js';
import { Sources } from './sources.js';
import { pathToRead } from './tree.js';

function isModule(operand: string): boolean {
  return /\.[cm]?[jt]s$/.test(operand);
}

interface Group {
  format: 'salt' | 'module' | 'fstab';
  operands: string[];
}

/** SLS files that follow each other are loaded together, and any other file alone. */
async function groupsOf(
  operands: string[],
  { root }: Settings,
  sources: Sources,
): Promise<Group[]> {
  const groups: Group[] = [];
  for (const operand of operands) {
    const format = isModule(operand)
      ? 'module'
      : (await isFstab(operand, root, sources))
        ? 'fstab'
        : 'salt';
    const last = groups.at(-1);
    if (format === 'salt' && last?.format === 'salt') last.operands.push(operand);
    else groups.push({ format, operands: [operand] });
  }
  return groups;
}

function keyOf(ref: StateRef): string {
  return typeof ref === 'string' ? ref : ref.key;
}

/** The states with this id, and all that they need. */
function select(states: State[], id: string): State[] {
  const byKey = new Map(states.map((state) => [state.key, state]));
  const chosen = new Set(states.filter((state) => state.id === id));
  for (const { requires, definition, wanted } of chosen) {
    for (const ref of [...requires, ...(definition.triggers?.(wanted) ?? [])]) {
      const needed = byKey.get(keyOf(ref));
      if (needed) chosen.add(needed);
    }
  }
  return states.filter((state) => chosen.has(state));
}

async function loadGroup(group: Group, settings: Settings, sources: Sources): Promise<Loaded> {
  const { format, operands } = group;
  if (format === 'salt') {
    const { loadSalt } = await import('./salt/load.js');
    return sources.whenClosed(() => loadSalt(operands, settings, sources));
  }
  const [file = ''] = operands;
  if (format === 'fstab') sources.warnIfEmpty(pathToRead(file), file);
  const loaded: Loaded =
    format === 'fstab'
      ? loadFstab(file, sources)
      : {
          states: await sources.whenClosed(() => loadModule(file, sources)),
          unsupported: [],
          describe: new Map(),
        };
  const { id } = settings;
  return id === undefined ? loaded : { ...loaded, states: select(loaded.states, id) };
}

/** Gives what is unsupported beside the states; those that it concerns are marked to be skipped. */
export async function examineFiles(
  operands: string[],
  settings: Settings,
  sources = new Sources({}, settings.host),
): Promise<Loaded> {
  const all: Loaded = { states: [], unsupported: [], describe: new Map() };
  let previous: string[] = [];
  for (const group of await groupsOf(operands, settings, sources)) {
    const { states, unsupported, problems, describe } = await loadGroup(group, settings, sources);
    // The states of SLS files form a chain, so only its first and last need links.
    const isChain = group.format === 'salt';
    for (const [index, state] of states.entries()) {
      const waits = previous.length > 0 && (!isChain || index === 0);
      all.states.push(
        waits ? relate(state, { after: state.after?.concat(previous) ?? previous }) : state,
      );
    }
    if (states.length > 0) previous = (isChain ? states.slice(-1) : states).map(keyOf);
    all.unsupported = all.unsupported.concat(unsupported);
    if (problems?.length) all.problems = (all.problems ?? []).concat(problems);
    for (const [key, description] of describe) all.describe.set(key, description);
  }
  if (settings.id !== undefined && all.states.length === 0) {
    throw new HostStateError(
      'ERR_INVALID_STATE',
      `no state in ${operands.join(', ')} has the ID ${quote(settings.id)}`,
    );
  }
  return all;
}

/** The same, but it rejects with `ERR_UNSUPPORTED_STATE` unless `skipUnsupported` is set. */
export async function loadFiles(
  operands: string[],
  settings: Settings,
  sources?: Sources,
): Promise<Loaded> {
  const loaded = await examineFiles(operands, settings, sources);
  if (loaded.unsupported.length === 0 || settings.skipUnsupported) return loaded;
  throw new UnsupportedError(
    loaded.unsupported,
    '--skip-unsupported (skipUnsupported) runs the other states',
  );
}
