import {
  absolutePath,
  boolean,
  expected,
  type Field,
  text,
  withDefault,
} from '../../base/fields.js';
import { repeat } from '../../base/limits.js';
import type { CommonFields, Plan, State, StateContext, Step } from '../../engine/state.js';
import { defineState } from '../define.js';
import { readRecord, removeRecord, writeRecord } from '../run-records.js';
import { watchAll, watchEntry } from '../watching/index.js';
import { DEFAULT_CONFIG, LAST_CONFIG, mayUseLastConfig } from './boot.js';
import { lookAt, parameterOf, setParameter, subjectOf } from './declared.js';
import { fileOf, type Shown, WRITE_ONLY } from './kernel.js';
import { checkNamespace } from './namespace.js';
import { changeOf, type Edit, editConfig, readEdits } from './persist.js';
import { isInForce, isSecret, normalize, pathOfName, type Setting, tidy } from './settings.js';

/** The fields of `sysctl`. */
export interface SysctlFields extends CommonFields {
  /** As sysctl(8) takes it: `vm.swappiness`. */
  name: string;
  value: string | number;
  /** Keep a line for it in `config`, so that it holds after a reboot. */
  persist?: boolean | undefined;
  /** `/etc/sysctl.d/99-hoststate.conf` by default. */
  config?: string | undefined;
}

interface Wanted extends Setting {
  persist: boolean;
  config: string;
}

interface Observed {
  shown: Shown;
  holds: boolean;
  edits: Edit[];
}

type SysctlStep = Step & ({ action: 'set'; shown: Shown } | { action: 'persist'; config: string });

const nameField: Field<string> = (value, name) => {
  const path = pathOfName(text(value, name));
  if (/^\w[^\s=*?]*$/.test(path) && !/(^|\/)\.{0,2}(\/|$)/.test(path)) return value as string;
  throw expected(name, 'the name of one sysctl, such as vm.swappiness', value);
};

const valueField: Field<string> = (value, name) => {
  if (Number.isSafeInteger(value)) return `${value}`;
  if (typeof value === 'string' && !/[\0\r\n]/.test(value)) return value.trim();
  throw expected(name, 'a whole number, or one line of text', value);
};

/** For where a secret value is compared, but must not be stored or cited. */
const disguised = (name: string, value: string): string =>
  isSecret(name)
    ? process.getBuiltinModule('node:crypto').createHash('sha256').update(value).digest('hex')
    : value;

const textOf = (shown: Shown | undefined): string | null =>
  typeof shown === 'string' ? tidy(shown) : null;

const isRespelled = ({ value }: Wanted, shown: Shown | undefined): shown is string =>
  typeof shown === 'string' && !isInForce(value, shown);

/** The record that this value is shown so. Only a dry run relies on it; any other asks the kernel. */
const recordOf = ({ name, value }: Wanted, shown: string): string =>
  disguised(name, `${tidy(value)}\n${tidy(shown)}`);

/** The write-only parameters that have been written, since no look can tell. */
const writtenIn = (context: StateContext): Set<string> =>
  context.shared('written sysctls', () => new Set());

async function look(wanted: Wanted, context: StateContext): Promise<Omit<Observed, 'edits'>> {
  const parameter = parameterOf(wanted, context);
  const { shown, holds } = await lookAt(parameter, context);
  if (shown === WRITE_ONLY) {
    parameter.isDue = false;
    return { shown, holds: writtenIn(context).has(`${context.id}\n${wanted.value}`) };
  }
  if (holds || shown === null || !context.dryRun) return { shown, holds };
  const record = await readRecord('sysctl', pathOfName(wanted.name), context);
  return { shown, holds: record === recordOf(wanted, shown) };
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  checkNamespace(wanted, context);
  const found = await look(wanted, context);
  return { ...found, edits: wanted.persist ? await readEdits(wanted, wanted.config, context) : [] };
}

function plan(wanted: Wanted, observed: Observed): Plan<SysctlStep> {
  const { name, value } = wanted;
  const { shown, holds, edits } = observed;
  const steps: SysctlStep[] = [];
  const warnings: string[] = [];
  if (!holds)
    steps.push({ action: 'set', shown, changes: [changeOf(wanted, 'value', textOf(shown))] });
  else if (isRespelled(wanted, shown) && !isSecret(name))
    warnings.push(`the kernel takes ${name} = ${tidy(value)}, and shows it as "${tidy(shown)}"`);
  for (const { config, changes } of edits) steps.push({ action: 'persist', config, changes });
  return { steps, warnings };
}

async function set(
  wanted: Wanted,
  step: SysctlStep & { action: 'set' },
  context: StateContext,
): Promise<void> {
  const parameter = parameterOf(wanted, context);
  await setParameter(parameter, context);
  const { meaning } = parameter;
  if (meaning === WRITE_ONLY) return void writtenIn(context).add(`${context.id}\n${wanted.value}`);
  const key = pathOfName(wanted.name);
  const isOther = isRespelled(wanted, meaning);
  if (isOther) {
    step.changedNothing = meaning === step.shown;
    step.changes = [changeOf({ ...wanted, value: tidy(meaning) }, 'value', textOf(step.shown))];
  }
  // Without the record, a dry run only foresees a write that would change nothing.
  await (isOther
    ? writeRecord('sysctl', key, recordOf(wanted, meaning), context)
    : removeRecord('sysctl', key, context)
  ).catch(() => undefined);
}

async function act(wanted: Wanted, step: SysctlStep, context: StateContext): Promise<void> {
  if (step.action === 'set') return set(wanted, step, context);
  // What does not stay set is not persisted. The next look fails the state.
  if ((await look(wanted, context)).holds) return editConfig(wanted, step.config, context);
  step.changedNothing = true;
}

/** Declares the value of a kernel parameter. */
export const sysctl: (fields: SysctlFields) => State = defineState<
  Wanted,
  Observed,
  SysctlStep,
  SysctlFields
>({
  kind: 'sysctl',
  fields: {
    name: nameField,
    value: valueField,
    persist: withDefault(boolean, false),
    config: withDefault(absolutePath, DEFAULT_CONFIG),
  },
  subject: subjectOf,
  footprint: ({ persist, config }) => ({
    edits: persist ? [config, mayUseLastConfig(config) && LAST_CONFIG] : [],
    createsParents: true,
  }),
  claims: ({ name, value }) => ({ value: disguised(name, normalize(value)) }),
  observe,
  plan,
  act,
  // inotify hears only the writes that go through our own mount of /proc.
  watch: (wanted, context) =>
    watchAll(
      Promise.resolve(repeat(context.probeIntervalMs, () => context.hint())),
      !context.limits.host && watchEntry(fileOf(wanted), context),
    ),
});
