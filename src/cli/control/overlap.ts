// States that a running agent keeps too.
import { createHash } from 'node:crypto';
import { nearest, parentOf } from '../../base/paths.js';
import { addTo } from '../../engine/node.js';
import { footprintOf, isAct, isConditional, relate, type State } from '../../engine/state.js';
import { hostOf } from '../../host/host.js';
import type { Invocation } from '../command.js';
import { agentFolderOf } from '../run-flags.js';
import { askAgents } from './client.js';
import type { Claim, Claims } from './protocol.js';

// An agent that is stuck must not hold up a run.
const WAIT_MS = 2000;

function mainPathOf(state: State): string | undefined {
  return footprintOf(state, { fstab: '/' }).paths.find(({ use }) => isAct(use))?.path;
}

function claimOf(state: State): Claim | undefined {
  const { id, kind, definition, wanted } = state;
  const subject = definition.subject?.(wanted) ?? mainPathOf(state);
  if (subject === undefined || isConditional(state)) return undefined;
  const values: Claim[2] = { ...definition.claims?.(wanted) };
  // A file's own fingerprint means something only within one process.
  const { contents } = wanted as { contents?: Buffer };
  if (kind === 'file' && values.contents && contents)
    values.contents = createHash('sha256').update(contents).digest('hex');
  return [id, subject, values];
}

export function claimsOf(states: readonly State[], invocation: Invocation): Claims {
  const { namespace, rootPath } = hostOf(invocation);
  return {
    pid: process.pid,
    host: `${namespace} ${rootPath}`,
    claims: states.flatMap((state) => [claimOf(state)].filter((one) => !!one)),
  };
}

export interface Overlap {
  /** Our state, and the agent's. */
  id: string;
  theirId: string;
  pid: number;
  subject: string;
  /** What they give different values. */
  differences: string[];
}

function bySubject(claims: Claim[]): Map<string, Claim[]> {
  const groups = new Map<string, Claim[]>();
  for (const claim of claims) addTo(groups, claim[1], claim);
  return groups;
}

/** Pairs each path of `claims` that must exist with a directory above it that `others` remove. */
function removedWithParent(claims: Claim[], others: Claim[]): [inner: Claim, removal: Claim][] {
  const removals = bySubject(others.filter(([, , { exists }]) => exists === false));
  return claims.flatMap((claim) => {
    const [, subject, { exists }] = claim;
    if (!exists || !subject.startsWith('/')) return [];
    const above = nearest(parentOf(subject), (path) => removals.get(path)) ?? [];
    return above.map((removal): [Claim, Claim] => [claim, removal]);
  });
}

function overlapsOf(ours: Claim[], theirs: Claim[], pid: number): Overlap[] {
  const groups = bySubject(ours);
  const direct = theirs.flatMap(([theirId, subject, theirValues]) =>
    (groups.get(subject) ?? []).flatMap(([id, , values]) => {
      const shared = Object.keys(theirValues).filter((key) => values[key] !== undefined);
      const differences = shared.filter((key) => values[key] !== theirValues[key]);
      // A mount and the directory under it agree that it exists, and that is all.
      const isOverlap =
        differences.length > 0 || shared.some((key) => key !== 'exists' || !values[key]);
      return isOverlap ? { id, theirId, pid, subject, differences } : [];
    }),
  );
  const nested = [
    ...removedWithParent(ours, theirs),
    ...removedWithParent(theirs, ours).map(([inner, removal]) => [removal, inner] as const),
  ].map(([[id], [theirId, subject]]) => ({ id, theirId, pid, subject, differences: ['exists'] }));
  return [...direct, ...nested];
}

/** `except` is the name of our own socket. */
export async function findOverlaps(
  ours: Claims,
  invocation: Invocation,
  except?: string,
  waitMs = WAIT_MS,
): Promise<Overlap[]> {
  const replies = await askAgents<Claims>(
    agentFolderOf(invocation),
    { command: 'claims' },
    Math.min(waitMs, WAIT_MS),
    (name) => name !== except,
  ).catch(() => []);
  return replies.flatMap((reply) =>
    'value' in reply && reply.value.host === ours.host
      ? overlapsOf(ours.claims, reply.value.claims, reply.pid)
      : [],
  );
}

/** The same states, with a warning on each that an agent would undo. */
export async function warnOfAgents(states: State[], invocation: Invocation): Promise<State[]> {
  const warnings = new Map<string, string[]>();
  for (const { id, theirId, pid, differences } of await findOverlaps(
    claimsOf(states, invocation),
    invocation,
  )) {
    if (differences.length === 0) continue;
    addTo(
      warnings,
      id,
      `agent ${pid} will undo this: its state "${theirId}" differs in ${differences.join(', ')}. Change its files, or pause that state`,
    );
  }
  return states.map((state) => {
    const more = warnings.get(state.id);
    return more ? relate(state, { warnings: [...(state.warnings ?? []), ...more] }) : state;
  });
}
