// A state's line in fstab.

import { racedError } from '../../base/errors.js';
import { cleanPath } from '../../base/paths.js';
import { parseTag } from '../../block/volumes.js';
import type { Change, StateContext, Step } from '../../engine/state.js';
import { editFstab, type FstabReading, readFstab } from '../../fstab/file.js';
import { type FstabEntry, type FstabFields, formatFstabEntry } from '../../fstab/parse.js';
import type { FstabText } from '../../fstab/text.js';
import type { Mount } from '../../host/table.js';
import { settleAtime } from '../../mount/flags.js';
import { parseWords } from '../../mount/options.js';
import { isSecret, redactSource, redactWords } from '../../mount/secrets.js';
import { filesystemFor, isOfType } from '../../mount/types/index.js';
import { meaningOf, PER_MOUNT } from '../../mount/words.js';
import { type FstabColumn, type FstabLine, namesVolume } from './line.js';
import { type Obstacle, obstaclesInText, raiseObstacles } from './obstacles.js';
import { putInOrder } from './order.js';
import { reloadSystemdAfterFstabEdit } from './reload.js';
import { contradicts, isOpenType, type ResolvedLine, resolveLine } from './resolve.js';

const NAMED_PROBLEMS = 5;
const NAMED_LINES = 20;

export interface FstabLook {
  path: string;
  reading: FstabReading;
  /** The mount point as declared and, if that differs, without symlinks. */
  targets: string[];
}

/** The line to change, or none for a new one, and what it is to say. */
interface Edit {
  old: FstabEntry | undefined;
  fields: FstabFields;
}

export interface PersistLook extends FstabLook {
  line: ResolvedLine;
  edit: Edit | undefined;
}

export interface FstabStep extends Step {
  action: 'fstab';
  path: string;
  targets: string[];
  /** The line to have; without it, the lines for `targets` and `source` go. */
  line?: ResolvedLine;
  source?: string | undefined;
  /** The lines before and after, as planned. If the file now calls for others, nothing is done. */
  planned: string;
}

export async function observeFstab(
  { fstab, target }: { fstab: string | undefined; target: string },
  realTarget: string,
  context: StateContext,
  whileWaiting?: () => Promise<void>,
): Promise<FstabLook> {
  const path = fstab ?? context.fstab;
  const targets = realTarget === target ? [target] : [target, realTarget];
  return {
    path,
    targets,
    reading: await readFstab(path, context.since, context.limits, whileWaiting),
  };
}

/** `live` is the declared mount, if it is there. */
export async function observePersist(
  declared: FstabLine,
  realTarget: string,
  live: Mount | undefined,
  context: StateContext,
  whileWaiting?: () => Promise<void>,
): Promise<PersistLook> {
  const look = await observeFstab(declared, realTarget, context, whileWaiting);
  const { path, reading, targets } = look;
  const line = await resolveLine(declared, realTarget, live, reading, context.limits);
  const entries = isByTarget(line) ? linesAt(look) : reading.entries;
  return { path, reading, targets, line, edit: findEdit(entries, line, targets) };
}

function isByTarget({ matchOn }: FstabLine): boolean {
  return !matchOn?.length || matchOn.includes('target');
}

function linesAt({ targets, reading }: FstabLook): readonly FstabEntry[] {
  if (targets.length === 1) return reading.at(targets[0] as string);
  return targets.flatMap((target) => reading.at(target)).sort((a, b) => a.line - b.line);
}

function plainSource(source: string): string {
  const tag = parseTag(source);
  return tag ? `${tag.name}=${tag.value}` : source.replace(/(?<=[^:/])\/+$/, '');
}

