// What each line of an fstab asks for.

import { HostStateError, hasCode } from '../../base/errors.js';
import { invalidField } from '../../base/fields.js';
import type { Host } from '../../base/limits.js';
import { cleanPath, isWithin } from '../../base/paths.js';
import { defineKind, relate, type State } from '../../engine/state.js';
import type { FstabEntry, FstabProblem } from '../../fstab/parse.js';
import { findValue } from '../../host/option-words.js';
import { isIgnoredByBind } from '../../mount/options.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import { isMountedByBoot } from '../../mount/system.js';
import { canMountInBackground } from '../../mount/types/traits.js';
import { meaningOf } from '../../mount/words.js';
import { mountedByLines } from '../../states/fstab/entry.js';
import { pathsUsedBy } from '../../states/fstab/order.js';
import { mounted } from '../../states/mounted/index.js';
import { isBootedWithSystemd } from '../../states/shutdown.js';
import { MAX_PRIORITY, swap } from '../../states/swap.js';
import type { Description, Loaded } from '../loaded.js';
import { mentionedBy } from './mentions.js';

/** A line that mounts nothing: it says why, or fails with what is wrong with it. */
const remark = defineKind<{ name: string; comment?: string; problem?: string }, undefined>({
  kind: 'fstabLine',
  observe: () => undefined,
  plan({ comment, problem }) {
    if (problem) throw new HostStateError('ERR_BAD_FSTAB', problem);
    return { steps: [], comment };
  },
  act: () => undefined,
});

/** A line that can be mounted, with the later lines that only change its options folded in. */
interface Line {
  entry: FstabEntry;
  state: State;
  warnings: string[];
}

function whyLeftAlone({ fstype, options }: FstabEntry): string | undefined {
  if (fstype === 'ignore') return 'not managed: its type is ignore';
  return options.includes('noauto') ? 'not managed: it has noauto' : undefined;
}

function isBind({ options }: FstabEntry): boolean {
  return options.includes('bind') || options.includes('rbind');
}

function mayBeAbsent({ fstype, options }: FstabEntry): boolean {
  const inBackground = canMountInBackground(fstype) && options.includes('bg');
  return inBackground || options.includes('nofail') || options.includes('nobootwait');
}

