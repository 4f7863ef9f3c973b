// Runs ES modules as functions. Node never frees a module that it has imported, so an agent that
// imported its files at each reload would grow without end. A function is collected like any value.
import paths from 'node:path';
import { pathToFileURL } from 'node:url';
import vm from 'node:vm';
import { requireFrom } from '../base/location.js';

type Namespace = Record<string, unknown>;
/** Pairs of a name in the module that exports it, or `*`, and a name in this one. */
type Names = [exported: string, local: string][];

interface Import {
  specifier: string;
  names: Names;
}

/** A piece of module syntax, and the function's text in its place. */
interface Rewrite {
  at: number;
  original: string;
  text: string;
  imports?: Import;
  exports?: Names;
}

interface Compiled {
  imports: Import[];
  run(meta: object, ...imported: unknown[]): Promise<Namespace>;
}

const NAME = String.raw`[\w$]+`;
const MODULE_SYNTAX = new RegExp(
  String.raw`(?<![\w$.])(?:${[
    String.raw`import\b\s*(?:(?<clause>(?:(?!\bimport\b)[\w$\s,{}*])+?)\bfrom\s*)?['"](?<specifier>[^'"\\\n]+)['"](?:\s*(?:with|assert)\s*\{[^}]*\})?`,
    String.raw`(?<meta>import\.meta)(?=\.(?:url|dirname|filename)\b)`,
    String.raw`(?<dynamic>import)(?=\s*\()`,
    String.raw`(?<main>export\s+default)\b(?!\s*(?:async\s+)?(?:function|class)\b)`,
    String.raw`export\s+(?=(?:const|class|(?:async\s+)?function)\s+(?<declared>${NAME}))`,
    String.raw`export\s*\{(?<list>[\w$\s,]*)\}(?!\s*from\b)`,
  ].join('|')})`,
  'g',
);
const FIXED = /\b(?:const|function|class)\s+([\w$]+)/g;
// As in `export const a = 1, b = 2`, of which only the first would be found.
const MORE_NAMES = /(?:,\s*[\w$]+|[\]}])\s*=[^=>]/;
// Each costs a parse of the file.
const MOST_REWRITES = 200;

function namesIn(list: string): Names {
  const items = list.split(',').map((item) => item.trim().split(/\s*\bas\s+/));
  return items.flatMap(
    ([first, second = first]): Names => (first && second ? [[first, second]] : []),
  );
}

function importedBy(clause: string): Names {
  const [outside = '', inside = ''] = clause.split(/[{}]/);
  const whole = namesIn(outside).map(([name, local]): Names[0] => [
    name === '*' ? '*' : 'default',
    local,
  ]);
  return [...whole, ...namesIn(inside)];
}

function rewriteOf({ 0: original, index: at, groups = {} }: RegExpExecArray): Rewrite {
  const { clause = '', specifier, meta, dynamic, main, declared, list } = groups;
  // Lines keep their numbers.
  const blank = original.replace(/[^\n]/g, '');
  if (meta) return { at, original, text: '$importMeta' };
  // A syntax error, unless it is in a comment or a string.
  if (dynamic) return { at, original, text: '@' };
  if (main)
    return { at, original, text: `;const $default =${blank}`, exports: [['default', '$default']] };
  const rewrite = { at, original, text: `;${blank}` };
  if (specifier) return { ...rewrite, imports: { specifier, names: importedBy(clause) } };
  const names = namesIn(declared ?? list ?? '');
  return { ...rewrite, exports: names.map(([local, exported]) => [exported, local]) };
}

