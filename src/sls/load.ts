// Loads state files of either sort. Nothing of Salt's is imported for a JS module.
import { relate, type State, type StateRef } from '../engine/state.js';
import { HostStateError } from '../errors.js';
import type { Loaded, Settings } from './loaded.js';
import { loadModule } from './module.js';
import { quote, UnsupportedError } from './problems.js';

export interface LoadedFiles extends Loaded {
  /** The absolute path of every file that was read. */
  files: string[];
}

function isModule(operand: string): boolean {
  return /\.[cm]?[jt]s$/.test(operand);
}

/** SLS files that follow each other are loaded together, and each module alone. */
function groupsOf(operands: string[]): string[][] {
  const groups: string[][] = [];
  for (const [index, operand] of operands.entries()) {
    const joins = index > 0 && !isModule(operand) && !isModule(operands[index - 1] ?? '');
    if (joins) groups.at(-1)?.push(operand);
    else groups.push([operand]);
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

async function loadGroup(group: string[], settings: Settings, read: Set<string>): Promise<Loaded> {
  const [first = ''] = group;
  if (!isModule(first)) return (await import('./salt/load.js')).loadSalt(group, settings, read);
  const states = await loadModule(first, read);
  const { id } = settings;
  return {
    states: id === undefined ? states : select(states, id),
    unsupported: [],
    describe: new Map(),
  };
}

/** Gives what is unsupported beside the states; those that it concerns are marked to be skipped. */
export async function examineFiles(operands: string[], settings: Settings): Promise<LoadedFiles> {
  const read = new Set<string>();
  const all: Loaded = { states: [], unsupported: [], describe: new Map() };
  let previous: string[] = [];
  for (const group of groupsOf(operands)) {
    const { states, unsupported, describe } = await loadGroup(group, settings, read);
    // The states of SLS files form a chain, so its ends stand for all of it.
    const isChain = !isModule(group[0] ?? '');
    for (const [index, state] of states.entries()) {
      const waits = previous.length > 0 && (!isChain || index === 0);
      all.states.push(
        waits ? relate(state, { after: state.after?.concat(previous) ?? previous }) : state,
      );
    }
    if (states.length > 0) previous = (isChain ? states.slice(-1) : states).map(keyOf);
    all.unsupported = all.unsupported.concat(unsupported);
    for (const [key, description] of describe) all.describe.set(key, description);
  }
  if (settings.id !== undefined && all.states.length === 0) {
    throw new HostStateError(
      'ERR_INVALID_STATE',
      `no state in ${operands.join(', ')} has the ID ${quote(settings.id)}`,
    );
  }
  return { ...all, files: [...read] };
}

/** The same, but it rejects with `ERR_UNSUPPORTED_STATE` unless `skipUnsupported` is set. */
export async function loadFiles(operands: string[], settings: Settings): Promise<LoadedFiles> {
  const loaded = await examineFiles(operands, settings);
  if (loaded.unsupported.length === 0 || settings.skipUnsupported) return loaded;
  throw new UnsupportedError(
    loaded.unsupported,
    '--skip-unsupported (skipUnsupported) runs the other states',
  );
}
