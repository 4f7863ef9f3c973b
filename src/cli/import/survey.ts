// From the mount table to declarations, each of which is tried in a dry run.

import { apply } from '../../apply.js';
import { HostStateError, hasCode, ignoring } from '../../base/errors.js';
import { anyPath } from '../../base/fields.js';
import { type CallOptions, Deadline, now } from '../../base/limits.js';
import { isWithin, nearest } from '../../base/paths.js';
import { readFstab } from '../../fstab/file.js';
import type { FstabEntry } from '../../fstab/parse.js';
import { realPath } from '../../host/at-path.js';
import { mountsOf } from '../../host/host.js';
import { remoteBehind } from '../../host/lanes.js';
import { splitWords } from '../../host/option-words.js';
import { type Mount, MountTable } from '../../host/table.js';
import { isMountOf } from '../../mount/identity.js';
import { NO_OPTIONS } from '../../mount/options.js';
import { isSystemsOwn } from '../../mount/system.js';
import { hasFreeFormSource, isPlaceholder, showsRootInSource } from '../../mount/types/traits.js';
import { pathsUsedBy } from '../../states/fstab/order.js';
import { mounted } from '../../states/mounted/index.js';
import { type Bind, Binds } from './binds.js';
import type { Declaration, Fields } from './declaration.js';
import { declareFilesystem } from './filesystem.js';

const AT_ONCE = 32;

/** Whether an automounter or the NFS client made it, when someone walked there. */
function cameByItself(entry: Mount, table: MountTable): boolean {
  const parent = table.parentOf(entry);
  if (!parent || parent.target === entry.target) return false;
  if (isPlaceholder(parent.fstype)) return true;
  const below = entry.target.slice(parent.target.length);
  const isNested = entry.source === `${parent.source.replace(/\/$/, '')}${below}`;
  return isNested && showsRootInSource(entry.fstype) && entry.fstype === parent.fstype;
}

async function select(
  visible: Mount[],
  table: MountTable,
  operands: string[],
  limits: CallOptions,
): Promise<Mount[]> {
  const isDeclarable = (entry: Mount): boolean =>
    !isSystemsOwn(entry) && !cameByItself(entry, table);
  if (operands.length === 0) return visible.filter(isDeclarable);
  const chosen = new Set<Mount>();
  for (const operand of operands) {
    const path = await realPath(anyPath(operand, 'PATH', limits), limits);
    const within = visible.filter(({ target }) => isWithin(target, path));
    if (within.length === 0) {
      const message = `nothing is mounted at or below ${path}, which lies on ${table.containing(path)?.target ?? '/'}`;
      throw new HostStateError('ERR_NOT_MOUNTED', message, { path });
    }
    for (const entry of within) if (entry.target === path || isDeclarable(entry)) chosen.add(entry);
  }
  return visible.filter((entry) => chosen.has(entry));
}

async function lineOf(
  entry: Mount,
  lines: readonly FstabEntry[],
  limits: CallOptions,
): Promise<FstabEntry | undefined> {
  for (const line of lines.toReversed()) {
    // A daemon names its source as it likes, so its type has to do. The dry run checks the rest.
    const isSameType = entry.fstype === line.fstype || entry.fstype.endsWith(`.${line.fstype}`);
    if (hasFreeFormSource(entry.fstype) && isSameType) return line;
    const isIt = async (): Promise<boolean> =>
      isMountOf(entry, { ...line, options: NO_OPTIONS }, limits);
    if (await isIt().catch(() => false)) return line;
  }
  return undefined;
}

/** Why applying it would do something, or why that can't be told. */
async function tryOut(
  fields: Fields,
  options: CallOptions,
): Promise<{ differs?: string; unknown?: string }> {
  try {
    const [result] = (await apply([mounted(fields)], { dryRun: true, ...options })).results;
    if (!result || result.status === 'unchanged') return {};
    const { error, changes } = result;
    if (error && error.code !== 'ERR_MOUNT_CONFLICT') return { unknown: error.message };
    return {
      differs:
        error?.message ?? changes.map(({ from, to }) => `${from} would become ${to}`).join('; '),
    };
  } catch (error) {
    if (!hasCode(error, 'ERR_INVALID_STATE')) throw error;
    return { differs: error.message };
  }
}

