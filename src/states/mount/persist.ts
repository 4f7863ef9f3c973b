// A state's line in fstab.
import type { StateContext, Step } from '../../engine/state.js';
import { absolutePath, type Fields, integer, listOf, oneOf, optional } from '../../fields.js';
import { filesystemFor, isOfType } from '../../mount/filesystems/index.js';
import { settleAtime } from '../../mount/flags.js';
import { type FstabEntry, type FstabFields, formatFstabEntry } from '../../mount/fstab.js';
import { editFstab, type FstabReading, readFstab } from '../../mount/fstab-file.js';
import type { FstabText } from '../../mount/fstab-text.js';
import { type MountOptions, parseWords } from '../../mount/options.js';
import { isSecret, redactSource, redactWords } from '../../mount/secrets.js';
import { parseTag } from '../../mount/volumes.js';
import { meaningOf, PER_MOUNT } from '../../mount/words.js';
import { cleanPath } from '../../paths.js';
import { reloadSystemdAfterFstabEdit } from '../fstab-reload.js';

const NAMED_PROBLEMS = 5;

/** A column by which a line of fstab can be found. */
export type FstabColumn = 'source' | 'target' | 'fstype' | 'options';

/** The line that is wanted. Options, dump and pass that are left out are not managed. */
export interface FstabLine {
  source: string;
  target: string;
  fstype: string;
  options: MountOptions | undefined;
  fstab: string | undefined;
  dump: number | undefined;
  pass: number | undefined;
  matchOn: FstabColumn[] | undefined;
}

export const fstabLineFields: Fields<Pick<FstabLine, 'fstab' | 'dump' | 'pass' | 'matchOn'>> = {
  fstab: optional(absolutePath),
  dump: optional(integer(0, 999_999_999)),
  pass: optional(integer(0, 999_999_999)),
  matchOn: optional(listOf(oneOf('source', 'target', 'fstype', 'options'))),
};

export interface FstabLook {
  path: string;
  reading: FstabReading;
  /** The mount point as declared and, if that differs, without symlinks. */
  targets: string[];
}

export interface FstabStep extends Step {
  action: 'fstab';
  path: string;
  targets: string[];
  /** The line to have; without it, the lines for `targets` and `source` go. */
  line?: FstabLine;
  source?: string | undefined;
}

export async function observeFstab(
  { fstab, target }: { fstab: string | undefined; target: string },
  realTarget: string,
  context: StateContext,
): Promise<FstabLook> {
  const path = fstab ?? context.fstab;
  const targets = realTarget === target ? [target] : [target, realTarget];
  return { path, targets, reading: await readFstab(path, context.since, context.limits) };
}

function plainSource(source: string): string {
  const tag = parseTag(source);
  return tag ? `${tag.name}=${tag.value}` : source.replace(/(?<=[^:/])\/+$/, '');
}

/** One text for all lists of words that mean the same. */
export function meaningOfOptions(words: readonly string[], fstype: string): string {
  const isRefused = (word: string): boolean => meaningOf(word).is === 'refused';
  // A bad `offset=` in someone else's line must not stop ours from being compared.
  const isOpaque = (word: string): boolean => isRefused(word) || /^(offset|sizelimit)=/.test(word);
  const options = parseWords(words.filter((word) => !isOpaque(word)));
  const flags = options.bind
    ? `${options.flags}/${options.mentioned}`
    : settleAtime(options.flags) | (options.flags & ~PER_MOUNT);
  const propagation = options.propagation.map(
    ({ type, recursive }) => `${recursive ? 'r' : ''}${type}`,
  );
  const rest = [
    ...options.data.map(filesystemFor(fstype).canonical),
    ...options.userspace,
    ...words.filter(isOpaque),
  ];
  return JSON.stringify([flags, options.bind, propagation, [...new Set(rest)].sort()]);
}

const AGREES: Record<
  FstabColumn,
  (entry: FstabEntry, line: FstabLine, targets: string[]) => boolean
> = {
  source: (entry, { source }) => plainSource(entry.source) === plainSource(source),
  target: (entry, _, targets) => targets.includes(cleanPath(entry.target)),
  fstype: (entry, { fstype, options }) => !!options?.bind || isOfType(entry.fstype, fstype),
  options: (entry, { fstype, options }) =>
    !options ||
    entry.options.join() === options.words.join() ||
    meaningOfOptions(entry.options, fstype) === meaningOfOptions(options.words, fstype),
};

