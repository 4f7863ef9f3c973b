// A state's line in fstab: what is observed for it, the steps that mend it, and those acts.

import { pathFromBytes } from '../../base/bytes.js';
import { HostStateError, messageOf, racedError } from '../../base/errors.js';
import { cleanPath } from '../../base/paths.js';
import type { Change, Plan, State, StateContext, Step } from '../../engine/state.js';
import type { tryReadFstab } from '../../fstab/file.js';
import {
  type FstabEntry,
  type FstabFields,
  formatFstabEntry,
  parseFstab,
} from '../../fstab/parse.js';
import type { FstabText } from '../../fstab/text.js';
import type { Mount } from '../../host/table.js';
import { needsFsconfig } from '../../mount/options.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import { editFstab } from '../guard/index.js';
import { hasNewMountApi } from './bind-flags.js';
import {
  type CredentialsWrite,
  credentialsOf,
  observeCredentials,
  removeCredentials,
  writeCredentials,
} from './credentials.js';
import { type Edit, findEdit, isByTarget, isSameSource, mayBeLineOf } from './find-line.js';
import type { FstabLine, Obstacle } from './line.js';
import {
  declaredContents,
  type FstabLook,
  linesAt,
  observeFstab,
  withLinkedLines,
} from './look.js';
import { obstaclesInText, warningsOf } from './obstacles.js';
import { putInOrder } from './order.js';
import { reloadSystemdAfterFstabEdit } from './reload.js';
import { loginOf, type ResolvedLine, resolveLine } from './resolve.js';

const NAMED_PROBLEMS = 5;
const NAMED_LINES = 20;

export interface PersistLook extends FstabLook {
  line: ResolvedLine;
  edit: Edit | undefined;
  obstacles: Obstacle[];
  credentials: CredentialsWrite | undefined;
}

/** It does nothing if the file no longer calls for exactly this. */
export interface LineStep extends Step {
  action: 'fstab';
  path: string;
  targets: string[];
  /** The lines that go, or the one that changes. */
  old: readonly FstabEntry[];
  /** The line to have, and what that comes to. */
  wanted?: { line: ResolvedLine; fields: FstabFields };
  /** Without that, the lines for `targets` go, or only those of this source. */
  source?: string | undefined;
}

export type FstabStep = LineStep | (Step & { action: 'fstab'; credentials: CredentialsWrite });

/** `live` is the declared mount, if it is there. */
export async function observePersist(
  declared: FstabLine,
  realTarget: string,
  live: Mount | undefined,
  context: StateContext,
  read?: typeof tryReadFstab,
): Promise<PersistLook> {
  let look = await observeFstab(declared, realTarget, context, read);
  if (linesAt(look).length === 0) look = await withLinkedLines(look, context);
  const { path, reading, targets, writer } = look;
  const line = await resolveLine(declared, realTarget, live, look, context.limits);
  const edit = findEdit(isByTarget(line) ? linesAt(look) : reading.entries, line, targets);
  const obstacles = edit ? obstaclesInText(line, edit.fields, path, context.limits) : [];
  if (edit && needsFsconfig(line.options?.data ?? []) && !(await hasNewMountApi(context.limits))) {
    const cause = 'before util-linux 2.39, mount(8) cuts so long a list of options short';
    obstacles.push({ cause, isFatal: true });
  }
  const { secrets } = line;
  const credentials =
    secrets && (await observeCredentials(secrets.path, secrets.contents, context));
  return { path, reading, targets, writer, line, edit, obstacles, credentials };
}

/** For a state whose lines are to go. */
export async function observeForget(
  wanted: Pick<FstabLine, 'fstab' | 'target'>,
  realTarget: string,
  context: StateContext,
): Promise<FstabLook> {
  return withLinkedLines(await observeFstab(wanted, realTarget, context), context);
}

function show(fields: FstabFields): string {
  return formatFstabEntry({
    ...fields,
    source: redactSource(fields.source),
    options: redactWords(fields.options),
  });
}

function textOf(lines: readonly (FstabFields | undefined)[]): string {
  return lines.map((fields) => fields && formatFstabEntry(fields)).join('\n');
}

function refuseManagedFile({ path, writer }: FstabLook, problem: string): void {
  if (writer === undefined) return;
  const message = `"${writer}" contradicts this state: it manages the contents of ${path}, and they ${problem}`;
  throw new HostStateError('ERR_INVALID_STATE', message, { path });
}

function entriesIn(writer: State): FstabEntry[] | undefined {
  const contents = declaredContents(writer)?.contents;
  return contents && parseFstab(pathFromBytes(contents)).entries;
}

/** The hook `contradicts`, as far as the text tells. What takes the host is left to the plan. */
export function lacksLine(line: FstabLine, writer: State): string | undefined {
  const isLacking = entriesIn(writer)?.every((entry) => !mayBeLineOf(entry, line));
  return isLacking ? `the contents lack the line for ${line.target}` : undefined;
}

