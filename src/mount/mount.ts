import { explained, hasCode, isRaced, SystemError } from '../base/errors.js';
import {
  anyPath,
  boolean,
  callFields,
  type Fields,
  readFields,
  text,
  withDefault,
} from '../base/fields.js';
import { type CallOptions, Deadline, within } from '../base/limits.js';
import { mountsOfVolume } from '../block/volumes.js';
import { mountsOf } from '../host/host.js';
import { bind } from './bind.js';
import { helperHint } from './missing.js';
import { mkdirMode, withMountPoint } from './mount-point.js';
import { type MountOptions, NO_OPTIONS, type OptionWords, optionsField } from './options.js';
import { prepare, unknownType } from './source.js';
import { callMount, diagnoseMount, type KernelMount, setPropagation } from './syscalls.js';
import type { Mounter, MountPoint, MountRequest } from './types/filesystem.js';
import { filesystemFor, typeToMount } from './types/index.js';
import { mounterOf, optionalHelper } from './types/mounters.js';
import { unmountEntry } from './unmount.js';
import { addToUtab, mergeIntoUtab, utabWords } from './utab.js';
import { MS } from './words.js';

/** The argument of `mount`. */
export interface MountArguments extends CallOptions {
  /** A device, an image, `UUID=…`, `LABEL=…`, `host:/path`, the path to bind, or any name for a tmpfs. */
  source: string;
  target: string;
  /** `auto` by default. A bind ignores it. */
  fstype?: string | undefined;
  options?: OptionWords | undefined;
  /** Allow running `mount.TYPE`, for a type that has one and that hoststate does not mount itself. */
  helpers?: boolean | undefined;
}

// A filesystem that is read-only by nature, and mounted already, answers with EBUSY.
async function refusesWrites(
  { volume }: KernelMount,
  error: unknown,
  limits: CallOptions,
): Promise<boolean> {
  if (!volume || !hasCode(error, 'EBUSY')) return hasCode(error, 'EROFS', 'EACCES');
  const [other] = await mountsOfVolume(volume, limits);
  return !!other && !!filesystemFor(other.fstype).isReadOnly?.(other);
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
    if (!mayBeReadOnly || !(await refusesWrites(call, error, limits))) throw error;
    const path = await callMount({ ...call, flags: call.flags | MS.RDONLY }, limits);
    request.warn(`${call.source} is write-protected, so it was mounted read-only`);
    return path;
  }
}

/** The error, naming the helper of that type if there is one. */
async function withHelperHint(
  error: unknown,
  { fstype, options }: MountRequest,
  limits: CallOptions,
): Promise<unknown> {
  if (!(error instanceof SystemError) || !hasCode(error, 'ENODEV', 'EINVAL', 'ENOTBLK'))
    return error;
  const helper = await optionalHelper(fstype, options, limits).catch(() => undefined);
  return helper ? explained(error, (message) => `${message}. ${helperHint(helper)}`) : error;
}

/** One call of mount(2), or one for each type that may fit. */
export async function mountDirectly(request: MountRequest, limits: CallOptions): Promise<string> {
  const { types, isGuessed, source, volume, data } = await prepare(request, limits).catch(
    async (error: unknown) => {
      throw await withHelperHint(error, request, limits);
    },
  );
  const flags = request.options.flags | (types.length > 1 ? MS.SILENT : 0);
  for (let index = 0; ; index++) {
    const { target, mountId, sourceMountId, isTrial } = request;
    const call = {
      source,
      volume,
      data,
      target,
      mountId,
      sourceMountId,
      isTrial,
      flags,
      fstype: types[index] ?? request.fstype,
    };
    // A type that was detected, or is one of a list, may have a helper too.
    const typed = { ...request, fstype: call.fstype };
    const helper =
      request.helpers && call.fstype !== request.fstype && (await helperFor(typed, limits));
    if (helper) return helper.mount(typed, Deadline.from(limits));
    try {
      return await mountOrFallBack(call, request, limits);
    } catch (error) {
      if (index + 1 < types.length && hasCode(error, 'EINVAL', 'ENODEV')) continue;
      if (isGuessed && hasCode(error, 'EINVAL', 'ENODEV')) throw unknownType(source, target);
      throw await withHelperHint(await diagnoseMount(error, call, limits), typed, limits);
    }
  }
}

