// Replacing files and symlinks, and changing their attributes.

import { HostStateError, predictedError, SystemError } from '../../base/errors.js';
import { isWithin } from '../../base/paths.js';
import type { Change, StateContext } from '../../engine/state.js';
import type { Progress } from '../../fs/change.js';
import { type Replacement, replaceFile } from '../../fs/contents.js';
import type { Absent, Attributes, Entry } from '../../fs/entries.js';
import * as fs from '../../fs/entries.js';
import { isBeingWritten } from '../../fs/writers.js';
import { mountsOf } from '../../host/host.js';
import { placeIn } from '../../mount/identity.js';
import { noteChangedFile } from '../changed-units.js';
import { expectedMountId } from '../expected-mount.js';
import { noteLayersBehind } from '../layers.js';
import { formatMode } from '../ownership.js';
import { refuseIfStopped } from './act.js';
import { forgetCopied, renewCopies } from './copied.js';
import { refuseOtherUsers, whenUnwritten } from './in-use.js';
import { inBatch } from './survey.js';

export type Write = Omit<Replacement, 'seen' | 'mountId' | 'onPartial' | 'overlaps'>;

const KERNEL_FILESYSTEMS = /^(proc|sysfs|cgroup2?|configfs|debugfs|tracefs|securityfs)$/;

// Where anyone can link to any file, another name for this one may be /etc/shadow.
function refuseHardLink({ path, type, links }: Entry, what: string): void {
  if (type === 'directory' || links === 1 || !fs.anyoneCanHardLink()) return;
  const message =
    `refusing to change the ${what} of ${path}: it has ${links} hard links, and ` +
    'fs.protected_hardlinks is off; remove the other links, or turn that on';
  throw new HostStateError('ERR_UNSAFE_HARDLINK', message, { path });
}

const CURE_IN_PLACE = 'set inPlace (in_place in an SLS file)';
const isMountPoint = (path: string): string =>
  `can't replace ${path}: it is a mount point; manage the file that is mounted there, or ${CURE_IN_PLACE}`;

async function refuseWrite(
  seen: Entry | Absent,
  { inPlace }: Pick<Write, 'inPlace'>,
  context: StateContext,
): Promise<void> {
  const { path } = seen;
  const mount = (await mountsOf(context.limits).all()).containing(path);
  const refusal = (why: string): Error =>
    new HostStateError('ERR_INVALID_STATE', `can't write ${path}: ${why}`, { path });
  if (mount?.fstype === 'proc' && isWithin(placeIn(mount, path), '/sys'))
    throw refusal('it is a kernel parameter; use sysctl (sysctl.present in an SLS file)');
  if (seen.type === 'absent') return;
  if (inPlace) refuseHardLink(seen, 'contents');
  else if (mount && KERNEL_FILESYSTEMS.test(mount.fstype))
    throw refusal(`a file of ${mount.fstype} can't be replaced; ${CURE_IN_PLACE}`);
  else if (mount?.target === path)
    throw predictedError('EBUSY', 'rename', path, isMountPoint(path), { retryable: false });
  await refuseOtherUsers(inPlace ? 'overwrite' : 'replace', seen, context);
}

/** For `observe`, once it knows that the file must be written: in a dry run, rejects as `write` would. */
export async function checkWrite(
  seen: Entry | Absent,
  how: Pick<Write, 'inPlace'>,
  context: StateContext,
): Promise<void> {
  if (context.dryRun) await inBatch(context, () => refuseWrite(seen, how, context));
}

/** Repeats `read` of a file that is to be written, while it finds a writer. */
export function whenFileUnwritten<T>(
  seen: Entry,
  read: () => Promise<T>,
  context: StateContext,
): Promise<T> {
  return whenUnwritten('replace', seen, read, context);
}

function attributeChanges(seen: Entry, { mode, uid, gid }: Attributes, done: Progress): Change[] {
  const changes: Change[] = [];
  if (done.mode && mode !== undefined)
    changes.push({ field: 'mode', from: formatMode(seen.mode), to: formatMode(mode) });
  if (done.owner && uid !== undefined) changes.push({ field: 'user', from: seen.uid, to: uid });
  if (done.owner && gid !== undefined) changes.push({ field: 'group', from: seen.gid, to: gid });
  return changes.filter(({ from, to }) => from !== to);
}

function explainWrite(error: unknown, path: string): unknown {
  if (!(error instanceof SystemError)) return error;
  if (error.syscall === 'fallocate')
    return error.explain(
      `can't write ${path}: ${error.description}. Its old contents are untouched`,
    );
  // The next look waits for the writer.
  if (isBeingWritten(error))
    return error.explain(`${error.path ?? path} is being written`, { raced: true });
  const isMounted = error.code === 'EBUSY' && error.syscall === 'rename';
  return isMounted ? error.explain(isMountPoint(path), { retryable: false }) : error;
}

/** Creates or replaces a file, unless the path has changed since `seen` or is in use. */
export function write(seen: Entry | Absent, request: Write, context: StateContext): Promise<void> {
  const onPartial = (done: Progress): void => {
    if (seen.type === 'absent') return;
    const to = request.inPlace ? 'overwritten, perhaps in part' : 'replaced';
    if (done.contents) context.record({ field: 'contents', from: 'intact', to });
    context.record(...attributeChanges(seen, request, done));
  };
  return inBatch(context, async () => {
    await refuseWrite(seen, request, context);
    const mountId = await expectedMountId(seen.path, context);
    refuseIfStopped(`writing ${seen.path}`, context);
    await replaceFile(
      seen.path,
      { seen, mountId, onPartial, overlaps: true, ...request },
      context.limits,
    ).catch((error: unknown) => {
      throw explainWrite(error, seen.path);
    });
    noteChangedFile(seen.path, context);
    forgetCopied(seen.path, context);
  });
}

/** Creates a symlink where a look found nothing, or in place of the link that it found. */
export async function link(
  seen: Entry | Absent,
  request: Attributes & { target: string },
  context: StateContext,
): Promise<void> {
  if (seen.type !== 'absent') {
    await renewCopies(seen.path, context);
    await noteLayersBehind(seen.path, context);
  }
  const mountId = await expectedMountId(seen.path, context);
  const from = seen.type === 'absent' ? null : seen.linkTarget;
  const onPartial = (): void => context.record({ field: 'target', from, to: request.target });
  refuseIfStopped(`linking ${seen.path}`, context);
  await fs.makeSymlink(seen, { mountId, onPartial, ...request }, context.limits);
  noteChangedFile(seen.path, context);
}

/** Sets the mode or owner of the entry that a look found. */
export async function setAttributes(
  seen: Entry,
  attributes: Attributes,
  context: StateContext,
): Promise<void> {
  refuseHardLink(seen, 'mode or owner');
  const mountId = await expectedMountId(seen.path, context);
  const onPartial = (done: Progress): void =>
    context.record(...attributeChanges(seen, attributes, done));
  refuseIfStopped(`changing ${seen.path}`, context);
  await fs.setAttributes(seen, { mountId, onPartial, ...attributes }, context.limits);
}
