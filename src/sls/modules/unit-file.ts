// systemd.unit_file, which Salt does not have: the library's `unitFile`.
import { expected } from '../../base/fields.js';
import { unitFile } from '../../states/unit-file/index.js';
import { isDict, toPlain, type Value } from '../values.js';
import { flag, mode, type SaltFunction, to, unchecked, word } from './arguments.js';

/** `{raw: TEXT}` is `unitFile.raw(TEXT)`, and a setting that is None is left out. */
function withRawText(value: Value, name: string): unknown {
  if (Array.isArray(value)) return value.map((item) => withRawText(item, name));
  if (!isDict(value)) return toPlain(value) ?? undefined;
  const raw = value.size === 1 ? value.get('raw') : undefined;
  if (raw !== undefined) return unitFile.raw(word(raw, name));
  return Object.fromEntries(
    Array.from(value, ([key, item]) => [word(key, name), withRawText(item, name)]),
  );
}

function sections(value: Value, name: string): unknown {
  if (isDict(value)) return withRawText(value, name);
  throw expected(name, 'a map of sections, indented by four spaces', toPlain(value));
}

const unitFileFunction: SaltFunction = {
  nameField: 'unit',
  arguments: {
    sections: { ...to('sections', sections), required: true },
    drop_in: to('dropIn', word),
    scope: to('scope', word),
    mode: to('mode', mode),
    show_changes: to('showChanges', flag),
  },
  declare(fields, call) {
    const given = call.args.get('sections');
    const isSecret = given?.origin.secret || call.workspace.secrets.within(given?.value ?? null);
    if (isSecret || fields.showChanges === false) call.hide('sections');
    return unitFile(unchecked({ scope: call.scope, showChanges: !isSecret, ...fields }));
  },
};

export const unitFileFunctions: Record<string, SaltFunction> = {
  'systemd.unit_file': unitFileFunction,
};
