// `unitFile`: a `file` whose text is made from data, and that systemd then reads.
import { boolean, expected, type Field, optional } from '../../base/fields.js';
import type { CommonFields, State, Step } from '../../engine/state.js';
import { type Scope, scopeField } from '../../systemd/unit-name.js';
import { defineState } from '../define.js';
import { file } from '../file/index.js';
import { formatMode, modeField } from '../ownership.js';
import { unitField } from '../service/unit-paths.js';
import type { Observed, Wanted } from './cycle.js';
import { type RawText, raw, sectionsField, type UnitSections } from './text.js';

/** The fields of `unitFile`. */
export interface UnitFileFields extends CommonFields {
  /** `app` means `app.service`. It may be a template, such as `app@.service`. */
  unit: string;
  sections: UnitSections;
  /** Write the drop-in of this name, such as `limits`, and leave the unit's own file alone. */
  dropIn?: string | undefined;
  /** `user` is the calling user's own systemd. `system` by default. */
  scope?: Scope | undefined;
  /** `0o644` by default. */
  mode?: number | string | undefined;
  /** False keeps the diff out of the report. */
  showChanges?: boolean | undefined;
}

interface Declared {
  unit: string;
  /** As text. */
  sections: string;
  dropIn: string | undefined;
  scope: Scope;
  mode: number | undefined;
  showChanges: boolean | undefined;
}

const dropInField: Field<string> = (value, name) => {
  if (typeof value === 'string' && /^\w[\w.@:+-]{0,200}$/.test(value))
    return value.endsWith('.conf') ? value : `${value}.conf`;
  throw expected(name, 'a file name such as "limits"', value);
};

const nameOf = ({ unit, dropIn }: Declared): string => (dropIn ? `${unit}.d/${dropIn}` : unit);

function directoryOf(scope: Scope): string {
  if (scope === 'system') return '/etc/systemd/system';
  const given = process.env.XDG_CONFIG_HOME;
  const config =
    given?.[0] === '/' ? given : `${process.getBuiltinModule('node:os').homedir()}/.config`;
  return `${config}/systemd/user`;
}

const known = new WeakMap<Declared, Wanted>();

function wantedOf(declared: Declared): Wanted {
  let wanted = known.get(declared);
  if (wanted) return wanted;
  const { unit, scope, sections: contents, showChanges } = declared;
  const mode = formatMode(declared.mode ?? 0o644);
  const path = `${directoryOf(scope)}/${nameOf(declared)}`;
  const inner = file({ path, contents, mode, showChanges, parents: true, parentsMode: 0o755 });
  wanted = { unit, scope, path, file: inner };
  known.set(declared, wanted);
  return wanted;
}

type Cycle = typeof import('./cycle.js');
let cycle: Cycle | undefined;

const declare = defineState<Declared, Observed, Step, UnitFileFields>({
  kind: 'unitFile',
  fields: {
    unit: unitField(true),
    sections: sectionsField,
    dropIn: optional(dropInField),
    scope: scopeField,
    mode: optional(modeField),
    showChanges: optional(boolean),
  },
  name: (declared) => `${declared.scope === 'user' ? 'user/' : ''}${nameOf(declared)}`,
  footprint: (declared) => ({ writes: [wantedOf(declared).path], createsParents: true }),
  claims(declared) {
    const { definition, wanted } = wantedOf(declared).file;
    return definition.claims?.(wanted) ?? {};
  },
  async observe(declared, context) {
    cycle ??= await import('./cycle.js');
    return cycle.observe(wantedOf(declared), context);
  },
  plan: (declared, observed, context) =>
    (cycle as Cycle).plan(wantedOf(declared), observed, context),
  act: (declared, step, context) => (cycle as Cycle).act(wantedOf(declared), step, context),
});

/** Declares a unit's file, or a drop-in, from data. systemd reads it, and must take every setting. */
export const unitFile: {
  (fields: UnitFileFields): State;
  /** Lets systemd expand the specifiers and variables in `text`. */
  raw(text: string): RawText;
} = /* @__PURE__ */ Object.assign(declare, { raw });
