// Reading fstab for one mount point.

import { pathFromBytes } from '../../base/bytes.js';
import { hasCode } from '../../base/errors.js';
import { type CallOptions, Deadline, now } from '../../base/limits.js';
import { cleanPath, parentOf } from '../../base/paths.js';
import type { State, StateContext } from '../../engine/state.js';
import { readFile } from '../../fs/contents.js';
import { FstabReading, readFstab, type tryReadFstab } from '../../fstab/file.js';
import type { FstabEntry } from '../../fstab/parse.js';
import { idlePointOver } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { removeDraftAfterRun } from '../guard/index.js';
import { resolvePath } from './probes.js';

// Someone else's line may lead to a dead server, which must not fail this state.
const PATIENCE_MS = 1000;

export interface FstabLook {
  path: string;
  reading: FstabReading;
  /** The ways in which the state and the lines spell the mount point. */
  targets: string[];
  /** The id of a state that manages the whole file. `reading` is then of what that declares. */
  writer?: string;
}

/** What a `file` declares, if it manages the contents. */
export function declaredContents({
  kind,
  definition,
  wanted,
}: State): { contents?: Buffer; source?: string } | undefined {
  const manages = kind === 'file' && definition.claims?.(wanted).contents !== undefined;
  return manages ? (wanted as { contents?: Buffer; source?: string }) : undefined;
}

export function linesAt({ targets, reading }: FstabLook): readonly FstabEntry[] {
  if (targets.length === 1) return reading.at(targets[0] as string);
  return targets.flatMap((target) => reading.at(target)).sort((a, b) => a.line - b.line);
}

/** The mount points of `entries` that lead through a symlink, each with where it leads. */
async function findLinked(
  entries: readonly FstabEntry[],
  options: CallOptions,
): Promise<[string, string][]> {
  const { table } = mountsOf(options);
  const limits = new Deadline({ signal: options.signal, timeoutMs: PATIENCE_MS }, options);
  const parents = new Map<string, ReturnType<typeof resolvePath>>();
  const resolve = async (target: string): Promise<[string, string]> => {
    const above = parentOf(target);
    if (!parents.has(above)) parents.set(above, resolvePath(above, limits));
    const parent = await parents.get(above);
    if (parent?.isMissing) return [target, `${parent.path}${target.slice(above.length)}`];
    return [target, (await resolvePath(target, limits)).path];
  };
  const open = [...new Set(entries.map(({ target }) => target))]
    .filter((target) => target[0] === '/')
    .map(cleanPath)
    .filter((target) => !table.at(target) && !idlePointOver(target, table));
  const outcomes = await Promise.allSettled(open.map(resolve));
  return outcomes.flatMap((one) => {
    if (one.status === 'rejected' && !hasCode(one.reason, 'ERR_TIMEOUT', 'ERR_ABORTED'))
      throw one.reason;
    return one.status === 'fulfilled' && one.value[0] !== one.value[1] ? [one.value] : [];
  });
}

/** By the lineage of a reading: what was found for its first `count` entries. */
const linkedOf = new WeakMap<
  object,
  { startedAt: number; count: number; linked: Promise<[string, string][]> }
>();

/** Adds the spellings by which lines reach the mount point through symlinks. */
export async function withLinkedLines(
  look: FstabLook,
  { since, limits }: StateContext,
): Promise<FstabLook> {
  const { reading, targets } = look;
  if (reading.entries.length === 0 || targets[0]?.[0] !== '/') return look;
  const { entries, lineage } = reading;
  const count = entries.length;
  let known = linkedOf.get(lineage);
  if (!known || known.startedAt < since) {
    known = { startedAt: now(), count, linked: findLinked(entries, limits) };
  } else if (known.count < count) {
    const parts = Promise.all([known.linked, findLinked(entries.slice(known.count), limits)]);
    known = { startedAt: known.startedAt, count, linked: parts.then((found) => found.flat()) };
  }
  linkedOf.set(lineage, known);
  const more = (await known.linked).flatMap(([spelled, real]) =>
    real === targets.at(-1) ? spelled : [],
  );
  return { ...look, targets: [...new Set([...targets, ...more])] };
}

export async function observeFstab(
  { fstab, target }: { fstab: string | undefined; target: string },
  realTarget: string,
  context: StateContext,
  read: typeof tryReadFstab = readFstab,
): Promise<FstabLook> {
  const path = fstab ?? context.fstab;
  const targets = realTarget === target ? [target] : [target, realTarget];
  for (const { state, place } of context.statesWithin(path)) {
    const declared = context.statesOf(place.path).includes(state) && declaredContents(state);
    if (!declared) continue;
    // A dry run has not written it.
    const contents =
      declared.contents ?? (await readFile(declared.source as string, context.limits))?.contents;
    if (contents)
      return {
        path,
        targets,
        reading: await FstabReading.of(pathFromBytes(contents)),
        writer: state.id,
      };
  }
  removeDraftAfterRun(path, context);
  return { path, targets, reading: await read(path, context.since, context.limits) };
}
