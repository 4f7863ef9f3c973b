// `mounted`, with what a line of fstab means beyond its fields.

import { hasCode } from '../../base/errors.js';
import type { Plan, State, StateContext, StateDefinition } from '../../engine/state.js';
import { lookUpMount } from '../../host/at-path.js';
import { keyOf } from '../../host/option-words.js';
import type { Mount } from '../../host/table.js';
import { mountFlagsOf, overlayFlags, wordsOfFlags } from '../../mount/flags.js';
import { type MountOptions, parseWords } from '../../mount/options.js';
import { redactSource } from '../../mount/secrets.js';
import { isPlaceholder } from '../../mount/types/traits.js';
import { notFound } from '../entry-errors.js';
import { checkSource, pathsUsedBy } from '../mounted/check.js';
import { hasDrift } from '../mounted/drift.js';
import type { Observed as Seen } from '../mounted/found.js';
import { mountedKind } from '../mounted/index.js';
import { look } from '../mounted/observe.js';
import { type MountedStep, plan as planMounted } from '../mounted/plan.js';
import { createsTarget, optionsOf, sourceOf, type Wanted } from '../mounted/wanted.js';
import { namesVolume } from './line.js';
import { signatureOf } from './probes.js';

/** How the lines for one mount point differ from a plain `mounted`. */
export interface Leeway {
  /** `nofail`: a disk or a server that is not there is no failure. */
  mayBeAbsent: boolean;
  /** Someone else mounts it, so options that the line does not name stay. */
  keepsOthers: boolean;
}

interface Lines extends Leeway {
  /** The one to mount comes first. Any of them may be what is mounted. */
  choices: Wanted[];
}

/** What `mounted` saw for one of the lines. */
type Choice = { chosen: Wanted; seen: Seen };
type Observed = Choice[] | { warning: string };
type LineStep = MountedStep & { chosen: Wanted };

const ABSENT = [
  ...['ENOENT', 'ENXIO', 'ENOMEDIUM', 'ERR_TIMEOUT', 'ETIMEDOUT', 'ENOTFOUND', 'EAI_AGAIN'],
  ...['ECONNREFUSED', 'EHOSTUNREACH', 'EHOSTDOWN', 'ENETUNREACH', 'ENETDOWN', 'ERR_HELPER_FAILED'],
  // An automount that failed.
  'ERR_NOT_MOUNTED',
];
// They say which mount it is, or what became of it, and are no options to keep.
const NOT_KEPT = /^(r[ow]|subvol|subvolid|emergency_ro|shutdown|seclabel)$/;

/** What mount(8) gives a remount: the options that are there, and then those of the line. */
function overLive(options: MountOptions, entry: Mount): MountOptions {
  const named = new Set(options.words.map(keyOf));
  const flags = wordsOfFlags(overlayFlags(mountFlagsOf(entry), options));
  const kept = entry.superOptions.filter((word) => !named.has(keyOf(word)));
  const live = [...flags, ...kept].filter(
    (word, index) => !NOT_KEPT.test(keyOf(word)) || (index === 0 && word === 'ro'),
  );
  return parseWords([...live, ...options.words]);
}

function isAbsent(wanted: Wanted, context: StateContext): Promise<boolean> {
  const line = { ...wanted, source: sourceOf(wanted) };
  if (namesVolume(line)) return signatureOf(line, context.limits).then((one) => one === 'absent');
  return checkSource(wanted, context).then(
    () => false,
    (error: unknown) => hasCode(error, 'ENOENT'),
  );
}

async function observeLine(lines: Lines, line: Wanted, context: StateContext): Promise<Choice> {
  const { target, source } = line;
  const options = optionsOf(line);
  const live =
    lines.keepsOthers && !options.bind
      ? (await lookUpMount(target, context.limits, ['ENOENT'], context.since)).mount
      : undefined;
  const chosen =
    live && !isPlaceholder(live.fstype) ? { ...line, options: overLive(options, live) } : line;
  try {
    return { chosen, seen: await mountedKind.observe(chosen, context) };
  } catch (error) {
    // A disk that is not attached needs no driver.
    const mayExcuse = lines.mayBeAbsent && hasCode(error, 'ERR_CANNOT_MOUNT');
    if (!mayExcuse || !(await isAbsent(line, context))) throw error;
    throw notFound(target, `can't mount ${redactSource(source ?? '')}: it does not exist`);
  }
}

/** The lines that are mounted; or else the first whose source is there to be mounted. */
async function observe(lines: Lines, context: StateContext): Promise<Observed> {
  const { choices } = lines;
  const first = choices[0] as Wanted;
  const isRoot = first.target === '/';
  if (choices.length === 1 && !isRoot) return [await observeLine(lines, first, context)];
  const mounted: Choice[] = [];
  let other: Mount | undefined;
  for (const line of choices) {
    const found = await look(line, context);
    if (found.is === 'other') other = found.entry;
    else if (found.is === 'idle' && found.mounts === 'other') other = found.placeholder;
    else if (found.is === 'present' || found.is === 'idle')
      mounted.push(await observeLine(lines, line, context));
    else if (!isRoot && (found.is !== 'vacant' || !(await isAbsent(line, context))))
      return [await observeLine(lines, line, context)];
  }
  if (mounted.length > 0) return mounted;
  if (!isRoot) return [await observeLine(lines, first, context)];
  // As in a container or a rescue system. `mount -a` never looks at this line.
  const actual = other ? `${redactSource(other.source)} (${other.fstype})` : 'no mount point';
  const declared = `${redactSource(sourceOf(first))} (${first.fstype})`;
  return { warning: `the root is ${actual}, not ${declared}, so this line is not checked` };
}

function plan(_: Lines, observed: Observed, context: StateContext): Plan<LineStep> {
  if ('warning' in observed) return { steps: [], warnings: [observed.warning] };
  const holding = observed.find(({ chosen, seen }) => !hasDrift(chosen, seen.found));
  const { chosen, seen } = holding ?? (observed[0] as Choice);
  const planned = planMounted(chosen, seen, context);
  return { ...planned, steps: planned.steps.map((step) => ({ ...step, chosen })) };
}

const definition: StateDefinition<Lines, Observed, LineStep> = {
  kind: 'mounted',
  observe,
  plan,
  act: (_, step, context) => mountedKind.act(step.chosen, step, context),
  watch: ({ choices }, context) => mountedKind.watch?.(choices[0] as Wanted, context) ?? (() => {}),
  footprint({ choices }) {
    const { target } = choices[0] as Wanted;
    // The root is there whatever its line says, so no other line needs that to hold.
    if (target === '/') return { directories: [target] };
    return {
      mounts: [target],
      reads: choices.flatMap(pathsUsedBy),
      createsParents: choices.some(createsTarget),
    };
  },
};

/** One state for `choices`, which are `mounted` states of one target. */
export function mountedByLines(choices: [State, ...State[]], leeway: Leeway): State {
  const [first] = choices;
  if (choices.length === 1 && !leeway.mayBeAbsent && !leeway.keepsOthers) return first;
  const wanted = {
    ...leeway,
    choices: choices.map((state) => state.wanted),
  };
  const skipOn = leeway.mayBeAbsent ? ABSENT : [];
  return { ...first, wanted, skipOn, definition: definition as unknown as State['definition'] };
}