async function helperFor(
  { fstype, options, target }: MountRequest,
  limits: CallOptions,
): Promise<Mounter | undefined> {
  if (!(await optionalHelper(fstype, options, limits))) return undefined;
  return within(import('./types/helper/mount.js'), `preparing to mount ${target}`, limits);
}

/** The code that mounts this, if one call of mount(2) is not all it takes. */
export function mounterFor(
  request: MountRequest,
  limits: CallOptions,
): Promise<Mounter | undefined> | undefined {
  const loading = mounterOf(request.fstype, request.options)?.();
  if (loading) return within(loading, `preparing to mount ${request.target}`, limits);
  return request.helpers ? helperFor(request, limits) : undefined;
}

/** Any mount but a bind. It gives the real path. */
export async function mountFilesystem(given: MountRequest, limits: Deadline): Promise<string> {
  const request = { ...given, fstype: typeToMount(given.fstype, given.source) };
  const finding = mounterFor(request, limits);
  const mounter = finding && (await finding);
  return mounter ? mounter.mount(request, limits) : mountDirectly(request, limits);
}

/** Makes a mount of any kind, whole or not at all, and gives its real path. */
export async function makeMount(request: MountRequest, limits: Deadline): Promise<string> {
  const { options } = request;
  const path = options.bind
    ? await bind({ ...request, source: anyPath(request.source, 'source', limits) }, limits)
    : await mountFilesystem(request, limits);
  const words = utabWords(options);
  const needsMore = options.propagation.length > 0 || words.length > 0;
  const entry = needsMore ? (await mountsOf(limits).all()).at(path) : undefined;
  if (!entry) return path;
  try {
    for (const propagation of options.propagation) await setPropagation(entry, propagation, limits);
  } catch (error) {
    // After a wait it may hold files, or be someone else's.
    if (isRaced(error) || hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED')) throw error;
    await unmountEntry(entry, { lazy: true }, new Deadline({}, limits));
    throw error;
  }
  if (words.length === 0) return path;
  const bindSource = options.bind && request.source;
  // A helper may have written the line itself.
  await (request.helpers && !bindSource
    ? mergeIntoUtab(entry, words, request.warn, limits)
    : addToUtab(entry, { words, bindSource }, request.warn, limits));
  return path;
}

type Checked = Omit<MountRequest, 'warn' | Exclude<keyof MountPoint, 'target'>> & CallOptions;

const mountFields: Fields<Checked> = {
  source: text,
  target: anyPath,
  fstype: withDefault(text, 'auto'),
  options: withDefault<MountOptions>(optionsField, NO_OPTIONS),
  helpers: withDefault(boolean, false),
  ...callFields,
};

/**
 * Mounts a filesystem, with the options of mount(8). Like the kernel it stacks a mount on whatever
 * is there: for "make sure it is mounted", apply the state `mounted`.
 */
export async function mount(request: MountArguments, options: CallOptions = {}): Promise<void> {
  const checked = readFields(request, mountFields, 'the argument of mount');
  const {
    signal = checked.signal,
    timeoutMs = checked.timeoutMs,
    host = checked.host,
  } = readFields(options, callFields);
  const limits = new Deadline({ signal, timeoutMs }, { ...options, host });
  if (host) anyPath(request.target, 'target', limits);
  const make = (): Promise<string> => makeMount({ ...checked, warn: process.emitWarning }, limits);
  const source = checked.options.bind ? anyPath(checked.source, 'source', limits) : checked.source;
  await (mkdirMode(checked.options) === undefined
    ? make()
    : withMountPoint({ ...checked, source }, make, limits));
}
