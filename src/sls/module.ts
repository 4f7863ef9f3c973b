// A JS module whose default export is a list of states.
import fs from 'node:fs';
import paths from 'node:path';
import { pathToFileURL } from 'node:url';
import { accessDenied, HostStateError, messageOf } from '../base/errors.js';
import { isState, type State } from '../engine/state.js';
import { importAfresh } from './import-afresh.js';
import type { OwnFiles } from './rerun.js';
import type { Sources } from './sources.js';

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*(['"])(\.\.?\/[^'"\n]+)\1/g;

/** The module and the files that it imports by a relative path, as far as its text shows them. */
function ownFiles(main: string, sources: Sources): OwnFiles {
  const path = fs.realpathSync.native(main);
  const found = new Set([path]);
  const files: OwnFiles = new Map();
  for (const file of found) {
    const text = sources.read(file, file === path ? main : file, Infinity).toString();
    const targets = new Map<string, string>();
    files.set(file, { text, targets });
    for (const [, , specifier = ''] of text.matchAll(RELATIVE_IMPORT)) {
      const target = paths.resolve(paths.dirname(file), specifier);
      if (fs.existsSync(target) && fs.statSync(target).isFile())
        targets.set(specifier, fs.realpathSync.native(target));
    }
    for (const target of targets.values()) found.add(target);
  }
  return files;
}

function whereThrown(error: unknown, file: string, files: string[]): string {
  const [main] = files;
  const named = (path: string, line: string): string => `${path === main ? file : path}:${line}`;
  const frames = error instanceof Error ? (error.stack ?? '').split('\n') : [];
  for (const frame of frames) {
    const path = files.find(
      (one) => frame.includes(pathToFileURL(one).href) || frame.includes(`${one}:`),
    );
    const line = /:(\d+)(?::\d+\)?)?$/.exec(frame)?.[1];
    if (path && line) return named(path, line);
  }
  return file;
}

function loadError(cause: unknown, where: string): HostStateError {
  const denied = accessDenied(cause);
  if (denied) return denied.explain(`${where}: ${denied.message}`);
  const reason = messageOf(cause).replace(/^[A-Z]+: ([^,]+), realpath .*/s, '$1');
  let hint = '';
  if (/^Unknown file extension "\.[cm]?ts"/.test(reason))
    hint = '; TypeScript needs Node 22.18 or later';
  // Node keeps the place of a module's syntax error to itself.
  else if (cause instanceof SyntaxError && !/:\d+$/.test(where))
    hint = '; `node --check` on it, and on what it imports, shows the line';
  return new HostStateError('ERR_INVALID_STATE', `${where}: ${reason}${hint}`, { cause });
}

/** Each call runs the module again. */
export async function loadModule(file: string, sources: Sources): Promise<State[]> {
  // Half a module must not even be run.
  const files = await sources.whenClosed(() => {
    try {
      return ownFiles(file, sources);
    } catch (cause) {
      throw cause instanceof HostStateError ? cause : loadError(cause, file);
    }
  });
  let exported: unknown;
  try {
    exported = await (await importAfresh(files, sources.isRetry)).default;
  } catch (cause) {
    throw loadError(cause, whereThrown(cause, file, [...files.keys()]));
  }
  const stray = Array.isArray(exported) ? exported.findIndex((item) => !isState(item)) : undefined;
  if (stray === -1) return exported as State[];
  const problem = stray === undefined ? 'is no list' : `has something else at index ${stray}`;
  throw new HostStateError(
    'ERR_INVALID_STATE',
    `${file}: the default export must be a list of states, but ${problem}`,
  );
}
