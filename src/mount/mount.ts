import { hasCode } from '../errors.js';
import {
  anyPath,
  boolean,
  callFields,
  type Fields,
  readFields,
  text,
  withDefault,
} from '../fields.js';
import { type CallOptions, Deadline, within } from '../limits.js';
import { bind } from './bind.js';
import type { Mounter, MountRequest } from './filesystems/filesystem.js';
import { filesystemFor, typeToMount } from './filesystems/index.js';
import { type MountOptions, NO_OPTIONS, type OptionWords, optionsField } from './options.js';
import { prepare } from './source.js';
import { callMount, diagnoseMount, type KernelMount, setPropagation } from './syscalls.js';
import { mountTable } from './table.js';
import { unmountEntry } from './unmount.js';
import { MS } from './words.js';

/** The argument of `mount`. */
export interface MountArguments extends CallOptions {
  /** A device, an image, `UUID=…`, `LABEL=…`, `host:/path`, the path to bind, or any name for a tmpfs. */
  source: string;
  target: string;
  /** `auto` by default. A bind ignores it. */
  fstype?: string | undefined;
  options?: OptionWords | undefined;
  /** Allow running the helper of a filesystem that nothing else can mount. */
  helpers?: boolean | undefined;
}

async function mountOrFallBack(
  call: KernelMount,
  request: MountRequest,
  limits: CallOptions,
): Promise<string> {
  try {
    return await callMount(call, limits);
  } catch (error) {
    // As mount(8) does for a write-protected volume, unless `rw` was asked for by name.
    const mayBeReadOnly = call.volume && !(request.options.mentioned & MS.RDONLY);
    if (!mayBeReadOnly || !hasCode(error, 'EROFS', 'EACCES')) throw error;
    const path = await callMount({ ...call, flags: call.flags | MS.RDONLY }, limits);
    request.warn(`${call.source} is write-protected, so it was mounted read-only`);
    return path;
  }
}

/** One call of mount(2), or one for each type that may fit. */
export async function mountDirectly(request: MountRequest, limits: CallOptions): Promise<string> {
  const { types, ...prepared } = await prepare(request, limits);
  const flags = request.options.flags | (types.length > 1 ? MS.SILENT : 0);
  for (let index = 0; ; index++) {
    const { target, mountId } = request;
    const call = { ...prepared, target, mountId, flags, fstype: types[index] ?? request.fstype };
    try {
      return await mountOrFallBack(call, request, limits);
    } catch (error) {
      if (index + 1 < types.length && hasCode(error, 'EINVAL', 'ENODEV')) continue;
      throw await diagnoseMount(error, call, limits);
    }
  }
}

/** The code that mounts this, if one call of mount(2) is not all it takes. */
export function mounterFor(
  request: MountRequest,
  limits: CallOptions,
): Promise<Mounter> | undefined {
  const loading = filesystemFor(request.fstype).mounter?.(request.options);
  return loading && within(loading, `preparing to mount ${request.target}`, limits);
}

async function mountFilesystem(given: MountRequest, limits: Deadline): Promise<string> {
  const request = { ...given, fstype: typeToMount(given.fstype, given.source) };
  const mounter = mounterFor(request, limits);
  return mounter ? (await mounter).mount(request, limits) : mountDirectly(request, limits);
}

/** Makes a mount of any kind, whole or not at all, and gives its real path. */
export async function makeMount(request: MountRequest, limits: Deadline): Promise<string> {
  const { options } = request;
  const path = options.bind
    ? await bind({ ...request, source: anyPath(request.source, 'source') }, limits)
    : await mountFilesystem(request, limits);
  const entry = options.propagation.length > 0 ? mountTable().at(path) : undefined;
  if (!entry) return path;
  try {
    for (const propagation of options.propagation) await setPropagation(entry, propagation, limits);
  } catch (error) {
    await unmountEntry(entry, { lazy: true });
    throw error;
  }
  return path;
}

type Checked = Omit<MountRequest, 'warn' | 'mountId'> & CallOptions;

const mountFields: Fields<Checked> = {
  source: text,
  target: anyPath,
  fstype: withDefault(text, 'auto'),
  options: withDefault<MountOptions>(optionsField, NO_OPTIONS),
  helpers: withDefault(boolean, false),
  ...callFields,
};

/**
 * Mounts, as mount(8) would with these words. Like the kernel it stacks a mount on whatever is
 * there: for "make sure it is mounted", apply the state `mounted`.
 */
export async function mount(request: MountArguments, options: CallOptions = {}): Promise<void> {
  const checked = readFields(request, mountFields, 'the argument of mount');
  const { signal = checked.signal, timeoutMs = checked.timeoutMs } = readFields(
    options,
    callFields,
  );
  await makeMount({ ...checked, warn: process.emitWarning }, new Deadline({ signal, timeoutMs }));
}
