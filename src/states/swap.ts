import { HostStateError, ignoring, predictedError } from '../base/errors.js';
import {
  absolutePath,
  boolean,
  expected,
  type Field,
  integer,
  optional,
  text,
  withDefault,
} from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { identifyVolume, REASONS } from '../block/identify.js';
import { type Discard, findSwapArea, type SwapArea } from '../block/swap.js';
import { findVolume, parseTag, type Volume } from '../block/volumes.js';
import type {
  CommonFields,
  Plan,
  State,
  StateContext,
  StateDefinition,
  Step,
} from '../engine/state.js';
import { type Entry, inspect } from '../fs/entries.js';
import type { FstabEntry } from '../fstab/parse.js';
import { readKernelFile } from '../host/kernel-file.js';
import { keyOf } from '../host/option-words.js';
import { NO_OPTIONS, parseWords } from '../mount/options.js';
import { defineState } from './define.js';
import { expectedMountId } from './expected-mount.js';
import { isSwapTarget } from './fstab/line.js';
import { observeFstab } from './fstab/look.js';
import {
  actOnFstab,
  type FstabStep,
  observePersist,
  type PersistLook,
  planPersist,
} from './fstab/persist.js';
import { dropHibernationImage, restartSwap, startSwap } from './guard/index.js';
import { formatMode } from './ownership.js';
import { watchAll, watchDevices, watchSwapAreas } from './watching/index.js';

/** The fields of `swap`. */
export interface SwapFields extends CommonFields {
  /** A device, a file or `UUID=…`, which mkswap has prepared. */
  source: string;
  /** From 0 to 32767; a higher one is used first. */
  priority?: number | undefined;
  /** As swapon's `--discard`. The kernel does not show it, so it holds from when the area is turned on. */
  discard?: boolean | 'once' | 'pages' | undefined;
  /** Keep a line for it in fstab. */
  persist?: boolean | undefined;
  /** The file that `persist` edits, if not the run's. */
  fstab?: string | undefined;
}

export const MAX_PRIORITY = 32_767;

interface Wanted {
  source: string;
  priority: number | undefined;
  discard: Discard | undefined;
  persist: boolean;
  fstab: string | undefined;
}

interface Observed {
  /** Undefined in a dry run, where an earlier state would supply it. */
  entry: Entry | undefined;
  area: SwapArea | undefined;
  isHibernated: boolean;
  availableBytes: number;
  fstab: PersistLook | undefined;
}

type SwapStep =
  | FstabStep
  | (Step & { entry: Entry | undefined } & (
        | { action: 'on' | 'unmark' }
        | { action: 'reorder'; area: SwapArea }
      ));

const sourceField: Field<string> = (value, name) =>
  parseTag(text(value, name)) ? (value as string) : absolutePath(value, name);

const discardField: Field<Discard> = (value, name) => {
  if (typeof value === 'boolean' || value === 'once' || value === 'pages') return value;
  throw expected(name, "true, false, 'once' or 'pages'", value);
};

async function findEntry(
  source: string,
  limits: CallOptions,
): Promise<{ volume: Volume; entry: Entry }> {
  const volume = await findVolume(source, NO_OPTIONS, limits);
  if (!volume)
    throw predictedError(
      'ENOTBLK',
      'swapon',
      source,
      `can't swap to ${source}: it is neither a block device nor a file`,
    );
  const entry = volume === 'absent' ? undefined : await inspect(volume.path, limits);
  if (volume !== 'absent' && entry && entry.type !== 'absent') return { volume, entry };
  throw predictedError('ENOENT', 'swapon', source, `can't swap to ${source}: it does not exist`, {
    retryable: true,
  });
}

/** Gives its type. The kernel goes by ten bytes, which a device that has become something else may still have. */
async function requireSwapSignature(
  volume: Volume,
  limits: CallOptions,
): Promise<string | undefined> {
  const found = await identifyVolume(volume, limits).catch(ignoring('ELIBACC', 'EACCES'));
  if (!found || (/^(swap|swsuspend)$/.test(found.fstype ?? '') && !found.partitionTable))
    return found?.fstype;
  const cause =
    found.state === 'blank'
      ? 'it is blank; run mkswap on it first'
      : ((found.reason && REASONS[found.reason]) ??
        `it holds ${found.partitionTable ? 'a partition table' : `${found.fstype}, not swap`}`);
  throw predictedError('EINVAL', 'swapon', volume.path, `can't swap to ${volume.path}: ${cause}`);
}

