// Pillars and grains, from objects, inline JSON, files, or a directory with a top file.

import { dirname, join } from 'node:path';
import type { DataSource } from '../loaded.js';
import { invalid, UnsupportedError } from '../problems.js';
import { plainSource } from '../text.js';
import { slsNameOf, Tree, type TreeFile, typeAt } from '../tree.js';
import { type Dict, fromPlain, isDict, type Value } from '../values.js';
import { readYaml, type YamlDocument } from '../yaml/read.js';
import { findIncluded, MAX_INCLUDE_DEPTH, tooDeep } from './includes.js';
import { isTopFile, type Reference, readTop } from './top.js';
import type { Workspace } from './workspace.js';

function mapOf(yaml: YamlDocument, what: string): Dict {
  const data = yaml.value ?? new Map();
  if (!isDict(data))
    throw invalid(
      yaml.originOf(),
      `the ${what} must be a map of keys and values; is a colon missing?`,
    );
  return data;
}

class DataReader {
  readonly #seen = new Set<string>();

  constructor(
    private readonly workspace: Workspace,
    private readonly what: string,
  ) {}

  async file(file: TreeFile, defaults: Dict = new Map(), depth = 0): Promise<Dict> {
    if (this.#seen.has(file.path)) return new Map();
    this.#seen.add(file.path);
    this.workspace.sources.refuseIfEmpty(file.path, file.file, this.what);
    const variables = new Map<string, Value>([['sls', slsNameOf(file)]]);
    for (const [name, value] of defaults) variables.set(String(name), value);
    const { yaml } = await this.workspace.read(file, variables, true);
    // No state can be trusted if its data can't.
    if (this.workspace.unsupported.length > 0)
      throw new UnsupportedError(this.workspace.unsupported);
    const own = new Map(mapOf(yaml, this.what));
    const includes = own.get('include');
    if (!Array.isArray(includes)) return own;
    own.delete('include');
    const { minion } = this.workspace;
    let data: Dict = new Map();
    for (const [index, entry] of includes.entries()) {
      const [name, options] = (isDict(entry) && [...entry][0]) || [entry, null];
      const origin = yaml.originOf(includes, index);
      if (typeof name !== 'string') throw invalid(origin, 'include takes a list of SLS names');
      data = minion.mergePillars(
        data,
        await this.included({ name, origin }, file, options, depth + 1),
      );
    }
    return minion.isOn('pillar_includes_override_sls')
      ? minion.mergePillars(own, data)
      : minion.mergePillars(data, own);
  }

  async included(
    reference: Reference,
    from: TreeFile,
    options: Value,
    depth: number,
  ): Promise<Dict> {
    if (depth > MAX_INCLUDE_DEPTH) throw tooDeep(reference);
    const [defaults, key] = isDict(options) ? [options.get('defaults'), options.get('key')] : [];
    let data: Dict = new Map();
    for (const file of findIncluded(reference, from)) {
      if (options !== null) this.#seen.delete(file.path);
      data = this.workspace.minion.mergePillars(
        data,
        await this.file(file, isDict(defaults) ? defaults : undefined, depth),
      );
    }
    const path = typeof key === 'string' ? key.split(':') : [];
    return path.reduceRight((inner: Dict, name) => new Map([[name, inner]]), data);
  }
}

type What = 'pillar' | 'grains';

async function readFile(
  file: TreeFile,
  what: What,
  workspace: Workspace,
  add: (data: Dict) => void,
): Promise<void> {
  const reader = new DataReader(workspace, what);
  if (what === 'pillar') workspace.minion.check('pillar');
  if (!isTopFile(file)) return add(await reader.file(file));
  if (what === 'pillar') workspace.minion.check('pillar top');
  workspace.sources.refuseIfEmpty(file.path, file.file, what);
  add(new Map());
  for (const reference of await readTop(file, workspace))
    add(await reader.included(reference, file, null, 0));
}

const isInline = (given: string): boolean => /^\s*[{[]/.test(given);

/**
 * Gives `add` the data of every `--pillar` or `--grains`, a file at a time. The directories among
 * them are roots, as in Salt's `pillar_roots`: the first that has a file wins. If several have a top
 * file, each of those is read, and looks in its own directory first.
 */
export async function readData(
  all: DataSource[],
  what: What,
  workspace: Workspace,
  add: (data: Dict) => void,
): Promise<void> {
  const roots = all.filter(
    (one): one is string =>
      typeof one === 'string' && !isInline(one) && typeAt(one) === 'directory',
  );
  const withTop = roots.filter((root) => typeAt(join(root, 'top.sls')));
  const open = (path: string): TreeFile => {
    const own =
      withTop.length === 1 && path === join(withTop[0] as string, 'top.sls') ? [] : [dirname(path)];
    return new Tree([...new Set([...own, ...roots])], workspace.sources).open(path);
  };
  for (const given of all) {
    if (typeof given !== 'string') add(fromPlain(given, what) as Dict);
    else if (isInline(given)) add(mapOf(readYaml(plainSource(`--${what}`, given)), what));
    else if (!roots.includes(given)) await readFile(open(given), what, workspace, add);
    else if (withTop.length === 0 || withTop.includes(given))
      await readFile(open(join(given, 'top.sls')), what, workspace, add);
  }
}
