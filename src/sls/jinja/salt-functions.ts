// What `salt[...]` offers. Each function only reads; none runs a command or changes the host.

import { compareVersions, managerOfFamily } from '../../fs/package-versions.js';
import { asOrdered, isOrdered, traverse } from '../data.js';
import { globMatcher } from '../patterns.js';
import { quote } from '../problems.js';
import { type Dict, isDict, LackingGrain, type Value } from '../values.js';
import { asDict, asString, itemsOf, toText, truthy } from './convert.js';
import { contains } from './operators.js';
import { changing, Fault, spend } from './run.js';
import { type Callback, signature, table } from './runtime-objects.js';
import { toBlockYaml, toFlowYaml, toJson } from './serialize.js';

/** The type of what is at a path, or the version of a package. Empty if there is none. */
export type Question = 'type' | 'version';

/** What the functions know of the host. */
export interface Facts {
  pillar: Dict;
  grains: Dict;
  opts: Dict;
  ask(question: Question, subject: string): string;
  listFiles(): string[];
}

function deepCopy<T extends Value>(value: T): T {
  spend(1);
  if (Array.isArray(value)) return value.map(deepCopy) as T;
  if (!isDict(value)) return value;
  const copy: Dict = new Map(Array.from(asDict(value), ([key, item]) => [key, deepCopy(item)]));
  return (isOrdered(value) ? asOrdered(copy) : copy) as T;
}

function extended(list: Value[], more: Value[]): Value[] {
  return [...list, ...more.filter((item) => !contains(list, item))];
}

/** Salt's `dictupdate.update`: it changes `target`. */
function update(target: Dict, source: Dict, mergeLists: Value = false): Dict {
  spend(source.size);
  changing(target);
  for (const [key, later] of source) {
    const earlier = target.get(key);
    if (isDict(earlier) && isDict(later)) update(earlier, later, mergeLists);
    else if (Array.isArray(earlier) && Array.isArray(later) && truthy(mergeLists))
      target.set(key, extended(earlier, later));
    else target.set(key, later);
  }
  return target;
}

function mergeCopy(
  base: Value,
  over: Value,
  strategy: Value = 'smart',
  mergeLists: Value = false,
): Dict {
  const [copy, source] = [deepCopy(asDict(base)), asDict(over)];
  if (strategy === 'overwrite') return new Map([...copy, ...source]);
  if (strategy === 'smart' || strategy === 'recurse') return update(copy, source, mergeLists);
  throw new Fault('of the merge strategies, only smart, recurse and overwrite are supported');
}

function lookUp(data: Value, key: Value, delimiter: Value = ':'): Value | undefined {
  return traverse(data, toText(key), asString(delimiter));
}

function filterBy(data: Dict, keyName: string, defaultKey?: string): Callback {
  const names = `lookup_dict ${keyName}${defaultKey ? '?' : ''} merge? default? base?`;
  return signature(
    names,
    (choices, key = defaultKey ?? null, merge = null, fallback = 'default', base = null) => {
      const byPattern = [...asDict(choices)];
      const found = lookUp(data, key);
      if (found instanceof LackingGrain) return found;
      let result: Value = null;
      for (const value of found === undefined ? [] : Array.isArray(found) ? found : [found]) {
        result ??=
          byPattern.find(([pattern]) => globMatcher(toText(pattern))(toText(value)))?.[1] ?? null;
      }
      result ??= asDict(choices).get(fallback) ?? null;
      const baseValues = truthy(base) ? asDict(choices).get(base) : undefined;
      if (result === null) result = baseValues ?? null;
      else if (isDict(baseValues)) result = mergeCopy(baseValues, result);
      if (!truthy(merge)) return result;
      return result === null ? asDict(merge) : mergeCopy(result, merge);
    },
  );
}

function pillarGet({ pillar, opts }: Facts): Callback {
  const names = 'key default? merge? merge_nested_lists? delimiter? pillarenv? saltenv?';
  return signature(names, (key, fallback, merge = false, nested = null, delimiter) => {
    const found = lookUp(pillar, key, delimiter);
    if (found === undefined && fallback !== undefined) return fallback;
    if (found === undefined && truthy(opts.get('pillar_raise_on_missing') ?? false))
      throw new Fault(
        `the pillar has no ${quote(toText(key))}, and pillar_raise_on_missing is set`,
      );
    if (found === undefined) return '';
    const mergeLists = nested ?? opts.get('pillar_merge_lists') ?? false;
    if (!truthy(merge)) return found;
    if (isDict(fallback) && isDict(found)) return mergeCopy(fallback, found, 'smart', mergeLists);
    return Array.isArray(fallback) && Array.isArray(found) ? extended(fallback, found) : found;
  });
}