const BY_TAG = 'swap by tag';
const UNRESOLVED = ['ENOENT', 'ENOTDIR', 'ENOTBLK', 'ERR_AMBIGUOUS_SOURCE', 'ERR_UNSAFE_SYMLINK'];

const areaKey = ({ blockDevice, identity }: Entry): string => blockDevice ?? identity;

/** The engine compares the states of one path, but a tag, a hard link or a second node shows only here. */
async function refuseOtherPriority(
  { source, priority }: Wanted,
  entry: Entry,
  context: StateContext,
): Promise<void> {
  if (priority === undefined) return;
  // Such is the subject of one that has a path, and `statesOf` leaves out the conditional ones.
  const byPath = context
    .readersWithin('/')
    .filter(({ state }) => state.kind === 'swap')
    .flatMap(({ path }) => context.statesOf(`the use of ${path}`));
  for (const { id, wanted } of new Set([...context.statesOf(BY_TAG), ...byPath])) {
    const other = wanted as Wanted;
    if (other.source === source || (other.priority ?? priority) === priority) continue;
    const found = await findEntry(other.source, context.limits).catch(ignoring(...UNRESOLVED));
    const isEngines =
      source[0] === '/' && other.source[0] === '/' && found?.entry.path === entry.path;
    if (!found || isEngines || areaKey(found.entry) !== areaKey(entry)) continue;
    const message = `"${context.id}" and "${id}" contradict each other about ${entry.path}: priority is ${priority} in one and ${other.priority} in the other`;
    throw new HostStateError('ERR_INVALID_STATE', message, { path: entry.path });
  }
}

/** Its line may name it in another way, and a second one would fail at boot. */
async function findLine(
  entries: readonly FstabEntry[],
  wanted: Wanted,
  volume: Volume | undefined,
  limits: CallOptions,
): Promise<FstabEntry | undefined> {
  const lines = entries.filter(({ fstype }) => fstype === 'swap');
  const spelledAlike = lines.findLast(({ source }) => source === wanted.source);
  if (spelledAlike || !volume) return spelledAlike;
  for (const line of lines) {
    const other = await findVolume(line.source, NO_OPTIONS, limits).catch(
      ignoring('ENOENT', 'ENOTDIR', 'ERR_AMBIGUOUS_SOURCE'),
    );
    if (
      typeof other === 'object' &&
      (other.device ?? other.path) === (volume.device ?? volume.path)
    )
      return line;
  }
  return undefined;
}

function wordsFor({ priority, discard }: Wanted, old: readonly string[]): string[] {
  const managed = [
    ...(priority === undefined ? [] : ['pri']),
    ...(discard === undefined ? [] : ['discard']),
    'noauto',
  ];
  return [
    ...old.filter((word) => !managed.includes(keyOf(word))),
    ...(priority === undefined ? [] : [`pri=${priority}`]),
    ...(discard ? [discard === true ? 'discard' : `discard=${discard}`] : []),
  ];
}

