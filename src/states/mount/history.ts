// The run record of a mount: the options we gave it, which the kernel may not show.
import type { StateContext } from '../../engine/state.js';
import { messageOf } from '../../errors.js';
import { now } from '../../limits.js';
import type { MountHistory } from '../../mount/filesystems/filesystem.js';
import { filesystemFor } from '../../mount/filesystems/index.js';
import { historyOf } from '../../mount/filesystems/rules.js';
import type { MountEntry } from '../../mount/mountinfo.js';
import { redactSource } from '../../mount/secrets.js';
import { isRemote, mountTable } from '../../mount/table.js';
import { readRecord, removeRecord, writeRecord } from '../run-records.js';

const KIND = 'mounts';

// A record speaks of one mount, not of whatever is at its path later.
function fingerprint({ id, device, fstype, source, root }: MountEntry): string {
  return `${id} ${device} ${fstype} ${redactSource(source)} ${root}`;
}

export function keepsHistory({ fstype }: MountEntry): boolean {
  return !filesystemFor(fstype).showsEverything;
}

export async function readHistory(
  entry: MountEntry,
  context: StateContext,
): Promise<MountHistory | undefined> {
  const record = (await readRecord(KIND, entry.target, context)) as
    | (Partial<MountHistory> & { mount?: unknown })
    | undefined
    | null;
  if (record?.mount !== fingerprint(entry)) return undefined;
  const { data, shownAs, source } = record;
  const isWhole = Array.isArray(data) && data.every((word) => typeof word === 'string') && shownAs;
  return isWhole ? { data, shownAs, source } : undefined;
}

// The mount has worked, so failing here only warns.
function write(entry: MountEntry, history: MountHistory, context: StateContext): Promise<void> {
  const record = { mount: fingerprint(entry), ...history };
  return writeRecord(KIND, entry.target, record, context).catch((error: unknown) =>
    context.warn(`could not record its options in ${context.runDir}: ${messageOf(error)}`),
  );
}

/** Records the mount that is now at `path`. */
export async function recordMount(
  path: string,
  data: readonly string[],
  context: StateContext,
  how: { source: string } | { before: MountEntry; earlier: MountHistory | undefined },
): Promise<void> {
  const remounted = 'before' in how ? how : undefined;
  const table = mountTable(remounted ? now() : 0);
  const entry = table.at(path);
  if (!entry || !keepsHistory(entry)) return;
  const isSoleMount = table.onDevice(entry.device).length === 1;
  const history = historyOf(filesystemFor(entry.fstype), data, entry, {
    ...remounted,
    isSoleMount,
  });
  if (isRemote(entry.fstype)) {
    history.source = 'source' in how ? redactSource(how.source) : how.earlier?.source;
  }
  await write(entry, history, context);
}

/** A mount that was put back has a new id, and is otherwise the one that `history` speaks of. */
export async function restoreHistory(
  path: string,
  history: MountHistory | undefined,
  context: StateContext,
): Promise<void> {
  const entry = mountTable(now()).at(path);
  if (entry && history) await write(entry, history, context);
}

/** A record that stays is harmless: it fits no other mount. */
export async function forgetMount(entry: MountEntry, context: StateContext): Promise<void> {
  if (keepsHistory(entry)) await removeRecord(KIND, entry.target, context).catch(() => {});
}
