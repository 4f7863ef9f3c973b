// Reading and writing /proc/sys.

// biome-ignore lint/style/noRestrictedImports: it only reads
import { closeSync, constants, openSync, readSync, statSync } from 'node:fs';
// biome-ignore lint/style/noRestrictedImports: a file of /proc/sys holds no data to lose
import { open } from 'node:fs/promises';
import { HostStateError, throwIfUnknown } from '../../base/errors.js';
import { isInForce, pathOfName, reported, type Setting, withoutSurplus } from './settings.js';

export const WRITE_ONLY = Symbol('write-only');

/** What a parameter shows. Null while it has no value, as `stable_secret` at first. */
export type Shown = string | null | typeof WRITE_ONLY;

const CONFIRMATIONS = 3;
const MAX_WRITES = 10;
const PAGE_BYTES = 4096;

export const fileOf = ({ name }: Setting): string => `/proc/sys/${pathOfName(name)}`;

function failure(action: string, setting: Setting, cause: NodeJS.ErrnoException): HostStateError {
  throwIfUnknown(cause);
  const { code = 'EIO' } = cause;
  const refused = `the kernel refuses the value ${reported(setting.name, setting.value)}`;
  const isThere = action === 'set';
  const causes: Record<string, string> = {
    ENOENT: isThere ? refused : 'this kernel has no such sysctl; its module may not be loaded',
    EISDIR: 'it is a group of sysctls',
    EINVAL: refused,
    EROFS: '/proc/sys is read-only, as in a container that is not privileged',
    EACCES: `this user may not ${action} it, or nobody may`,
  };
  const message = `can't ${action} ${setting.name}: ${causes[code] ?? cause.message}`;
  return new HostStateError(code, message, {
    path: fileOf(setting),
    cause,
    retryable: code === 'ENOENT',
  });
}

// Most parameters answer only a read from the start, so the whole value must fit in one.
function readText(path: string): string {
  const fd = openSync(path, 'r');
  try {
    for (let size = 2048; ; size *= 8) {
      const buffer = Buffer.allocUnsafe(size);
      const length = readSync(fd, buffer, 0, size, 0);
      if (length < size / 2) return buffer.toString('utf8', 0, length);
    }
  } finally {
    closeSync(fd);
  }
}

export function readValue(setting: Setting): Shown {
  const file = fileOf(setting);
  try {
    return readText(file);
  } catch (error) {
    const cause = error as NodeJS.ErrnoException;
    if (cause.code === 'EIO') return null;
    if (cause.code === 'EACCES' && !(statSync(file).mode & 0o444)) return WRITE_ONLY;
    throw failure('read', setting, cause);
  }
}

async function writeText(path: string, text: string): Promise<void> {
  const file = await open(path, constants.O_WRONLY);
  try {
    const bytes = Buffer.from(text);
    const { bytesWritten } = await file.write(bytes);
    // A few handlers take a value and count only its first byte. Only a long list is taken in parts.
    if (bytes.length >= PAGE_BYTES) await file.writeFile(bytes.subarray(bytesWritten));
  } finally {
    await file.close();
  }
}

/** Not on the calling thread, since some writes take seconds. */
export async function writeValue(setting: Setting): Promise<void> {
  const shown = /\s/.test(setting.value) && readValue(setting);
  // Node would write what the kernel leaves over in a second call, which may count as a new value.
  const text = typeof shown === 'string' ? withoutSurplus(setting.value, shown) : setting.value;
  await writeText(fileOf(setting), `${text}\n`).catch((cause) => {
    throw failure('set', setting, cause);
  });
}

/**
 * Gives how the kernel shows a value that has just been written, which it may round or respell.
 * Another writer could be taken for that, so it must come out the same several times in a row.
 */
export async function learnMeaning(setting: Setting): Promise<Shown | undefined> {
  let last: Shown | undefined;
  for (let writes = 1, alike = 0; writes <= MAX_WRITES; writes++) {
    const shown = readValue(setting);
    if (shown === WRITE_ONLY || (shown !== null && isInForce(setting.value, shown))) return shown;
    alike = shown === last ? alike + 1 : 1;
    if (alike === CONFIRMATIONS) return shown;
    last = shown;
    await writeValue(setting);
  }
  return undefined;
}
