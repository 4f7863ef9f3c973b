// Which files hold a secret, so that the diff of a later change does not show it. The mark that
// a write puts on the file outlives a reboot; the record outlives an editor that saves by
// rename, and serves a filesystem with no extended attributes.
import { now } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { hostOf, mountsOf } from '../../host/host.js';
import {
  listRecords,
  readRecord,
  removeRecord,
  type StaleRule,
  writeRecord,
} from '../run-records.js';

const KIND = 'secret-files';
const secretPaths = (): Set<string> => new Set();

/** A `runDir` that can't be written, as for an ordinary user, must not stop the file's own write. */
export async function recordSecret(path: string, context: StateContext): Promise<void> {
  hostOf(context.limits).slot(secretPaths).add(path);
  if (context.dryRun) return;
  try {
    if (await readRecord(KIND, path, context)) return;
    const table = await mountsOf(context.limits).all({ since: context.since });
    await writeRecord(KIND, path, { mount: table.containing(path)?.target ?? '/' }, context);
  } catch {}
}

/** For a file that was found to hold its secret already. It costs nothing the second time. */
export async function noteSecret(path: string, context: StateContext): Promise<void> {
  if (!hostOf(context.limits).slot(secretPaths).has(path)) await recordSecret(path, context);
}

export async function wasSecret(path: string, context: StateContext): Promise<boolean> {
  if (hostOf(context.limits).slot(secretPaths).has(path)) return true;
  return readRecord(KIND, path, context).then(Boolean, () => true);
}

interface Listing {
  startedAt: number;
  mayHave: Promise<(path: string) => boolean>;
}

/** False if the path had no record when this check was asked for. The states of a pass share one listing. */
export async function mayNeedForgetting(path: string, context: StateContext): Promise<boolean> {
  if (hostOf(context.limits).slot(secretPaths).has(path)) return true;
  const shared = context.shared<{ listing?: Listing }>(KIND, () => ({}));
  if (!shared.listing || shared.listing.startedAt < context.since)
    shared.listing = { startedAt: now(), mayHave: listRecords(KIND, context) };
  return (await shared.listing.mayHave)(path);
}

export async function forgetSecret(path: string, context: StateContext): Promise<void> {
  hostOf(context.limits).slot(secretPaths).delete(path);
  await removeRecord(KIND, path, context).catch(() => {});
}

export const staleSecrets: StaleRule = {
  kind: KIND,
  async isStale(path, data, table, limits) {
    const { mount = '/' } = data as { mount?: string };
    const isMounted = (table.containing(path)?.target ?? '/') === mount;
    // A file whose filesystem is unmounted or covered may come back, while its mount point is there.
    if (!isMounted && table.at(mount)) return false;
    const { type } = await inspect(isMounted ? path : mount, limits, { noFollow: true });
    if (type === 'absent') hostOf(limits).slot(secretPaths).delete(path);
    return type === 'absent';
  },
};