function configGet(sources: Dict[]): Callback {
  return signature(
    'key default? delimiter? merge?',
    (key, fallback = '', delimiter, strategy = null) => {
      const all = sources
        .map((data) => lookUp(data, key, delimiter))
        .filter((one) => one !== undefined);
      const [found = fallback] = all;
      if (!isDict(found) || all.length === 0) return found;
      if (strategy !== null)
        return all.filter(isDict).reduceRight((under, over) => mergeCopy(under, over, strategy));
      return isDict(fallback) ? mergeCopy(fallback, found) : found;
    },
  );
}

function readers(module: string, data: Dict): Record<string, Callback> {
  return {
    [`${module}.items`]: () => data,
    [`${module}.ls`]: () => [...data.keys()],
    [`${module}.item`]: (keys, named) =>
      new Map(keys.map((key) => [key, lookUp(data, key) ?? named.get('default') ?? ''])),
  };
}

const mergeDefaults = signature(
  'dest src merge_lists? in_place? convert_none?',
  (target, source, mergeLists = false, inPlace = true) => {
    const dict = asDict(target ?? new Map());
    return update(truthy(inPlace) ? dict : deepCopy(dict), asDict(source ?? new Map()), mergeLists);
  },
);

const serialize: Callback = ([format, value = null], named) => {
  if (format === 'json') return toJson(value, truthy(named.get('sort_keys') ?? false));
  if (format !== 'yaml') throw new Fault('of the serializers, only yaml and json are supported');
  const flow = named.get('default_flow_style') ?? null;
  return truthy(flow) ? toFlowYaml(value) : toBlockYaml(value, { flatLeaves: flow === null });
};

const LOG_LEVELS = ['debug', 'info', 'warning', 'error', 'critical', 'exception'];

export function saltFunctions(facts: Facts): ReadonlyMap<string, Callback> {
  const { pillar, grains, opts } = facts;
  const isA = (type: string): Callback =>
    signature('path', (path) => facts.ask('type', asString(path)) === type);
  return table({
    ...readers('pillar', pillar),
    ...readers('grains', grains),
    'pillar.get': pillarGet(facts),
    'pillar.keys': signature('key delimiter?', (key, delimiter) =>
      itemsOf(asDict(lookUp(pillar, key, delimiter) ?? null)),
    ),
    'pillar.filter_by': filterBy(pillar, 'pillar'),
    'grains.get': signature('key default? delimiter? ordered?', (key, fallback = '', delimiter) => {
      const found = lookUp(grains, key, delimiter);
      return found === undefined ? fallback : found;
    }),
    'grains.has_value': signature('key', (key) => lookUp(grains, key) !== undefined),
    'grains.filter_by': filterBy(grains, 'grain', 'os_family'),
    'config.get': configGet([opts, grains, pillar]),
    'config.option': signature(
      'value default?',
      (key, fallback = '') => opts.get(key) ?? grains.get(key) ?? pillar.get(key) ?? fallback,
    ),

    'file.file_exists': isA('file'),
    'file.directory_exists': isA('directory'),
    'file.basename': signature('path', (path) =>
      asString(path).slice(asString(path).lastIndexOf('/') + 1),
    ),
    'file.dirname': signature('path', (path) => {
      const head = asString(path).slice(0, asString(path).lastIndexOf('/') + 1);
      return head.replace(/(?<=[^/])\/+$/, '');
    }),
    'file.join': (parts) =>
      parts.map(asString).reduce((path, part) => {
        if (part.startsWith('/') || path === '') return part;
        return path.endsWith('/') ? path + part : `${path}/${part}`;
      }, ''),
    'pkg.version': (names) => {
      const versions = names.map((name) => facts.ask('version', asString(name)));
      return names.length === 1
        ? (versions[0] as string)
        : new Map(names.map((name, at) => [name, versions[at] as string]));
    },
    'pkg.version_cmp': signature('pkg1 pkg2', (a, b) =>
      Math.sign(compareVersions(managerOfFamily(grains.get('os_family')), toText(a), toText(b))),
    ),
    'cp.list_master': signature('saltenv? prefix?', (_, prefix = '') =>
      facts.listFiles().filter((name) => name.startsWith(asString(prefix))),
    ),

    'defaults.deepcopy': signature('source', deepCopy),
    'defaults.merge': mergeDefaults,
    'slsutil.update': signature(
      'dest upd recursive_update? merge_lists?',
      (target, source, _, mergeLists) => update(asDict(target), asDict(source), mergeLists),
    ),
    'slsutil.merge': signature(
      'obj_a obj_b strategy? renderer? merge_lists?',
      (base, over, strategy, _, mergeLists) => mergeCopy(base, over, strategy, mergeLists),
    ),
    'slsutil.merge_all': signature(
      'lst strategy? renderer? merge_lists?',
      (list, strategy, _, mergeLists) =>
        itemsOf(list).reduce(
          (base, over) => mergeCopy(base, over, strategy, mergeLists),
          new Map(),
        ),
    ),
    'slsutil.serialize': serialize,
    ...Object.fromEntries(LOG_LEVELS.map((level) => [`log.${level}`, () => true])),
  });
}
