// biome-ignore lint/style/noRestrictedImports: a file of /proc/sys holds no data to lose
import { readFile, writeFile } from 'node:fs/promises';
import { pathFromBytes } from '../../base/bytes.js';
import { HostStateError, racedError, throwIfUnknown } from '../../base/errors.js';
import {
  absolutePath,
  boolean,
  expected,
  type Field,
  text,
  withDefault,
} from '../../base/fields.js';
import { repeat } from '../../base/limits.js';

import { serialize } from '../../base/serialize.js';
import type { Change, CommonFields, Plan, State, StateContext, Step } from '../../engine/state.js';
import type { Absent, Entry } from '../../fs/entries.js';
import { defineState } from '../define.js';
import { createParents, readContents, writeContents } from '../entries.js';
import { refuseIfStopped } from '../guard/index.js';
import { formatMode } from '../ownership.js';
import { watchAll, watchEntry } from '../watching/index.js';
import { overridesOf } from './boot.js';
import { isInForce, isSecret, normalize, pathOfName, tidy, withSetting } from './settings.js';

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

interface Wanted {
  name: string;
  value: string;
  persist: boolean;
  config: string;
}

interface Observed {
  shown: string;
  /** Only if `config` must be changed. */
  edit: Edit | undefined;
}

// A thread that has entered a host is still in our network, IPC and UTS namespaces.
const OF_OUR_NAMESPACES = /^(net|fs\/mqueue|kernel\/(shm|msg|sem|hostname|domainname))/;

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

const fileOf = ({ name }: Wanted): string => `/proc/sys/${pathOfName(name)}`;

const reported = (name: string, value: string): string => (isSecret(name) ? '(hidden)' : value);

const changesOf = ({ name, value }: Wanted, field: string, from: string | null): Change[] => [
  { field, from: from && reported(name, from), to: reported(name, value) },
];

const holds = ({ name, value }: Wanted, shown: string): boolean =>
  isInForce(normalize(name, value), shown);

function failing(action: string, wanted: Wanted): (error: NodeJS.ErrnoException) => never {
  return (cause) => {
    throwIfUnknown(cause);
    const { code = 'EIO' } = cause;
    const causes: Record<string, string> = {
      ENOENT: 'this kernel has no such sysctl; its module may not be loaded',
      EISDIR: 'it is a group of sysctls',
      EINVAL: `the kernel refuses the value ${reported(wanted.name, wanted.value)}`,
      EROFS: '/proc/sys is read-only, as in a container that is not privileged',
      EACCES: "it can't be both read and set by this user",
    };
    const message = `can't ${action} ${wanted.name}: ${causes[code] ?? cause.message}`;
    throw new HostStateError(code, message, {
      path: fileOf(wanted),
      cause,
      retryable: code === 'ENOENT',
    });
  };
}

interface Edit {
  file: Entry | Absent;
  contents: string;
  /** The mode that it must get. */
  mode: number | undefined;
  changes: Change[];
}

async function readEdit(wanted: Wanted, context: StateContext): Promise<Edit | undefined> {
  const { name, value, config } = wanted;
  const file = await readContents(config, context);
  const old = file.type === 'absent' ? '' : pathFromBytes(file.contents);
  const { text: contents, from } = withSetting(old, name, value);
  const changes = contents === old ? [] : changesOf(wanted, 'config', from);
  if (file.type === 'absent')
    return { file, contents, mode: isSecret(name) ? 0o600 : 0o644, changes };
  const mode = isSecret(name) && file.mode & 0o077 ? file.mode & 0o700 : undefined;
  if (mode !== undefined)
    changes.push({ field: 'mode', from: formatMode(file.mode), to: formatMode(mode) });
  return changes.length > 0 ? { file, contents, mode, changes } : undefined;
}

const readValue = (wanted: Wanted): Promise<string> =>
  readFile(fileOf(wanted), 'utf8').catch(failing('read', wanted));

async function warnOfOverride(wanted: Wanted, context: StateContext): Promise<void> {
  const { name, config } = wanted;
  const later = (await overridesOf(config, context)).get(pathOfName(name));
  if (!later || holds(wanted, normalize(name, later.value))) return;
  context.warn(
    `at boot, ${later.file} is applied after ${config} and sets ${name} to ${reported(name, later.value)}; remove that line, or make that file the config`,
  );
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const shown = await readValue(wanted);
  if (wanted.persist && context.done.length === 0) await warnOfOverride(wanted, context);
  const edit = wanted.persist ? await readEdit(wanted, context) : undefined;
  return { shown, edit };
}

function plan(wanted: Wanted, { shown, edit }: Observed, context: StateContext): Plan {
  const { name } = wanted;
  const steps: Step[] = [];
  if (!holds(wanted, shown))
    steps.push({ action: 'set', changes: changesOf(wanted, 'value', tidy(shown)) });
  if (edit) steps.push({ action: 'persist', changes: edit.changes });
  const isOnlyOurs = context.limits.host && OF_OUR_NAMESPACES.test(pathOfName(name));
  return {
    steps,
    warnings: isOnlyOurs
      ? [`${name} is that of this process's namespaces, which may not be the host's`]
      : [],
  };
}

async function editConfig(wanted: Wanted, context: StateContext): Promise<void> {
  const edit = await readEdit(wanted, context);
  if (!edit) throw racedError(`${wanted.config} was edited meanwhile`);
  const { file, contents, mode } = edit;
  await createParents(file, {}, context);
  await writeContents(file, { contents, mode }, context);
}

async function act(wanted: Wanted, step: Step, context: StateContext): Promise<void> {
  refuseIfStopped(`setting ${wanted.name}`, context);
  if (step.action === 'set')
    return writeFile(fileOf(wanted), `${wanted.value}\n`, { flag: 'r+' }).catch(
      failing('set', wanted),
    );
  // The kernel may take a write and keep only a part of it. The next look fails the state.
  if (!holds(wanted, await readValue(wanted))) {
    step.changedNothing = true;
    return;
  }
  // The states of one file take turns, or each edit would make all others start over.
  const key = context.shared(`sysctl ${wanted.config}`, () => ({}));
  return serialize(key, () => editConfig(wanted, context));
}

/** Declares the value of a kernel parameter. */
export const sysctl: (fields: SysctlFields) => State = defineState<
  Wanted,
  Observed,
  Step,
  SysctlFields
>({
  kind: 'sysctl',
  fields: {
    name: nameField,
    value: valueField,
    persist: withDefault(boolean, false),
    config: withDefault(absolutePath, '/etc/sysctl.d/99-hoststate.conf'),
  },
  subject: (wanted) => `sysctl ${fileOf(wanted)}`,
  footprint: ({ persist, config }) => ({ edits: [persist && config], createsParents: true }),
  // The error for a contradiction cites these.
  claims: ({ name, value }) => ({
    value: isSecret(name)
      ? process.getBuiltinModule('node:crypto').createHash('sha256').update(value).digest('hex')
      : normalize(name, value),
  }),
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
