// A source may be written between its copy and the end of its place, as by a service that is
// stopping. A race that names the source has its reader run again.
import { HostStateError, ignoring, racedError } from '../../base/errors.js';
import { isWithin } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { contentsVersionOf, type Entry, inspect } from '../../fs/entries.js';

interface Copied {
  path: string;
  version: string;
  reader: string;
  /** The states that have asked for it to be read again, and whether it has been since. */
  askedBy: Map<string, boolean>;
}

const copiedIn = (context: StateContext): Map<string, Copied> =>
  context.shared('guard copied', () => new Map());

/** A keeper removes no source, so it needs no note. */
export function noteCopied(source: Entry, context: StateContext): void {
  if (context.isKept || context.dryRun) return;
  const { path } = source;
  const copied = copiedIn(context);
  const askedBy = new Map(Array.from(copied.get(path)?.askedBy.keys() ?? [], (id) => [id, true]));
  copied.set(path, { path, version: contentsVersionOf(source), reader: context.id, askedBy });
}

/** For a file that the run itself overwrites. */
export function forgetCopied(path: string, context: StateContext): void {
  copiedIn(context).delete(path);
}

/** The sources at, below or behind `top` that are no longer as they were read. */
async function outdatedWithin(top: string, context: StateContext): Promise<Copied[]> {
  const copied = copiedIn(context);
  if (copied.size === 0) return [];
  const readers = new Set(context.readersWithin(top).map(({ state }) => state.id));
  const notes = [...copied.values()].filter(
    ({ path, reader }) => readers.has(reader) || isWithin(path, top),
  );
  const outdated = notes.map(async (note) => {
    const now = await inspect(note.path, context.limits).catch(ignoring('ENOTDIR'));
    return now?.type === 'file' && contentsVersionOf(now) !== note.version ? note : [];
  });
  return (await Promise.all(outdated)).flat();
}

const changeOf = ({ path, reader }: Copied): string =>
  `${path} has changed after "${reader}" copied it`;

function askAgain(note: Copied, { id }: StateContext): Error {
  note.askedBy.set(id, false);
  return racedError(changeOf(note), { path: note.path });
}

/** Before sources are destroyed. It rejects for good if a reader that was asked has not read again. */
export async function refuseOutdatedCopies(top: string, context: StateContext): Promise<void> {
  const [note] = await outdatedWithin(top, context);
  if (!note) return;
  if (note.askedBy.get(context.id) !== false) throw askAgain(note, context);
  throw new HostStateError('ERR_INVALID_STATE', `${top} stays, since ${changeOf(note)}`, {
    path: top,
  });
}

/** Before sources go out of reach, which a log that keeps growing must not prevent. */
export async function renewCopies(top: string, context: StateContext): Promise<void> {
  const outdated = await outdatedWithin(top, context);
  const note = outdated.find(({ askedBy }) => !askedBy.has(context.id));
  if (note) throw askAgain(note, context);
}

/** Under `keep`, a file that has taken the place of a link is copied before the link is put back. */
export function copyBeforeRepair(entry: Entry, context: StateContext): void {
  const { path } = entry;
  if (!context.repairing || entry.type !== 'file' || context.readersWithin(path).length === 0)
    return;
  const asked = context.shared('guard copied before repair', () => new Map<string, string>());
  if (asked.get(path) === contentsVersionOf(entry)) return;
  asked.set(path, contentsVersionOf(entry));
  throw racedError(`${path} keeps changing before it is copied`, { path });
}
