// top.sls: which SLS files are meant for this host.

import { traverse } from '../data.js';
import { globMatcher, pythonRegExp } from '../patterns.js';
import { invalid, type Origin, quote, UnsupportedError } from '../problems.js';
import type { TreeFile } from '../tree.js';
import { type Dict, isDict, isScalar, LackingGrain, scalarText, type Value } from '../values.js';
import type { YamlDocument } from '../yaml/read.js';
import type { Workspace } from './workspace.js';

/** The name of an SLS file, and where it was asked for. */
export interface Reference {
  name: string;
  origin: Origin;
}

const PREFIXES: Record<string, string> = {
  G: 'grain',
  P: 'grain_pcre',
  I: 'pillar',
  J: 'pillar_pcre',
  L: 'list',
  E: 'pcre',
};

function textOf(value: Value | undefined): string {
  return value !== undefined && isScalar(value) ? scalarText(value) : '';
}

/** `a:b:pattern`, where any colon may be the one that ends the path. */
function dataMatches(
  data: Dict,
  target: string,
  lacking: (grain: LackingGrain) => Error,
  test: (pattern: string, text: string) => boolean,
): boolean {
  return [...target.matchAll(/:/g)].some(({ index }) => {
    const found = traverse(data, target.slice(0, index));
    if (found === undefined) return false;
    if (found instanceof LackingGrain) throw lacking(found);
    const values = isDict(found) ? [...found.keys()] : Array.isArray(found) ? found : [found];
    return values.some((value) => test(target.slice(index + 1), textOf(value)));
  });
}

class Matcher {
  constructor(
    private readonly workspace: Workspace,
    private readonly origin: Origin,
  ) {}

  matches(type: string, target: string): boolean {
    const { grains, pillar } = this.workspace;
    const id = textOf(grains.get('id'));
    const [, source, asRegExp] = /^(grain|pillar)(_pcre)?$/.exec(type) ?? [];
    const { file, line } = this.origin;
    if (source) {
      const lacking = ({ name, message }: LackingGrain): Error =>
        new UnsupportedError([{ file, line, name: `grains.${name}`, kind: 'function', message }]);
      return dataMatches(source === 'grain' ? grains : pillar, target, lacking, (pattern, text) =>
        asRegExp
          ? this.#regExp(pattern, 'yi').test(text)
          : globMatcher(pattern.toLowerCase())(text.toLowerCase()),
      );
    }
    if (type === 'glob') return globMatcher(target)(id);
    if (type === 'pcre') return this.#regExp(target, 'y').test(id);
    if (type === 'list') return target.split(',').includes(id);
    if (type === 'compound') return this.#compound(target.trim().split(/\s+/));
    const message = `the matcher ${quote(type)} is not supported`;
    throw new UnsupportedError([{ file, line, name: type, kind: 'function', message }]);
  }

  #regExp(pattern: string, flags: string): RegExp {
    try {
      return pythonRegExp(pattern, flags);
    } catch {
      throw invalid(this.origin, `${quote(pattern)} is not a regular expression`);
    }
  }

  #compound(words: string[]): boolean {
    const malformed = (): Error =>
      invalid(this.origin, 'this target is not a valid compound match');
    const skip = (word: string): boolean => words[0] === word && words.shift() === word;
    const operand = (): boolean => {
      if (skip('not')) return !operand();
      if (skip('(')) {
        const inner = either();
        if (!skip(')')) throw malformed();
        return inner;
      }
      const word = words.shift();
      if (!word || ['and', 'or', ')'].includes(word)) throw malformed();
      const prefix = /^[A-Z](?=@)/.exec(word)?.[0];
      return prefix
        ? this.matches(PREFIXES[prefix] ?? `${prefix}@`, word.slice(2))
        : this.matches('glob', word);
    };
    const both = (): boolean => {
      let result = operand();
      while (skip('and') || words[0] === 'not') result = operand() && result;
      return result;
    };
    const either = (): boolean => {
      let result = both();
      while (skip('or')) result = both() || result;
      return result;
    };
    if (words.length > 1000) throw malformed();
    const result = either();
    if (words.length > 0) throw malformed();
    return result;
  }
}

export function isTopFile({ name }: TreeFile): boolean {
  return name === 'top.sls' || name.endsWith('/top.sls');
}

/** The names of the targets that match this host. */
function readEnvironment(
  environment: Value,
  targets: Dict,
  yaml: YamlDocument,
  workspace: Workspace,
): Reference[] {
  return [...targets].flatMap(([target, entries]) => {
    const origin = yaml.originOf(targets, target);
    if (entries === null) return [];
    if (!Array.isArray(entries)) throw invalid(origin, 'a target must have a list of SLS names');
    const options = entries.filter(isDict).find((entry) => entry.has('match'));
    const type = textOf(options?.get('match')) || 'compound';
    if (!new Matcher(workspace, origin).matches(type, textOf(target))) return [];
    if (environment !== 'base') {
      const name = textOf(environment);
      const message = `the environment ${quote(name)} is not supported; only base is`;
      throw new UnsupportedError([
        { file: origin.file, line: origin.line, name, kind: 'argument', message },
      ]);
    }
    return entries.flatMap((entry, index) =>
      isDict(entry) ? [] : { name: textOf(entry), origin: yaml.originOf(entries, index) },
    );
  });
}

/** The names that the `base` environment gives this host, in order. */
export async function readTop(file: TreeFile, workspace: Workspace): Promise<Reference[]> {
  const before = workspace.unsupported.length;
  const { yaml } = await workspace.read(file);
  if (workspace.unsupported.length > before) throw new UnsupportedError(workspace.unsupported);
  const environments = yaml.value ?? new Map();
  if (!isDict(environments))
    throw invalid(yaml.originOf(), 'a top file must be a map that starts with base:');
  let references: Reference[] = [];
  for (const [environment, targets] of environments) {
    if (targets !== null && !isDict(targets)) {
      throw invalid(
        yaml.originOf(environments, environment),
        "an environment must map targets, such as '*', to lists",
      );
    }
    if (targets)
      references = references.concat(readEnvironment(environment, targets, yaml, workspace));
  }
  if (references.length === 0) {
    const id = quote(textOf(workspace.grains.get('id')));
    workspace.sources.warnings.add(`nothing in ${file.file} matches this host, whose id is ${id}`);
  }
  return references;
}
