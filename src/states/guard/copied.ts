// A source may be written between its copy and its removal, as by a service that is stopping.
import { HostStateError, ignoring, racedError } from '../../base/errors.js';
import type { StateContext } from '../../engine/state.js';
import { contentsVersionOf, type Entry, inspect } from '../../fs/entries.js';

interface Copied {
  version: string;
  /** Its reader has been asked to read it again. */
  isOutdated?: boolean;
}

const copiedIn = (context: StateContext): Map<string, Copied> =>
  context.shared('guard copied', () => new Map());

/** A keeper removes no source, so it needs no note. */
export function noteCopied(source: Entry, context: StateContext): void {
  if (context.isKept || context.dryRun) return;
  copiedIn(context).set(source.path, { version: contentsVersionOf(source) });
}

/** For a file that the run itself overwrites. */
export function forgetCopied(path: string, context: StateContext): void {
  copiedIn(context).delete(path);
}

/** Rejects as raced, so that the reader runs again, and for good if it then has not read. */
export async function refuseOutdatedCopies({ path }: Entry, context: StateContext): Promise<void> {
  const copied = copiedIn(context);
  const check = async (reader: { state: { id: string }; path: string }): Promise<void> => {
    const note = copied.get(reader.path);
    if (!note) return;
    const now = await inspect(reader.path, context.limits).catch(ignoring('ENOTDIR'));
    if (now?.type !== 'file' || contentsVersionOf(now) === note.version) return;
    const message = `${path} is not removed, since ${reader.path} has changed after "${reader.state.id}" copied it`;
    if (note.isOutdated) throw new HostStateError('ERR_INVALID_STATE', message, { path });
    throw racedError(message, { path: reader.path });
  };
  if (copied.size === 0) return;
  await Promise.all(context.readersWithin(path).map(check)).catch((error: HostStateError) => {
    const note = copied.get(error.path ?? '');
    if (note) note.isOutdated = true;
    throw error;
  });
}
