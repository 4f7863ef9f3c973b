// The flags and operands of every command that reads state files.

import { DEFAULT_TIMEOUT_MS } from '../base/limits.js';
import type { State } from '../engine/state.js';
import { loadFiles } from '../sls/load.js';
import type { Settings } from '../sls/loaded.js';
import { Sources } from '../sls/sources.js';
import { durationFlag, type Flag, hostFlags, type Invocation, usageError } from './command.js';

const SHORTEST_WAIT_MS = 2000;

export const rootFlag: Flag = {
  value: 'DIR',
  multiple: true,
  help: 'the top of the Salt tree; without FILE, its top.sls is used',
};

export const dataFlags: Record<'pillar' | 'grains', Flag> = {
  pillar: {
    value: 'FILE',
    multiple: true,
    help: 'pillar data: a file, a directory or inline JSON',
  },
  grains: {
    value: 'FILE',
    multiple: true,
    help: "grains over the host's own: a file or inline JSON",
  },
};

export const loadFlags: Record<string, Flag> = {
  root: rootFlag,
  ...dataFlags,
  id: { value: 'ID', help: 'only this state, with its requisites' },
  user: { help: "the services of SLS files belong to the user's systemd" },
  'skip-unsupported': { help: 'skip unsupported states and their dependants, and go on' },
  ...hostFlags,
};

export function settingsOf(invocation: Invocation): Settings {
  return {
    root: invocation.values('root'),
    pillar: invocation.values('pillar'),
    grains: invocation.values('grains'),
    id: invocation.value('id'),
    scope: invocation.has('user') ? 'user' : 'system',
    skipUnsupported: invocation.has('skip-unsupported'),
    dryRun: invocation.has('dry-run'),
    host: invocation.host,
  };
}

export function loadArguments(invocation: Invocation): [operands: string[], settings: Settings] {
  const { operands } = invocation;
  if (operands.length === 0 && !invocation.has('root')) {
    throw usageError('name a state file, or a Salt tree that has a top.sls with --root');
  }
  return [operands.length > 0 ? operands : ['top'], settingsOf(invocation)];
}

/** A short `--timeout` is meant for the states, and must not keep the files from being read. */
export function sourcesFor(invocation: Invocation, signal?: AbortSignal): Sources {
  const timeoutMs = durationFlag(invocation, 'timeout') ?? DEFAULT_TIMEOUT_MS;
  return new Sources({ signal, timeoutMs: Math.max(timeoutMs, SHORTEST_WAIT_MS) }, invocation.host);
}

/** Each call reads the files again. */
export async function loadFromCommandLine(
  invocation: Invocation,
  sources: Sources,
  warn: (message: string) => void,
): Promise<State[]> {
  const { states } = await loadFiles(...loadArguments(invocation), sources);
  for (const warning of sources.warnings) warn(warning);
  return states;
}
