// Makes lib/schema.json, the JSON Schema of state files, from the tables in src/sls/modules.
// It is draft 7, which editors support best. `if` is used where `anyOf` would blur their messages.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { importSource } from './import-source.js';
import { root } from './run.js';

const ref = (name) => ({ $ref: `#/definitions/${name}` });
const mapOf = (entries, change) =>
  Object.fromEntries([...entries].map(([key, value]) => [key, change(value, key)]));
const closed = (properties) => ({ properties, additionalProperties: false });
const when = (condition, then, otherwise) => ({ if: condition, then, else: otherwise });

/** An ID, a name or a pattern. */
const NAME = { type: ['string', 'number', 'boolean'], minLength: 1 };
/** Templates print None for a value that is not set. */
const UNSET = [null, 'None'];
const WORD = { type: ['string', 'number'] };

/** The spellings of these keys of FLAGS. A pattern has no flag to ignore case with. */
function flagSchema(spellings, FLAGS) {
  const anyCase = (text) => text.replace(/[a-z]/g, (one) => `[${one}${one.toUpperCase()}]`);
  const booleans = [...new Set(spellings.map((text) => FLAGS.get(text)))];
  return [
    { enum: booleans.flatMap((value) => [value, Number(value)]) },
    { type: 'string', pattern: `^(${spellings.map(anyCase).join('|')})$` },
  ];
}

/** What each of the shared readers takes. Any other argument takes every value. */
function valueSchemas({ FLAGS, MODE_TEXT, NUMBER_TEXT }) {
  return {
    flag: { anyOf: flagSchema([...FLAGS.keys()], FLAGS) },
    word: WORD,
    items: { type: 'array' },
    words: { type: [...WORD.type, 'array'], items: { type: [...WORD.type, 'null'] } },
    number: { type: ['number', 'string'], pattern: NUMBER_TEXT.source },
    // An editor reads 0o755 as 493, so the digits of a number can't be checked.
    mode: { type: ['integer', 'string'], minimum: 0, maximum: 7777, pattern: MODE_TEXT.source },
  };
}

/** An argument that is only checked, and not read, takes what its `refusal` lets through. */
function refusedSchema({ refusal, choices = [] }, { FLAGS }) {
  const passes = (value) => refusal(value) === undefined;
  const spellings = [...FLAGS.keys()].filter(passes);
  return {
    description: `Some or all values are not supported: ${refusal(new Map())}.`,
    anyOf: [
      { enum: [...[...choices, '', []].filter(passes), ...UNSET] },
      ...(spellings.length > 0 ? flagSchema(spellings, FLAGS) : []),
    ],
  };
}

function argumentSchema(argument, source) {
  const { read, like = read, choices, refusal, required } = argument;
  if (argument === source.NOT_NEEDED) return { description: 'Accepted, and has no effect.' };
  if (refusal && !read) return refusedSchema(argument, source);
  const reader = Object.keys(valueSchemas(source)).find((name) => source[name] === like);
  // `required` is not enforced, since `use` or another file's `extend` may supply the argument.
  const notes = required ? { description: 'Required.' } : {};
  if (choices) {
    const list = reader === 'words' ? [{ type: 'array', items: { enum: choices } }] : [];
    const flags = reader === 'flag' ? [ref('flag')] : [];
    return { ...notes, anyOf: [{ enum: [...choices, ...UNSET] }, ...list, ...flags] };
  }
  return reader ? { ...notes, anyOf: [ref(reader), { enum: UNSET }] } : notes;
}

/** The arguments and requisites that every function takes, but for `names`. */
function commonSchemas(source) {
  const requisites = [...source.REQUISITES].filter((word) => !word.startsWith('prereq'));
  return {
    ...mapOf(Object.entries(source.COMMON_ARGUMENTS), (one) => argumentSchema(one, source)),
    // These are read before the function is called, so the table has no readers for them.
    name: { description: 'The ID by default.', type: ['string', 'null'] },
    order: { anyOf: [{ enum: ['first', 'last', null] }, ref('number')] },
    failhard: { anyOf: [ref('flag'), { type: 'null' }] },
    ...Object.fromEntries(requisites.map((word) => [word, ref('requisite')])),
  };
}