async function observeLine(
  wanted: Wanted,
  volume: Volume | undefined,
  context: StateContext,
): Promise<PersistLook> {
  const { fstab } = wanted;
  const { reading } = await observeFstab({ fstab, target: 'none' }, 'none', context);
  const old = await findLine(reading.entries, wanted, volume, context.limits);
  const target = old && (isSwapTarget(old.target) || old.target[0] === '/') ? old.target : 'none';
  const options = parseWords(wordsFor(wanted, old?.options ?? []));
  const line = {
    source: old?.source ?? wanted.source,
    target,
    fstype: 'swap',
    options,
    fstab,
    dump: undefined,
    pass: undefined,
  };
  return observePersist({ ...line, matchOn: ['source', 'fstype'] }, target, undefined, context);
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { source } = wanted;
  const { limits, forecast } = context;
  const isYetToCome = source[0] === '/' && (forecast.covers(source) || forecast.supplies(source));
  const found = isYetToCome
    ? await findEntry(source, limits).catch(ignoring('ENOENT'))
    : await findEntry(source, limits);
  const area = found && (await findSwapArea(found.entry, limits));
  if (found) await expectedMountId(found.entry.path, context);
  // The header of an area in use may have been wiped, and it could then not be turned on again.
  const needsSwapon = !area || (wanted.priority ?? area.priority) !== area.priority;
  const checked = needsSwapon && !isYetToCome ? found : undefined;
  if (checked) await refuseOtherPriority(wanted, checked.entry, context);
  const type = checked && (await requireSwapSignature(checked.volume, limits));
  const available = /^MemAvailable:\s*(\d+)/m.exec(readKernelFile('/proc/meminfo') ?? '')?.[1];
  const fstab = wanted.persist ? await observeLine(wanted, found?.volume, context) : undefined;
  return {
    entry: found?.entry,
    area,
    isHibernated: type === 'swsuspend',
    availableBytes: Number(available ?? 0) * 1024,
    fstab,
  };
}

function plan({ source, priority }: Wanted, observed: Observed): Plan<SwapStep> {
  const { entry, area, availableBytes, fstab } = observed;
  const steps: SwapStep[] = [];
  if (!area) {
    if (observed.isHibernated) {
      const changes = [{ field: 'signature', from: 'swsuspend', to: 'swap' }];
      steps.push({ action: 'unmark', entry, changes });
    }
    steps.push({ action: 'on', entry, changes: [{ field: 'active', from: false, to: true }] });
  } else if (priority !== undefined && priority !== area.priority) {
    if (area.usedBytes > availableBytes / 2) {
      const message = `${source} has the priority ${area.priority} where ${priority} is declared. Changing that takes a swapoff, and what it holds may not fit in memory`;
      throw new HostStateError('ERR_MOUNT_CONFLICT', message, { path: area.path, retryable: true });
    }
    steps.push({
      action: 'reorder',
      area,
      entry,
      changes: [{ field: 'priority', from: area.priority, to: priority }],
    });
  }
  const isOpen = entry?.type === 'file' && entry.mode & 0o006;
  const warnings = isOpen
    ? [
        `${source} has the mode ${formatMode(entry.mode)}, so others can get at what is swapped out; make it 0600`,
      ]
    : [];
  const line = fstab ? planPersist(fstab) : { steps: [] };
  return { steps: [...steps, ...line.steps], warnings: [...warnings, ...(line.warnings ?? [])] };
}

async function act(wanted: Wanted, step: SwapStep, context: StateContext): Promise<void> {
  if (step.action === 'fstab') return actOnFstab(step, context);
  const entry = step.entry as Entry;
  if (step.action === 'reorder') return restartSwap(entry, step.area, wanted, context);
  if (step.action === 'unmark') return dropHibernationImage(entry, context);
  await startSwap(entry, wanted, context);
}

const definition: StateDefinition<Wanted, Observed, SwapStep> = {
  kind: 'swap',
  fields: {
    source: sourceField,
    priority: optional(integer(0, MAX_PRIORITY)),
    discard: optional(discardField),
    persist: withDefault(boolean, false),
    fstab: optional(absolutePath),
  },
  name: ({ source }) => source,
  subject: ({ source }) => (source[0] === '/' ? undefined : BY_TAG),
  footprint: ({ source, persist, fstab }, run) => ({
    reads: [source[0] === '/' && source],
    names: [source[0] === '/' && source],
    edits: [persist && (fstab ?? run.fstab)],
  }),
  claims: ({ source, priority }) => ({
    [source[0] === '/' ? 'priority' : `the priority of ${source}`]: priority,
  }),
  observe,
  plan,
  act,
  watch: (_, context) => watchAll(watchDevices(context), watchSwapAreas(context)),
};

/** Declares that a swap area is in use. It is never formatted, and never left turned off. */
export const swap: (fields: SwapFields) => State = defineState<
  Wanted,
  Observed,
  SwapStep,
  SwapFields
>(definition);