/** A line whose UUID is in the wrong case is the one for that device, though it does not work. */
function isSameSource(a: string, b: string): boolean {
  const folded = (source: string): string =>
    plainSource(source).replace(/^(PART)?UUID=.*/s, (tag) => tag.toUpperCase());
  return a === b || folded(a) === folded(b);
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

function hasType(entry: FstabEntry, line: ResolvedLine): boolean {
  const { fstype, seenType, options } = line;
  if (options?.bind) return entry.fstype !== 'swap';
  if (!isOpenType(fstype)) return isOfType(entry.fstype, fstype);
  // Only a volume can be asked for its type at boot.
  if (isOpenType(entry.fstype)) return entry.fstype === fstype && namesVolume(line);
  if (seenType && isOfType(seenType, entry.fstype)) return true;
  return isOfType(entry.fstype, fstype) && !(seenType && contradicts(seenType, entry.fstype));
}

function hasOptions(entry: FstabEntry, { type, words, ordering }: ResolvedLine): boolean {
  if (!words || entry.options.join() === words.join()) return true;
  // To us `ro` reaches the submounts too, but to mount(8) only this word does.
  if (words.some((word) => word.endsWith('=recursive') && !entry.options.includes(word)))
    return false;
  const own = entry.options.filter((word) => !ordering.includes(word));
  return meaningOfOptions(own, type) === meaningOfOptions(words, type);
}

const AGREES: Record<
  FstabColumn,
  (entry: FstabEntry, line: ResolvedLine, targets: string[]) => boolean
> = {
  source: (entry, { source }) => isSameSource(entry.source, source),
  target: (entry, _, targets) => targets.includes(cleanPath(entry.target)),
  fstype: (entry, line) => entry.fstype === line.fstype || hasType(entry, line),
  options: (entry, line) =>
    entry.options.join() === line.options?.words.join() || hasOptions(entry, line),
};

function isAsWanted(entry: FstabEntry, line: ResolvedLine, targets: string[]): boolean {
  const { dump = entry.dump, pass = entry.pass } = line;
  return (
    AGREES.target(entry, line, targets) &&
    plainSource(entry.source) === plainSource(line.source) &&
    hasType(entry, line) &&
    hasOptions(entry, line) &&
    dump === entry.dump &&
    pass === entry.pass
  );
}

function findEdit(
  entries: readonly FstabEntry[],
  line: ResolvedLine,
  targets: string[],
): Edit | undefined {
  const columns = line.matchOn?.length ? line.matchOn : (['target'] as const);
  const matches = entries.filter((entry) =>
    columns.every((column) => AGREES[column](entry, line, targets)),
  );
  // A line that is repeated is judged once.
  const distinct = new Map(matches.map((one) => [JSON.stringify({ ...one, line: 0 }), one]));
  if ([...distinct.values()].findLast((entry) => isAsWanted(entry, line, targets)))
    return undefined;
  // Another place where the same device is mounted is somebody's line, if ours is there too.
  const old = matches.findLast((entry) => AGREES.target(entry, line, targets)) ?? matches.at(-1);
  // What is not managed stays, as far as it suits what the line now mounts.
  const same = old && isSameSource(old.source, line.source) ? old : undefined;
  const hasSameType = same && (isOpenType(same.fstype) || hasType(same, line));
  const keepsType = hasSameType && isOpenType(line.fstype) && !isOpenType(same.fstype);
  const keptPass = same || namesVolume(line) ? old?.pass : 0;
  const { source, target, dump = old?.dump ?? 0, pass = keptPass ?? 0 } = line;
  const words = line.words ?? (hasSameType ? same.options : []);
  const options = [...words, ...line.ordering.filter((word) => !words.includes(word))];
  const fstype = keepsType ? same.fstype : line.type;
  return { old, fields: { source, target, fstype, options, dump, pass } };
}

function show(fields: FstabFields): string {
  return formatFstabEntry({
    ...fields,
    source: redactSource(fields.source),
    options: redactWords(fields.options),
  });
}

function textOf(lines: (FstabFields | undefined)[]): string {
  return lines.map((fields) => fields && formatFstabEntry(fields)).join('\n');
}

/** `obstacles` are those that were found on the host, for a line that no mount will prove. */
export function planPersist(
  look: PersistLook,
  context: StateContext,
  obstacles: Obstacle[] = [],
): FstabStep[] {
  const { path, targets, reading, line, edit } = look;
  const atTarget = linesAt(look);
  if (atTarget.length > 1 && line.type !== 'swap') {
    context.warn(
      `${path} has ${atTarget.length} lines for ${targets[0]}: ${atTarget
        .map((entry) => entry.line)
        .slice(0, NAMED_LINES)
        .join(', ')}${atTarget.length > NAMED_LINES ? ' and more' : ''}`,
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
  if (!edit) {
    const lacking = line.ordering.filter(
      (word) => !atTarget.some(({ options }) => options.includes(word)),
    );
    if (lacking.length > 0 && atTarget.length > 0)
      context.warn(
        `the line for ${line.target} may not boot in the right order; add ${lacking.join()} to its options`,
      );
    return [];
  }
  raiseObstacles(
    [...obstaclesInText(line, edit.fields, path, context.limits), ...obstacles],
    line.target,
    path,
    context,
  );
  // One of them may be meant for this mount.
  for (const problem of reading.problems.slice(0, NAMED_PROBLEMS)) {
    context.warn(`mount(8) ignores line ${problem.line} of ${path}: ${problem.message}`);
  }
  const changes = [
    { field: 'fstab', from: edit.old ? show(edit.old) : null, to: show(edit.fields) },
  ];
  return [
    { action: 'fstab', path, targets, line, planned: textOf([edit.old, edit.fields]), changes },
  ];
}

function isToForget(entry: FstabEntry, targets: string[], source: string | undefined): boolean {
  return (
    targets.includes(cleanPath(entry.target)) &&
    (source === undefined || isSameSource(entry.source, source))
  );
}

/** Removes the lines for this mount point; with `source`, only those of that source. */
export function planForget(source: string | undefined, look: FstabLook): FstabStep[] {
  const { path, targets } = look;
  const lines = linesAt(look).filter((entry) => isToForget(entry, targets, source));
  const changes = lines.map((entry): Change => ({ field: 'fstab', from: show(entry), to: null }));
  return lines.length > 0
    ? [{ action: 'fstab', path, targets, source, planned: textOf(lines), changes }]
    : [];
}

function forget(text: FstabText, { targets, source, planned }: FstabStep): boolean {
  const lines = text.at(targets).filter((entry) => isToForget(entry, targets, source));
  if (textOf(lines) !== planned) return false;
  for (const entry of lines) text.remove(entry);
  return true;
}

function persist(text: FstabText, line: ResolvedLine, { targets, planned }: FstabStep): boolean {
  const edit = findEdit(isByTarget(line) ? text.at(targets) : text.entries, line, targets);
  if (!edit || textOf([edit.old, edit.fields]) !== planned) return false;
  if (edit.old) text.update(edit.old, edit.fields);
  putInOrder(text, edit.old ?? text.add(edit.fields), line.uses);
  return true;
}

/** Makes exactly the edit that was planned, or none. */
export async function actOnFstab(step: FstabStep, context: StateContext): Promise<void> {
  const { path, line } = step;
  let isDone = false;
  const edit = (text: FstabText): void => {
    isDone = line ? persist(text, line, step) : forget(text, step);
  };
  await editFstab(path, edit, context.limits);
  if (!isDone)
    throw racedError(`the lines for ${step.targets[0]} in ${path} changed meanwhile`, { path });
  reloadSystemdAfterFstabEdit(context, path);
}
