// Reads SLS files with all that they include, and applies `extend` and `exclude`.
import { decodeText } from '../../base/text.js';
import { globMatcher } from '../patterns.js';
import { formatOrigin, invalid, publicOrigin, quote, type Unsupported } from '../problems.js';
import { slsNameOf, type TreeFile } from '../tree.js';
import { type Dict, isDict, type Value } from '../values.js';
import type { YamlDocument } from '../yaml/read.js';
import { type Declaration, readDeclarations, wordOf } from './declarations.js';
import type { Faults } from './faults.js';
import { findIncluded, MAX_INCLUDE_DEPTH, tooDeep } from './includes.js';
import { refuseOtherFormat } from './other-formats.js';
import { isTopFile, type Reference, readTop } from './top.js';
import type { Workspace } from './workspace.js';

const SECTIONS: Value[] = ['include', 'extend', 'exclude'];

function listAt(data: Dict, key: string, yaml: YamlDocument): Value[] {
  const list = data.get(key) ?? [];
  if (!Array.isArray(list)) throw invalid(yaml.originOf(data, key), `${key} must be a list`);
  return list;
}

function dependingOn(unknown: Unsupported | undefined, declaration: Declaration): Declaration {
  return unknown ? { ...declaration, origin: { ...declaration.origin, unknown } } : declaration;
}

export class Collection {
  /** For each SLS that was read, the ones that it includes. */
  readonly includes = new Map<string, string[]>();
  readonly #byId = new Map<string, Declaration[]>();
  readonly #read = new Set<string>();
  readonly #extensions: Declaration[] = [];
  readonly #excluded: ((declaration: Declaration) => boolean)[] = [];

  constructor(
    private readonly workspace: Workspace,
    private readonly faults: Faults,
  ) {}

  async add(file: TreeFile): Promise<void> {
    this.workspace.sources.warnIfEmpty(file.path, file.file);
    refuseOtherFormat(decodeText(file.tree.read(file)), file.file);
    if (!isTopFile(file)) return this.#add(file, 0);
    this.workspace.minion.check('top');
    for (const reference of await readTop(file, this.workspace))
      await this.#include(reference, file, 0);
  }

  async #include(
    reference: Reference,
    from: TreeFile,
    depth: number,
    inherited?: Unsupported,
  ): Promise<void> {
    if (depth > MAX_INCLUDE_DEPTH) throw tooDeep(reference);
    for (const file of findIncluded(reference, from)) {
      this.includes.get(slsNameOf(from))?.push(slsNameOf(file));
      await this.#add(file, depth, inherited);
    }
  }

  // A file is read once, so files that include each other are fine, as in Salt.
  async #add(file: TreeFile, depth: number, inherited?: Unsupported): Promise<void> {
    if (this.#read.has(file.path)) return;
    this.#read.add(file.path);
    const sls = slsNameOf(file);
    this.includes.set(sls, []);
    const { yaml, decisive = inherited } = await this.workspace.read(file, new Map([['sls', sls]]));
    const data = yaml.value ?? new Map<Value, Value>();
    if (!isDict(data)) {
      throw invalid(yaml.originOf(), 'a state file must be a map of IDs; is a colon missing?');
    }
    const includes = listAt(data, 'include', yaml);
    for (const [index, entry] of includes.entries()) {
      const origin = yaml.originOf(includes, index);
      const name = wordOf(
        isDict(entry) ? (entry.get('base') ?? null) : entry,
        origin,
        'an include',
      );
      await this.#include({ name, origin }, file, depth + 1, decisive);
    }
    for (const key of data.keys()) {
      // Salt passes over an ID that starts with two underscores, so files keep anchors there.
      if (SECTIONS.includes(key) || String(key).startsWith('__')) continue;
      this.faults.attempt(() => {
        this.#declare(
          readDeclarations(data, key, yaml, file).map((one) => dependingOn(decisive, one)),
        );
      });
    }
    const extend = data.get('extend') ?? new Map<Value, Value>();
    if (!isDict(extend))
      throw invalid(yaml.originOf(data, 'extend'), 'extend must be a map of IDs');
    for (const key of extend.keys()) {
      for (const one of readDeclarations(extend, key, yaml, file))
        this.#extensions.push(dependingOn(decisive, one));
    }
    this.#exclude(listAt(data, 'exclude', yaml), yaml);
  }

  #declare(declarations: Declaration[]): void {
    const [{ id, origin }] = declarations as [Declaration];
    const twin = this.#byId.get(id)?.[0];
    if (twin)
      throw invalid(
        publicOrigin(origin),
        `duplicate ID ${quote(id)}; the first is at ${formatOrigin(twin.origin)}`,
      );
    this.#byId.set(id, declarations);
  }

  #exclude(entries: Value[], yaml: YamlDocument): void {
    for (const [index, entry] of entries.entries()) {
      const origin = yaml.originOf(entries, index);
      for (const [by, value] of isDict(entry) ? entry : [['sls', entry] as const]) {
        if (by !== 'id' && by !== 'sls')
          throw invalid(origin, 'exclude takes items with id: or sls:');
        const word = wordOf(value, origin, 'what is excluded');
        const matches = globMatcher(word);
        this.#excluded.push(({ id, file }) =>
          by === 'id' ? id === word : matches(slsNameOf(file)),
        );
      }
    }
  }

  #extend(extension: Declaration): void {
    const { id, module, origin } = extension;
    const isNamed = (one: Declaration): boolean =>
      one.module === module && one.args.get('name')?.value === id;
    const byId = this.#byId.get(id);
    const [group, rival] = byId
      ? [byId]
      : [...this.#byId.values()].filter((all) => all.some(isNamed));
    if (!group?.[0] || rival) {
      throw invalid(
        publicOrigin(origin),
        `can't extend ${quote(id)}: ${rival ? 'several states have that name' : 'no state has that ID; is its file included?'}`,
      );
    }
    const target = group.find((one) => one.module === module);
    if (!target) {
      group.push({ ...extension, id: group[0].id });
      return;
    }
    target.fun = extension.fun ?? target.fun;
    if (extension.args.has('name')) target.args.delete('names');
    for (const [name, given] of extension.args) target.args.set(name, given);
    target.requisites = target.requisites.concat(extension.requisites);
    target.warnings = target.warnings.concat(extension.warnings);
    target.origin = dependingOn(origin.unknown, target).origin;
  }

  /** In the order of the files, included ones first. */
  finish(): Declaration[] {
    for (const extension of this.#extensions) this.faults.attempt(() => this.#extend(extension));
    return [...this.#byId.values()]
      .flat()
      .filter((one) => !this.#excluded.some((test) => test(one)));
  }
}
