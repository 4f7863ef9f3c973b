// A JS module whose default export is a list of states.
import { isState, type State } from '../engine/state.js';
import { HostStateError, messageOf } from '../errors.js';

const fs = process.getBuiltinModule('node:fs');
const paths = process.getBuiltinModule('node:path');
const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*(['"])(\.\.?\/[^'"\n]+)\1/g;

// These run on Node's loader thread. They hand a module's `?hoststate=` on to its own files, so
// that those are loaded afresh too, and lend it this copy of hoststate if it has none.
const HOOKS = `export async function resolve(specifier, context, next) {
  const load = /[?]hoststate=\\d+$/.exec(context.parentURL ?? '')?.[0];
  if (load && /^[.]{1,2}[/][^?#]*$/.test(specifier)) return next(specifier + load, context);
  try {
    return await next(specifier, context);
  } catch (error) {
    if (!/^hoststate($|[/])/.test(specifier)) throw error;
    return next(specifier, { ...context, parentURL: ${JSON.stringify(import.meta.url)} });
  }
}`;

const loadedBefore = new Set<string>();
let freshLoads = 0;

/** The module and the files that it imports by a relative path, as far as its text shows them. */
function ownFiles(path: string): Set<string> {
  const found = new Set([path]);
  for (const file of found) {
    for (const [, , specifier = ''] of fs.readFileSync(file, 'utf8').matchAll(RELATIVE_IMPORT)) {
      const target = paths.resolve(paths.dirname(file), specifier);
      if (fs.existsSync(target) && fs.statSync(target).isFile())
        found.add(fs.realpathSync.native(target));
    }
  }
  return found;
}

// The loader thread costs as much as starting Node, so the first load goes without it.
async function importModule(path: string, files: Set<string>): Promise<{ default?: unknown }> {
  const url = process.getBuiltinModule('node:url').pathToFileURL(path).href;
  const isStale = [...files].some((file) => loadedBefore.has(file));
  for (const file of files) loadedBefore.add(file);
  try {
    if (!isStale) return await import(url);
  } catch (error) {
    if (!messageOf(error).startsWith("Cannot find package 'hoststate'")) throw error;
  }
  const { register, createRequire } = process.getBuiltinModule('node:module');
  if (freshLoads++ === 0) register(`data:text/javascript,${encodeURIComponent(HOOKS)}`);
  for (const file of files) delete createRequire(url).cache[file];
  return import(`${url}?hoststate=${freshLoads}`);
}

/** Node keeps the line of a module's syntax error to itself; a script's is in the stack. */
function lineOfSyntaxError(path: string, { message }: SyntaxError): string | undefined {
  const asScript = fs
    .readFileSync(path, 'utf8')
    .replace(
      /^#!.*|^import\s[^'"]*(['"]).*?\1|^export\s+(?!default)|\bimport(?=\.meta)/gm,
      (found) => (found === 'import' ? 'Object' : found.replace(/./g, ' ')),
    )
    .replace(/^export\s+default/m, 'void');
  try {
    new (process.getBuiltinModule('node:vm').Script)(`'use strict';async()=>{${asScript}\n}`);
  } catch (error) {
    if (messageOf(error) === message) return /:(\d+)\n/.exec((error as Error).stack ?? '')?.[1];
  }
  return undefined;
}

function whereThrown(error: unknown, file: string, files: Set<string>): string {
  const { pathToFileURL } = process.getBuiltinModule('node:url');
  const [main] = files;
  const named = (path: string, line: string): string => `${path === main ? file : path}:${line}`;
  const frames = error instanceof Error ? (error.stack ?? '').split('\n') : [];
  for (const frame of frames) {
    const path = [...files].find(
      (one) => frame.includes(pathToFileURL(one).href) || frame.includes(`${one}:`),
    );
    const line = /:(\d+)(?::\d+\)?)?$/.exec(frame)?.[1];
    if (path && line) return named(path, line);
  }
  for (const path of error instanceof SyntaxError ? files : []) {
    const line = lineOfSyntaxError(path, error as SyntaxError);
    if (line) return named(path, line);
  }
  return file;
}

/** `read` collects the path of every file that is read. Each call runs the module again. */
export async function loadModule(file: string, read: Set<string>): Promise<State[]> {
  let files = new Set<string>();
  let exported: unknown;
  try {
    read.add(paths.resolve(file));
    const path = fs.realpathSync.native(file);
    files = ownFiles(path);
    for (const one of files) read.add(one);
    exported = await (await importModule(path, files)).default;
  } catch (cause) {
    const reason = messageOf(cause).replace(/^[A-Z]+: ([^,]+), realpath .*/s, '$1');
    throw new HostStateError('ERR_INVALID_STATE', `${whereThrown(cause, file, files)}: ${reason}`, {
      cause,
    });
  }
  const stray = Array.isArray(exported) ? exported.findIndex((item) => !isState(item)) : undefined;
  if (stray === -1) return exported as State[];
  const problem = stray === undefined ? 'is no list' : `has something else at index ${stray}`;
  throw new HostStateError(
    'ERR_INVALID_STATE',
    `${file}: the default export must be a list of states, but ${problem}`,
  );
}