/** The list below `module.function`, in which the function's own name may stand. */
function bodySchema(label, { arguments: own }, common, source) {
  const names = {
    description:
      'One state for each name. An item may be a map from the name to its own arguments.',
    type: ['array', 'null'],
    items: {
      ...NAME,
      type: [...NAME.type, 'object'],
      minProperties: 1,
      additionalProperties: ref(label),
    },
  };
  const properties = {
    ...mapOf(Object.entries(common), (_, name) => ref(`common.${name}`)),
    names,
    ...mapOf(Object.entries(own), (argument) => argumentSchema(argument, source)),
  };
  return {
    type: ['array', 'null'],
    items: when(
      { type: 'string' },
      { const: label.split('.')[1] },
      { type: 'object', ...closed(properties) },
    ),
  };
}

/** `file: [directory, …]`. In `extend` the function may be left out. */
function moduleSchema(module, functions, isExtension) {
  const named = (names) => ({ type: 'array', contains: { enum: names } });
  const bodyOf = (name) => ref(`${module}.${name}`);
  const chosen = { allOf: functions.map((name) => when(named([name]), bodyOf(name))) };
  if (isExtension) return when(named(functions), chosen, { anyOf: functions.map(bodyOf) });
  return { ...named(functions), ...chosen };
}

/** What stands below an ID. */
function stateSchema(modules, isExtension) {
  const labelsOf = (module) => modules.get(module).map((name) => `${module}.${name}`);
  const labels = [...modules.keys()].flatMap(labelsOf);
  // An ID has at most one state of a module.
  const rivals = [...modules.keys()].flatMap((module) =>
    labelsOf(module).map((label, index, all) => [label, [module, ...all.slice(index + 1)]]),
  );
  return when(
    { type: 'string' },
    { enum: labels },
    {
      type: 'object',
      minProperties: 1,
      ...closed({
        ...Object.fromEntries(labels.map((label) => [label, ref(label)])),
        ...mapOf(modules, (functions, module) => moduleSchema(module, functions, isExtension)),
      }),
      dependencies: mapOf(rivals, (keys) => ({
        properties: Object.fromEntries(keys.map((key) => [key, false])),
      })),
    },
  );
}

/** A map from a module, `id` or `sls` to a pattern, or a list of such maps and of IDs. */
function requisiteSchema(modules) {
  const keys = ['id', 'sls', ...modules.keys()];
  const target = {
    ...closed(Object.fromEntries(keys.map((key) => [key, NAME]))),
    // Salt takes `file.managed: x` for `file: x`.
    patternProperties: { [`^(${keys.join('|')})\\.`]: NAME },
  };
  return {
    type: ['array', 'object', 'null'],
    ...target,
    items: { ...NAME, type: [...NAME.type, 'object'], ...target },
  };
}

function schemaOf(source) {
  const modules = new Map();
  for (const label of source.FUNCTIONS.keys()) {
    const [module, name] = label.split('.');
    modules.set(module, [...(modules.get(module) ?? []), name]);
  }
  const { names, ...common } = commonSchemas(source);
  const listOfNames = (description, asMap) => ({
    description,
    type: ['array', 'null'],
    items: { ...NAME, type: [...NAME.type, 'object'], ...asMap },
  });
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'hoststate state file',
    description: 'A Salt SLS file without Jinja, as hoststate supports it: a map of IDs to states.',
    type: ['object', 'null'],
    properties: {
      include: listOfNames('SLS files to load first, by their dotted names.', {
        required: ['base'],
        properties: { base: NAME },
      }),
      exclude: listOfNames('States to leave out, by id or sls.', closed({ id: NAME, sls: NAME })),
      extend: {
        description: 'Changes to states that are declared elsewhere, by their IDs.',
        type: ['object', 'null'],
        additionalProperties: stateSchema(modules, true),
      },
    },
    // Salt passes over these IDs, so files keep anchors there.
    patternProperties: { '^__': {} },
    additionalProperties: stateSchema(modules, false),
    definitions: {
      ...valueSchemas(source),
      requisite: requisiteSchema(modules),
      ...Object.fromEntries(Object.entries(common).map(([name, one]) => [`common.${name}`, one])),
      ...mapOf(source.FUNCTIONS, (fun, label) => bodySchema(label, fun, common, source)),
    },
  };
}

export async function writeSchema() {
  const source = await importSource(
    'sls/modules/table.ts',
    'sls/modules/arguments.ts',
    'sls/salt/declarations.ts',
  );
  writeFileSync(join(root, 'lib/schema.json'), `${JSON.stringify(schemaOf(source))}\n`);
}