async function verified(declared: Declaration, options: CallOptions): Promise<Declaration> {
  const { target, fields, notes } = declared;
  if (!fields) return declared;
  const { differs, unknown } = await tryOut(fields, options);
  if (unknown) notes.push(`it could not be checked: ${unknown}`);
  if (!differs) return declared;
  const bare = { ...fields, options: undefined };
  if (fields.fstype === 'none' || (await tryOut(bare, options)).differs)
    return { target, notes: [`no declaration of it would hold: ${differs}`] };
  const note = `its options are left out, since ${fields.options} would not hold: ${differs}`;
  return { target, fields: bare, notes: [...notes, note] };
}

/** Those that one dry run of them all finds to hold. It says nothing sure of the rest. */
async function findHolding(all: Declaration[], options: CallOptions): Promise<Set<Declaration>> {
  const declared = all.filter(({ fields }) => fields);
  try {
    const states = declared.map(({ fields }) => mounted(fields as Fields));
    const { results } = await apply(states, { dryRun: true, ...options });
    return new Set(declared.filter((_, at) => results[at]?.status === 'unchanged'));
  } catch (error) {
    if (!hasCode(error, 'ERR_INVALID_STATE')) throw error;
    return new Set();
  }
}

/** As `Promise.all` of `work` for each, but only so many at once. */
async function mapSome<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  const queue = items.entries();
  const takeTurns = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await work(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, takeTurns));
  return results;
}

/** Each after those that it lies on or is made from, since a Salt file runs from the top. */
function inMountOrder(declarations: Declaration[]): Declaration[] {
  const byTarget = new Map(declarations.map((one) => [one.target, one]));
  const [seen, ordered] = [new Set<Declaration>(), [] as Declaration[]];
  const visit = (one: Declaration | undefined): void => {
    if (!one || seen.has(one)) return;
    seen.add(one);
    const { target, fields } = one;
    const used = fields
      ? pathsUsedBy({ ...fields, options: splitWords(fields.options ?? '') })
      : [];
    for (const path of [target, ...used])
      visit(nearest(path, (above) => (above === target ? undefined : byTarget.get(above))));
    ordered.push(one);
  };
  declarations.forEach(visit);
  return ordered;
}

/** The mounts at and below `operands`, or all. The timeout is for each. */
export async function survey(operands: string[], options: CallOptions): Promise<Declaration[]> {
  const limits = new Deadline(options);
  await mountsOf(limits).all({ fresh: true });
  const mounts = mountsOf(limits).list();
  // The host's own table changes in place.
  const table = new MountTable(mounts);
  const visible = mounts.filter((entry) => table.at(entry.target) === entry);
  const selected = await select(visible, table, operands, limits);
  const fstab = await readFstab('/etc/fstab', now(), limits).catch(
    ignoring('ERR_BAD_FSTAB', 'EACCES'),
  );

  const binds = new Binds(table, mounts);
  const bindOf = new Map<Mount, Bind | undefined>(
    selected.map((entry) => [entry, binds.of(entry)]),
  );
  const copies = new Set([...bindOf.values()].flatMap((bind) => bind?.copies ?? []));
  // What may hang is tried by itself, so that it is waited for only once.
  const mayHang = (entry: Mount, { fields }: Declaration): boolean => {
    const origin = bindOf.get(entry) && fields && table.containing(fields.source);
    return [entry, origin].some((one) => one && remoteBehind(one, table));
  };
  const untried = new Set<Declaration>();
  const declare = async (entry: Mount): Promise<Declaration> => {
    const { target } = entry;
    const bind = bindOf.get(entry);
    const own = new Deadline(options);
    const declared: Declaration = bind
      ? {
          target,
          fields: { target, source: bind.source, fstype: 'none', options: bind.words.join() },
          notes: [],
        }
      : await declareFilesystem(entry, await lineOf(entry, fstab?.at(target) ?? [], own), own);
    if (declared.fields && entry.propagation === 'unbindable')
      declared.fields.options += ',unbindable';
    const under = table.parentOf(entry);
    if (under?.target === target && !isPlaceholder(under.fstype))
      declared.notes.push('it hides another mount at the same place, which is left out');
    if (mayHang(entry, declared)) return verified(declared, options);
    untried.add(declared);
    return declared;
  };

  const wanted = selected.filter((entry) => !copies.has(entry));
  const drafts = await mapSome(wanted, declare);
  for (const holding of await findHolding([...untried], options)) untried.delete(holding);
  return inMountOrder(
    await mapSome(drafts, async (draft) => (untried.has(draft) ? verified(draft, options) : draft)),
  );
}