function rewritten(
  source: string,
  rewrites: Rewrite[],
  textOf = ({ text }: Rewrite) => text,
): string {
  let [result, done] = ['', 0];
  for (const rewrite of rewrites) {
    result += source.slice(done, rewrite.at) + textOf(rewrite);
    done = rewrite.at + rewrite.original.length;
  }
  return (result + source.slice(done)).replace(/^#!/, '//');
}

function parse(body: string, parameters: string[], file: string): Compiled['run'] | undefined {
  const code = `return async function (${parameters}) { 'use strict'; ${body}\n}`;
  try {
    // V8 would keep a `vm.Script` in its cache for a long time.
    return vm.compileFunction(code, [], { filename: pathToFileURL(file).href })();
  } catch {
    return undefined;
  }
}

/** Undefined if it has a syntax error, or a form of `import` or `export` that a function can't stand for. */
function compile(file: string, source: string): Compiled | undefined {
  const found = Array.from(source.matchAll(MODULE_SYNTAX), rewriteOf);
  if (found.length > MOST_REWRITES) return undefined;
  // The engine tells code from strings and comments: only there is an @ a syntax error.
  const parsesWithMark = (marked?: Rewrite): boolean => {
    const textOf = (one: Rewrite): string =>
      (one === marked ? '@' : '') + one.text.replace('@', '$import');
    return parse(rewritten(source, found, textOf), [], file) !== undefined;
  };
  if (!parsesWithMark()) return undefined;
  const rewrites = found.filter((one) => !parsesWithMark(one));
  const imports = rewrites.flatMap((one) => one.imports ?? []);
  const exports = rewrites.flatMap((one) => one.exports ?? []);
  const locals = imports.flatMap(({ names }) => names.map(([, local]) => local));
  const fixed = ['$default', ...locals, ...Array.from(source.matchAll(FIXED), ([, name]) => name)];
  const declares = rewrites.some(({ original }) => /^export\s+$/.test(original));
  if (rewrites.length === 0 || (declares && MORE_NAMES.test(source))) return undefined;
  // An importer would have to see a variable change.
  if (exports.some(([, local]) => !fixed.includes(local))) return undefined;
  const result = exports
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([exported, local]) => `${exported}: ${local}`);
  const body = `${rewritten(source, rewrites)}\n;return { __proto__: null, ${result} };`;
  const run = parse(body, ['$importMeta', ...locals], file);
  return run && { imports, run };
}

/** The module's own files, by real path: each one's text, and where its relative imports lead. */
export type OwnFiles = Map<string, { text: string; targets: Map<string, string> }>;

function isCommonJs(file: string, text: string): boolean {
  return (
    /\.(json|cjs)$/.test(file) ||
    (file.endsWith('.js') && !/^\s*(import|export)\b/m.test(text) && /\bexports\b/.test(text))
  );
}

function required(file: string): Namespace {
  const value: unknown = requireFrom(file)(file);
  return { ...(value as object), default: value };
}

/**
 * A function that runs the first of the files with all that it imports, or undefined if only a
 * real import can. `importPackage` gets what is not among the files.
 */
export function prepareRun(
  files: OwnFiles,
  importPackage: (specifier: string, parentUrl: string) => Promise<Namespace>,
): (() => Promise<Namespace>) | undefined {
  const runs = new Map<string, (() => Promise<Namespace>) | undefined>();

  function link(file: string): (() => Promise<Namespace>) | undefined {
    // A file that is still being linked is part of a cycle.
    if (runs.has(file)) return runs.get(file);
    runs.set(file, undefined);
    const run = linkNew(file);
    let result: Promise<Namespace> | undefined;
    if (run) runs.set(file, () => (result ??= run()));
    return runs.get(file);
  }

  function linkNew(file: string): (() => Promise<Namespace>) | undefined {
    const { text = '', targets } = files.get(file) ?? {};
    if (isCommonJs(file, text)) return async () => required(file);
    const compiled = /\.m?js$/.test(file) ? compile(file, text) : undefined;
    const url = pathToFileURL(file).href;
    const loads = compiled?.imports.map(({ specifier }) => {
      const target = targets?.get(specifier);
      if (target) return link(target);
      return /^\.|\.json$/.test(specifier) ? undefined : () => importPackage(specifier, url);
    });
    if (!compiled || !loads?.every((load) => !!load)) return undefined;
    return async () => {
      const values: unknown[] = [];
      for (const [at, load] of loads.entries())
        values.push(...valuesOf(compiled.imports[at] as Import, await load()));
      return compiled.run.call(
        undefined,
        { url, filename: file, dirname: paths.dirname(file) },
        ...values,
      );
    };
  }

  const [main = ''] = files.keys();
  return link(main);
}

function valuesOf({ specifier, names }: Import, namespace: Namespace): unknown[] {
  return names.map(([name]) => {
    if (name === '*') return namespace;
    if (name in namespace) return namespace[name];
    throw new Error(`'${specifier}' does not provide an export named '${name}'`);
  });
}
