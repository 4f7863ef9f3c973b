// rpm's database, which librpm reads.
import { HostStateError, ignoring, SystemError } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { cleanPath, parentOf } from '../base/paths.js';
import { attemptCall } from '../binding/call.js';
import type { NativeFailure } from '../binding/failure.js';
import { mountHostPart } from '../binding/mount-host.js';
import { loadLibrpmCall, queryRpmCall } from '../binding/rpm.js';
import { inspect } from './entries.js';
import { listMatching } from './text-files.js';

/** From the root of a system. The formats are SQLite, SUSE's ndb and Berkeley DB. */
export const RPM_FILES: readonly string[] = ['usr/lib/sysimage/rpm', 'var/lib/rpm'].flatMap(
  (directory) => ['rpmdb.sqlite', 'Packages.db', 'Packages'].map((name) => `${directory}/${name}`),
);

const FORMAT = '%{NAME}\t%{EVR}\t%{ARCH}[\t%{PROVIDENAME}]\n';

function unreadable(file: string, why: string, failure?: NativeFailure): HostStateError {
  const options = failure && { cause: new SystemError(failure) };
  return new HostStateError('ERR_CANNOT_VERIFY', `can't read ${file}: ${why}`, options);
}

// Berkeley DB's readers write to these files, through a symlink too.
async function requirePlainLocks(file: string, limits: CallOptions): Promise<void> {
  for (const path of await listMatching(parentOf(file), /^(\.dbenv\.lock|__db\.)/, limits)) {
    const { type } = await inspect(path, limits, { noFollow: true });
    if (type !== 'file' && type !== 'absent') throw unreadable(file, `${path} is a ${type}`);
  }
}

// As root, SQLite calls fchown on the files beside a database. It does not mind a refusal.
function wouldBeKilled(file: string): boolean {
  if (!file.endsWith('.sqlite') || process.geteuid?.() !== 0) return false;
  return mountHostPart().availabilityOf('fchown') === 'fatal';
}

async function query(file: string, isOwnSystem: boolean, limits: CallOptions): Promise<string[]> {
  if (file.includes('%')) throw unreadable(file, 'librpm would take the % for a macro');
  const library = await attemptCall(loadLibrpmCall, {}, { what: 'loading librpm' }, limits);
  if (library.failure) {
    const why = `it takes librpm 4.14 or later (${library.failure.detail}). Install the package rpm where this process runs`;
    throw unreadable(file, why, library.failure);
  }
  // Beside a database whose format it lacks, that version creates an empty one.
  if (library.value === 'librpm.so.8' && !isOwnSystem && !file.endsWith('/Packages'))
    throw unreadable(file, "another system's database in this format takes librpm 4.16 or later");
  if (wouldBeKilled(file)) {
    const why =
      "SQLite calls fchown, for which this process's seccomp filter would kill it; in a unit, add SystemCallFilter=fchown or SystemCallErrorNumber=EPERM";
    throw unreadable(file, why);
  }
  await requirePlainLocks(file, limits);
  const request = { directory: parentOf(file), format: FORMAT };
  const placement = { what: `reading ${file}`, lane: 'librpm' };
  const listed = await attemptCall(queryRpmCall, request, placement, limits);
  if (listed.failure) {
    const why = listed.failure.detail?.trim() || listed.failure.description;
    throw unreadable(file, why, listed.failure);
  }
  return listed.value.split('\n').slice(0, -1);
}

/** A line of `FORMAT` for each package. librpm is loaded only if the system at `root` has a database. */
export async function readRpm(root: string, limits: CallOptions): Promise<string[]> {
  for (const path of RPM_FILES) {
    const found = await inspect(cleanPath(`${root}/${path}`), limits).catch(ignoring('ENOTDIR'));
    if (found?.type !== 'file') continue;
    const packages = await query(found.path, root === '/' && !limits.host, limits);
    if (packages.length > 0) return packages;
  }
  return [];
}
