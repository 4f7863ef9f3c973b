// After mount(2) has failed: finding out why.

import { type Holder, SystemError } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { attemptCall } from '../binding/call.js';
import * as native from '../binding/mount.js';
import { describeUnmountable } from '../block/identify.js';
import { readSignature, type Volume } from '../block/volumes.js';
import { mountsOf } from '../host/host.js';
import { keyOf } from '../host/option-words.js';
import { explainNotPermitted, hasSysAdmin } from '../host/privilege.js';
import type { Mount } from '../host/table.js';
import { withHolders } from './holders.js';
import { describeMismatch } from './missing.js';
import { toParameters } from './options.js';
import { redactSecrets, redactWord } from './secrets.js';
import { filesystemFor } from './types/index.js';
import { adviceFor } from './types/traits.js';

/** What was tried. */
export interface Attempt {
  /** As in "mount tmpfs on /srv". */
  action: string;
  target: string;
  fstype: string;
  /** The words that were passed as data. */
  data: readonly string[];
  volume?: Volume | undefined;
}

/** Says which of `data` the filesystem's parser refuses, if it can be asked and refuses one. */
export async function findRefusedOption(
  fstype: string,
  data: readonly string[],
  limits: CallOptions,
): Promise<string | undefined> {
  if (data.length === 0) return undefined;
  const words = toParameters(data);
  const placement = { what: `checking options for ${fstype}` };
  const outcome = await attemptCall(native.findRefusedOption, { fstype, words }, placement, limits);
  const word = outcome.failure ? undefined : data[outcome.value.index];
  if (outcome.failure || word === undefined) return undefined;
  const reason = redactSecrets(outcome.value.reason.trim(), data);
  return `${fstype} refused the option "${redactWord(word)}"${reason && ` (${reason})`}`;
}

// The log is the whole host's, so only lines that name this filesystem or an option are taken.
function kernelMessage({ detail, syscall }: SystemError, { fstype, data }: Attempt): string {
  if (syscall !== 'mount') return detail;
  const names = [fstype.replace(/\d$/, ''), ...data.map((word) => `'${keyOf(word)}`)];
  const lines = detail
    .split('\n')
    .filter((line) => names.some((name) => line.toLowerCase().includes(name)));
  return lines.length > 0 ? `the kernel says: ${lines.slice(-3).join('; ')}` : '';
}

async function explainInvalid(attempt: Attempt, limits: CallOptions): Promise<string | undefined> {
  const { fstype, data, volume } = attempt;
  const refused = await findRefusedOption(fstype, data, limits);
  if (refused || !volume) return refused;
  const { TYPE } = await readSignature(volume, limits);
  if (TYPE === undefined) return describeUnmountable(volume, limits);
  return TYPE === fstype ? undefined : `${volume.path} ${describeMismatch(TYPE, fstype)}`;
}

function explainNoDriver({ fstype, volume }: Attempt): string {
  if (volume && adviceFor(fstype)) return `${volume.path} ${describeMismatch(fstype, fstype)}`;
  const lower = fstype.toLowerCase();
  return `this kernel has no driver for ${fstype}${lower === fstype ? '' : `; write it in lower case, as ${lower}`}`;
}

async function why(
  error: SystemError,
  attempt: Attempt,
  limits: CallOptions,
): Promise<string | undefined> {
  if (error.code === 'EINVAL') return explainInvalid(attempt, limits).catch(() => undefined);
  if (error.code === 'EPERM' || (error.code === 'EACCES' && !hasSysAdmin()))
    return explainNotPermitted();
  if (error.code === 'ENODEV') return explainNoDriver(attempt);
  if (error.syscall !== 'mount' && error.path) return error.detail || `at ${error.path}`;
  if (error.code === 'ENOENT') return filesystemFor(attempt.fstype).missingPart?.(attempt.data);
  if (error.code === 'ENOTDIR')
    return 'a directory can be mounted only on a directory, and a file on a file';
  return undefined;
}

function busyVolume(error: SystemError, message: string, mounts: Mount[]): SystemError {
  const holders = mounts.map(({ target }): Holder => ({ kind: 'submount', path: target }));
  const where = holders.map(({ path }) => path).join(', ');
  const cause = where && `. It is mounted at ${where}, perhaps with the other of ro and rw`;
  return error.explain(`${message}${cause}`, { holders, holdersComplete: false });
}

/** The error for a failed mount or remount. Errors that are not a syscall's pass through. */
export async function diagnose(
  error: unknown,
  attempt: Attempt,
  limits: CallOptions,
): Promise<unknown> {
  if (!(error instanceof SystemError) || error.mount !== undefined) return error;
  // Made anew, since the kernel's words may hold a secret.
  const detail = redactSecrets(kernelMessage(error, attempt), attempt.data);
  const clean = new SystemError({ ...error, path: error.path ?? '', detail });
  const cause = (await why(error, attempt, limits)) ?? detail;
  const message = `can't ${attempt.action}: ${error.description}${cause && `; ${cause}`}`;
  if (error.code !== 'EBUSY') return clean.explain(message);
  if (!attempt.volume) return withHolders(clean, attempt.target, message, limits);
  const table = await mountsOf(limits).all();
  return busyVolume(clean, message, table.onDevice(attempt.volume.device ?? ''));
}