/** The same for a state that removes the lines. */
export function keepsLine(
  { target, source }: { target: string; source: string | undefined },
  writer: State,
): string | undefined {
  const isKept = entriesIn(writer)?.some((entry) => isToForget(entry, [target], source));
  return isKept ? `the contents have a line for ${target}` : undefined;
}

/** For a line that stays as it is. */
function doubtsAbout(look: PersistLook): string[] {
  const { path, line } = look;
  const lines = linesAt(look);
  const lacking = line.ordering.filter(
    (word) => !lines.some(({ options }) => options.includes(word)),
  );
  const warnings = line.obstacles.map(
    ({ cause }) => `the line for ${line.target} in ${path} should change: ${cause}`,
  );
  if (lacking.length > 0 && lines.length > 0)
    warnings.push(
      `the line for ${line.target} may not boot in the right order; add ${lacking.join()} to its options`,
    );
  return warnings;
}

export function planPersist(look: PersistLook): Plan<FstabStep> {
  const { path, targets, reading, line, edit, credentials } = look;
  const steps: FstabStep[] = [];
  const warnings: string[] = [];
  const numbers = linesAt(look).map((entry) => entry.line);
  if (numbers.length > 1 && line.type !== 'swap') {
    const named = `${numbers.slice(0, NAMED_LINES).join(', ')}${numbers.length > NAMED_LINES ? ' and more' : ''}`;
    warnings.push(`${path} has ${numbers.length} lines for ${targets[0]}: ${named}`);
  }
  if (credentials) {
    const { type, path: to } = credentials.seen;
    const changes = [{ field: 'credentials', from: type === 'absent' ? null : 'outdated', to }];
    steps.push({ action: 'fstab', credentials, changes });
  }
  if (!edit) return { steps, warnings: [...warnings, ...doubtsAbout(look)] };

  const { old, fields } = edit;
  warnings.push(...warningsOf([...line.obstacles, ...look.obstacles], line.target, path));
  refuseManagedFile(look, `lack the line ${show(fields)}`);
  // One of them may be meant for this mount.
  for (const problem of reading.problems.slice(0, NAMED_PROBLEMS))
    warnings.push(`mount(8) ignores line ${problem.line} of ${path}: ${problem.message}`);
  const changes = [{ field: 'fstab', from: old ? show(old) : null, to: show(fields) }];
  steps.push({
    action: 'fstab',
    path,
    targets,
    old: old ? [old] : [],
    wanted: { line, fields },
    changes,
  });
  return { steps, warnings };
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
  const old = linesAt(look).filter((entry) => isToForget(entry, targets, source));
  if (old.length === 0) return [];
  refuseManagedFile(look, `have a line for ${targets[0]}`);
  const changes = old.map((entry): Change => ({ field: 'fstab', from: show(entry), to: null }));
  return [{ action: 'fstab', path, targets, source, old, changes }];
}

/** False, with nothing done, if `text` calls for another edit than the planned one. */
function applyEdit(text: FstabText, { targets, old, wanted, source }: LineStep): boolean {
  if (!wanted) {
    const lines = text.at(targets).filter((entry) => isToForget(entry, targets, source));
    if (textOf(lines) !== textOf(old)) return false;
    for (const entry of lines) text.remove(entry);
    return true;
  }
  const { line, fields } = wanted;
  const edit = findEdit(isByTarget(line) ? text.at(targets) : text.entries, line, targets);
  if (!edit || textOf([edit.old, edit.fields]) !== textOf([old[0], fields])) return false;
  if (edit.old) text.update(edit.old, fields);
  putInOrder(text, edit.old ?? text.add(fields), line.uses, !edit.old);
  return true;
}

export async function actOnFstab(step: FstabStep, context: StateContext): Promise<void> {
  if ('credentials' in step) return writeCredentials(step.credentials, context);
  const { path } = step;
  const named = credentialsOf(step.old, path);
  let unused: string[] | undefined;
  const edit = (text: FstabText): void => {
    const isDone = applyEdit(text, step);
    unused = isDone
      ? named.filter((one) => !credentialsOf(text.entries, path).includes(one))
      : undefined;
  };
  await editFstab(path, edit, context);
  if (!unused)
    throw racedError(`the lines for ${step.targets[0]} in ${path} changed meanwhile`, { path });
  reloadSystemdAfterFstabEdit(context, path);
  for (const file of unused) {
    await removeCredentials(file, context).then(
      () => step.changes?.push({ field: 'credentials', from: file, to: null }),
      (error: unknown) =>
        context.warn(`${file} is no longer needed, and stays: ${messageOf(error)}`),
    );
  }
}

/** For a footprint: fstab, and the line's credentials file if it has one. */
export function filesOfLine(line: FstabLine, run: { fstab: string }): (string | undefined)[] {
  const path = line.fstab ?? run.fstab;
  return [path, loginOf(line, path).secrets?.path];
}