function declare(entry: FstabEntry, createTarget: boolean): Line {
  const { source, target, fstype, options } = entry;
  // These would only be refused later, and with no line to point at.
  if (/[\s"]/.test(fstype))
    throw invalidField(
      'fstype',
      'holds a quote or a no-break space; write a space in a path as \\040',
    );
  const ignored = isBind(entry) ? options.filter(isIgnoredByBind) : [];
  const words = options.filter((word) => word !== 'remount' && !ignored.includes(word));
  // The kernel's name for whatever it was told to boot from.
  const isAnySource =
    options.includes('remount') || (target === '/' && /^(\/dev\/root|rootfs)$/.test(source));
  const state = mounted({
    target,
    source: isAnySource && !isBind(entry) ? undefined : source,
    fstype: fstype === 'rootfs' || (isAnySource && fstype === 'none') ? 'auto' : fstype,
    options: words.join(),
    createTarget,
    helpers: true,
  });
  const warnings = ignored.length > 0 ? [`a bind ignores ${redactWords(ignored).join()}`] : [];
  return { entry, state, warnings };
}

const POLICIES = ['once', 'pages'] as const;

function declareSwap(entry: FstabEntry): State {
  const { source, options } = entry;
  // As swapon(8) reads them: a priority that is negative or no number is left to the kernel, and a
  // policy that it does not know is both.
  const priority = Number.parseInt(findValue(options, 'pri') ?? '', 10);
  const policy = findValue(options, 'discard');
  const named = policy ? POLICIES.find((one) => one.startsWith(policy)) : undefined;
  const state = swap({
    source,
    discard: named ?? (policy !== undefined || options.includes('discard')),
    priority: priority >= 0 ? Math.min(priority, MAX_PRIORITY) : undefined,
  });
  if (!mayBeAbsent(entry)) return state;
  return { ...state, skipOn: ['ENOENT'] };
}

/** A remount, a change of propagation, or a bind of a mount point on itself. */
function onlyChangesOptions(entry: FstabEntry): boolean {
  const { source, target, options } = entry;
  const isPropagation =
    entry.fstype === 'none' &&
    !isBind(entry) &&
    options.some((word) => meaningOf(word).is === 'propagation');
  return (
    isPropagation || options.includes('remount') || (isBind(entry) && cleanPath(source) === target)
  );
}

function withOptionsOf(later: FstabEntry, entry: FstabEntry): FstabEntry {
  const added = later.options.filter((word) => !/^(remount|r?bind)$/.test(word));
  return { ...entry, options: [...entry.options, ...added] };
}

/** `mount -a` leaves the last on top. */
function inOrderOfChoice(lines: Line[]): Line[] {
  // One that is made from what lies underneath it can't be mounted without that.
  const isOnTop = ({ entry }: Line): number =>
    Number(pathsUsedBy(entry).some((path) => isWithin(path, entry.target)));
  return lines.toReversed().sort((a, b) => isOnTop(a) - isOnTop(b));
}

function describe({ source, fstype, options }: FstabEntry): Description {
  const shown = { source: redactSource(source), fstype, options: redactWords(options).join() };
  return { function: 'mounted', arguments: shown };
}

export function statesOfLines(
  file: string,
  parsed: Iterable<FstabEntry | FstabProblem>,
  host: Host | undefined,
): Loaded {
  // systemd makes the mount points that are missing, and mount(8) does not.
  const createTarget = isBootedWithSystemd({ host });
  const problems: string[] = [];
  const descriptions: Loaded['describe'] = new Map();
  const byTarget = new Map<string, Line[]>();
  const inOrder: (State | Line[])[] = [];

  const addRemark = (line: number, fields: Parameters<typeof remark>[0]): void => {
    const id = `${file}:${line}`;
    const { name, ...said } = fields;
    inOrder.push(relate(remark({ id, ...fields }), { origin: name === id ? undefined : id }));
    descriptions.set(id, () => ({ function: 'fstabLine', arguments: said }));
  };
  const addProblem = (line: number, cause: string): void => {
    const problem = `can't read line ${line} of ${file}: ${cause}`;
    problems.push(problem);
    addRemark(line, { name: `${file}:${line}`, problem });
  };
  const addSwap = (entry: FstabEntry): void => {
    const state = declareSwap(entry);
    if (descriptions.has(state.key)) {
      addRemark(entry.line, { name: entry.source, comment: 'an earlier line has this swap area' });
      return;
    }
    inOrder.push(relate(state, { origin: `${file}:${entry.line}` }));
    descriptions.set(state.key, () => ({
      function: 'swap',
      arguments: { options: redactWords(entry.options).join() },
    }));
  };
  const addMount = (entry: FstabEntry): void => {
    const lines = byTarget.get(entry.target) ?? [];
    const last = lines.at(-1);
    if (last && onlyChangesOptions(entry)) {
      lines[lines.length - 1] = declare(withOptionsOf(entry, last.entry), createTarget);
      return;
    }
    // With no line before it, it is about whatever is mounted there.
    const isLone = !last && onlyChangesOptions(entry) && !isBind(entry);
    lines.push(
      declare(isLone ? { ...entry, options: [...entry.options, 'remount'] } : entry, createTarget),
    );
    if (last) return;
    byTarget.set(entry.target, lines);
    inOrder.push(lines);
  };

  for (const one of parsed) {
    if ('message' in one) {
      addProblem(one.line, one.message);
      continue;
    }
    const { line, source, target } = one;
    const comment = whyLeftAlone(one);
    if (comment)
      addRemark(line, { name: target[0] === '/' ? target : redactSource(source), comment });
    else if (target[0] !== '/' && one.fstype !== 'swap')
      // Its text stays out, since the fields may have slipped and this be a password.
      addProblem(line, 'field 2 must be an absolute path; write a space in a field as \\040');
    else {
      try {
        if (one.fstype === 'swap') addSwap(one);
        else addMount({ ...one, target: cleanPath(target) });
      } catch (error) {
        if (!hasCode(error, 'ERR_INVALID_STATE', 'ERR_INVALID_ARGUMENT')) throw error;
        addProblem(line, error.message.replace(/^(mounted|swap): /, ''));
      }
    }
  }

  const keys = new Map<string, string>();
  const stateOf = (lines: Line[]): State => {
    const [first, ...others] = inOrderOfChoice(lines) as [Line, ...Line[]];
    const { entry, warnings } = first;
    if (lines.length > 1) {
      const numbers = lines.slice(0, 20).map((line) => line.entry.line);
      warnings.push(
        `${file} has ${lines.length} lines for ${entry.target}: ${numbers.join(', ')}; one is enough, and line ${entry.line} is tried first`,
      );
    }
    const state = mountedByLines([first.state, ...others.map((line) => line.state)], {
      mayBeAbsent: lines.every((line) => mayBeAbsent(line.entry)),
      keepsOthers: isMountedByBoot(entry.target) || entry.options.includes('remount'),
    });
    descriptions.set(state.key, () => describe(entry));
    const after = mentionedBy(entry, keys).flatMap((target) => keys.get(target) ?? []);
    keys.set(entry.target, state.key);
    return relate(state, { origin: `${file}:${entry.line}`, warnings, after });
  };
  const states = inOrder.map((one) => (Array.isArray(one) ? stateOf(one) : one));
  return { states, unsupported: [], problems, describe: descriptions };
}
