// Every way of writing a state, brought to one form.
import { invalid, located, type Origin, quote, quoteName } from '../problems.js';
import type { TreeFile } from '../tree.js';
import { type Dict, isDict, isScalar, scalarText, type Value } from '../values.js';
import type { YamlDocument } from '../yaml/read.js';

/** An argument as it was written. */
export interface Given {
  value: Value;
  origin: Origin;
  /** The file's data, in which the parts of `value` have their lines. */
  yaml: YamlDocument;
}

export interface Requisite {
  /** Such as `require` or `watch_in`. */
  word: string;
  /** A module such as `file`, or `id` or `sls`. */
  by: string;
  pattern: string;
  origin: Origin;
}

/** The contents of the list below `module.function`. */
export interface Body {
  fun: string | undefined;
  args: Map<string, Given>;
  requisites: Requisite[];
  warnings: string[];
}

export interface Declaration extends Body {
  id: string;
  module: string;
  /** Of the ID, and of the function below it. */
  origin: Origin;
  functionOrigin: Origin;
  file: TreeFile;
}

export const REQUISITES = new Set([
  ...['require', 'watch', 'onchanges', 'onfail'].flatMap((one) => [one, `${one}_any`, `${one}_in`]),
  ...['listen', 'use', 'prereq'].flatMap((one) => [one, `${one}_in`]),
  'onfail_all',
]);

export function wordOf(value: Value, origin: Origin, what: string): string {
  if (isScalar(value) && value !== null && value !== '') return scalarText(value);
  throw invalid(origin, `${what} must be a word or a path`);
}

function readRequisites(word: string, { value, origin, yaml }: Given): Requisite[] {
  const fromMap = (map: Dict): Requisite[] =>
    Array.from(map, ([by, pattern]) => {
      const at = yaml.originOf(map, by);
      // Salt takes `file.managed: x` for `file: x`.
      const module = wordOf(by, at, `a key of ${word}`).replace(/\..*/, '');
      return { word, by: module, pattern: wordOf(pattern, at, `a target of ${word}`), origin: at };
    });
  if (value === null) return [];
  if (isDict(value)) return fromMap(value);
  if (!Array.isArray(value))
    throw invalid(origin, `${word} must be a list, such as [file: /srv/data]`);
  return value.flatMap((entry, index) => {
    if (isDict(entry)) return fromMap(entry);
    const at = yaml.originOf(value, index);
    return [{ word, by: 'id', pattern: wordOf(entry, at, `a target of ${word}`), origin: at }];
  });
}

function addArgument(body: Body, name: string, given: Given): void {
  if (REQUISITES.has(name)) {
    if (given.value === null) {
      const message = `${name} is empty; if its targets follow, indent them below it`;
      body.warnings.push(located(given.origin, message));
    }
    body.requisites = body.requisites.concat(readRequisites(name, given));
    return;
  }
  if (body.args.has(name)) {
    body.warnings.push(
      located(given.origin, `${quoteName(name)} is given twice; the last one counts`),
    );
  }
  body.args.set(name, given);
}

/** `fun` is the function, if the key named it already. */
export function readBody(
  list: Value,
  fun: string | undefined,
  origin: Origin,
  yaml: YamlDocument,
): Body {
  const body: Body = { fun, args: new Map(), requisites: [], warnings: [] };
  if (list === null) return body;
  if (!Array.isArray(list))
    throw invalid(origin, 'the arguments must be a list: start each with a dash and a space');
  for (const [index, entry] of list.entries()) {
    if (isDict(entry)) {
      for (const [key, value] of entry) {
        const at = yaml.originOf(entry, key);
        addArgument(body, wordOf(key, at, "an argument's name"), { value, origin: at, yaml });
      }
      continue;
    }
    const at = yaml.originOf(list, index);
    if (typeof entry !== 'string') {
      body.warnings.push(located(at, 'this item has no name and colon, so it is ignored'));
    } else if (/^\w+$/.test(entry) && (body.fun ?? entry) === entry) {
      body.fun = entry;
    } else {
      // Only the first word is cited: the rest is a value, which may be a password.
      const word = quote(/^\w*/.exec(entry)?.[0] ?? '');
      throw invalid(at, `a colon and a space are missing after the argument ${word}`);
    }
  }
  return body;
}

/** The states under one ID, of a file or of its `extend`. */
export function readDeclarations(
  parent: Dict,
  key: Value,
  yaml: YamlDocument,
  file: TreeFile,
): Declaration[] {
  const at = yaml.originOf(parent, key);
  const id = wordOf(key, at, 'an ID');
  const value = parent.get(key) ?? null;
  const isShort = typeof value === 'string' && /^\w+\.\w+$/.test(value);
  if (!isShort && (!isDict(value) || value.size === 0)) {
    const hint = typeof value === 'string' ? 'is a colon missing after it?' : 'is it indented?';
    throw invalid(
      at,
      `${quote(id)} must be followed by a state function such as file.directory; ${hint}`,
    );
  }
  const functions: Dict = isDict(value) ? value : new Map([[value, null]]);
  const modules = new Set<string>();
  return Array.from(functions, ([name, list]) => {
    const own = isShort ? at : yaml.originOf(functions, name);
    const [, module, fun] =
      /^(\w+)(?:\.(\w+))?$/.exec(isScalar(name) ? scalarText(name) : '') ?? [];
    if (!module) throw invalid(own, 'expected a state function such as file.directory');
    if (modules.has(module))
      throw invalid(own, `the ID ${quote(id)} has two ${module} states; give each its own ID`);
    modules.add(module);
    return Object.assign(readBody(list, fun, own, yaml), {
      id,
      module,
      origin: at,
      functionOrigin: own,
      file,
    });
  });
}