function isAsWanted(entry: FstabEntry, line: FstabLine, targets: string[]): boolean {
  const { dump = entry.dump, pass = entry.pass } = line;
  const agrees = Object.values(AGREES).every((agree) => agree(entry, line, targets));
  return agrees && dump === entry.dump && pass === entry.pass;
}

/** The line to change, if one has to be, and what it is to say. */
function findEdit(
  entries: readonly FstabEntry[],
  line: FstabLine,
  targets: string[],
): { old: FstabEntry | undefined; fields: FstabFields } | undefined {
  const columns = line.matchOn?.length ? line.matchOn : (['target'] as const);
  const matches = entries.filter((entry) =>
    columns.every((column) => AGREES[column](entry, line, targets)),
  );
  if (matches.some((entry) => isAsWanted(entry, line, targets))) return undefined;
  // Another place where the same device is mounted is somebody's line, if ours is there too.
  const old = matches.findLast((entry) => AGREES.target(entry, line, targets)) ?? matches.at(-1);
  const { source, target, options, dump = old?.dump ?? 0, pass = old?.pass ?? 0 } = line;
  const keptOptions = old && AGREES.source(old, line, targets) ? old.options : [];
  const fstype = line.fstype === 'auto' && options?.bind ? 'none' : line.fstype;
  return {
    old,
    fields: { source, target, fstype, options: [...(options?.words ?? keptOptions)], dump, pass },
  };
}

function show(fields: FstabFields): string {
  return formatFstabEntry({
    ...fields,
    source: redactSource(fields.source),
    options: redactWords(fields.options),
  });
}

export function planPersist(line: FstabLine, look: FstabLook, context: StateContext): FstabStep[] {
  const { path, targets, reading } = look;
  const atTarget = targets.flatMap((target) => reading.at(target));
  if (atTarget.length > 1) {
    context.warn(
      `${path} has ${atTarget.length} lines for ${line.target}: ${atTarget.map((entry) => entry.line).join(', ')}`,
    );
  }
  if (line.options?.words.some(isSecret)) {
    context.warn(
      `the password goes into ${path}, which everyone can read; use credentials= instead`,
    );
  }
  if (redactSource(line.source) !== line.source) {
    context.warn(`the password in the source goes into ${path}, which everyone can read`);
  }
  const isByTarget = !line.matchOn?.length || line.matchOn.includes('target');
  const edit = findEdit(isByTarget ? atTarget : reading.entries, line, targets);
  if (!edit) return [];
  // One of them may be meant for this mount.
  for (const problem of reading.problems.slice(0, NAMED_PROBLEMS)) {
    context.warn(`mount(8) ignores line ${problem.line} of ${path}: ${problem.message}`);
  }
  const changes = [
    { field: 'fstab', from: edit.old ? show(edit.old) : null, to: show(edit.fields) },
  ];
  return [{ action: 'fstab', path, targets, line, changes }];
}

function isToForget(entry: FstabEntry, targets: string[], source: string | undefined): boolean {
  return (
    targets.includes(cleanPath(entry.target)) &&
    (source === undefined || plainSource(entry.source) === plainSource(source))
  );
}

/** Removes the lines for this mount point; with `source`, only those of that source. */
export function planForget(
  source: string | undefined,
  { path, targets, reading }: FstabLook,
): FstabStep[] {
  const changes = targets
    .flatMap((target) => reading.at(target))
    .filter((entry) => isToForget(entry, targets, source))
    .map((entry) => ({ field: 'fstab', from: show(entry), to: null }));
  return changes.length > 0 ? [{ action: 'fstab', path, targets, source, changes }] : [];
}

export async function actOnFstab(
  { path, targets, line, source }: FstabStep,
  context: StateContext,
): Promise<void> {
  const forget = (text: FstabText): void => {
    for (const entry of text.entries.filter((one) => isToForget(one, targets, source)))
      text.remove(entry);
  };
  const persist = (text: FstabText, wanted: FstabLine): void => {
    const edit = findEdit(text.entries, wanted, targets);
    if (edit?.old) text.update(edit.old, edit.fields);
    else if (edit) text.add(edit.fields);
  };
  await editFstab(path, (text) => (line ? persist(text, line) : forget(text)), context.limits);
  reloadSystemdAfterFstabEdit(context, path);
}
