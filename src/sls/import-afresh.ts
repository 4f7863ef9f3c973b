// Imports a user's module again, with its own files, and gives it this copy of hoststate if it has
// none. Each runtime has its own way to do that.
import { pathToFileURL } from 'node:url';
import { messageOf } from '../base/errors.js';
import { ownFile, packageRoot, requireFrom } from '../base/location.js';
import { checkFreeFds, isBundled } from '../base/require.js';

import { type OwnFiles, prepareRun } from './rerun.js';

interface Exports {
  default?: unknown;
}
interface Context {
  parentURL?: string;
}
type Next = (specifier: string, context: Context) => unknown;
type Hook = (specifier: string, context: Context, next: Next) => unknown;
interface Hooks {
  register?(url: string): void;
  registerHooks?(hooks: { resolve: Hook; load?: Hook }): void;
}
interface BunBuilder {
  module(specifier: string, load: () => { exports: unknown; loader: 'object' }): void;
}
declare const Bun: { plugin(plugin: { name: string; setup(builder: BunBuilder): void }): void };

const LOAD = /[?]hoststate=\d+$/;
const RELATIVE = /^[.]{1,2}[/][^?#]*$/;
// A specifier, after the URL of the module that it is to be resolved from.
const FROM = /^hoststate-from:([^ ]+) (.*)$/;
const OURS = /^hoststate($|[/])/;
const ENTRY_POINTS = ['', '/mount', '/block', '/watch', '/systemd', '/sls'];

const loadedBefore = new Set<string>();
const lastImports = new Map<string, { texts: string; outcome: Promise<Exports> }>();
let freshLoads = 0;
let hasHooks = false;

/** Hands a module's `?hoststate=` on to its own files, so that those are loaded afresh too. */
function resolve(specifier: string, context: Context, next: Next): unknown {
  const [, parentURL, wanted] = FROM.exec(specifier) ?? [];
  if (wanted) return resolve(wanted, { ...context, parentURL: parentURL as string }, next);
  const load = LOAD.exec(context.parentURL ?? '')?.[0];
  if (load && RELATIVE.test(specifier)) return next(specifier + load, context);
  if (!OURS.test(specifier) || isBundled()) return next(specifier, context);
  try {
    // Deno's `next` does not throw for a package that it lacks; the import fails later.
    if (!process.versions.deno) return next(specifier, context);
  } catch {
    // It has none of its own.
  }
  return { url: pathToFileURL(ownEntryPoint(specifier)).href, shortCircuit: true };
}

/** Not by `require.resolve`, which would call the hook again. */
function ownEntryPoint(specifier: string): string {
  return `${packageRoot()}/lib/${specifier.slice('hoststate/'.length) || 'index'}.js`;
}

/** The same for Node before 22.15, whose hooks are asynchronous and run on a thread of their own. */
function workerHooksSource(): string {
  return `export async function resolve(specifier, context, next) {
    const [, parentURL, wanted] = ${FROM}.exec(specifier) ?? [];
    if (wanted) return resolve(wanted, { ...context, parentURL }, next);
    const load = ${LOAD}.exec(context.parentURL ?? '')?.[0];
    if (load && ${RELATIVE}.test(specifier)) return next(specifier + load, context);
    try {
      return await next(specifier, context);
    } catch (error) {
      if (!${OURS}.test(specifier)) throw error;
      return next(specifier, { ...context, parentURL: ${JSON.stringify(pathToFileURL(ownFile()))} });
    }
  }`;
}

function addHooks(): void {
  if (hasHooks) return;
  const hooks: Hooks = process.getBuiltinModule('node:module');
  // Without a `load` hook, Deno refuses a package that it lacks before it asks `resolve`.
  const load: Hook = (url, context, next) => next(url, context);
  if (hooks.registerHooks) hooks.registerHooks({ resolve, ...(process.versions.deno && { load }) });
  else if (hooks.register)
    hooks.register(`data:text/javascript,${encodeURIComponent(workerHooksSource())}`);
  else throw new Error('to load it again, or without its own hoststate, takes Deno 2.8 or later');
  hasHooks = true;
}

// Always, since Bun would fetch a package that it does not find.
function providePackageOnBun(): void {
  const files = ENTRY_POINTS.map((end) => [`hoststate${end}`, ownEntryPoint(`hoststate${end}`)]);
  Bun.plugin({
    name: 'hoststate',
    setup(builder) {
      for (const [specifier = '', file = ''] of files)
        builder.module(specifier, () => ({ exports: requireFrom(file)(file), loader: 'object' }));
    },
  });
}

function importFrom(specifier: string, parentUrl: string): Promise<Record<string, unknown>> {
  addHooks();
  return import(`hoststate-from:${parentUrl} ${specifier}`);
}

/** Each URL costs memory for good, so a retry of unchanged files gets the outcome of the last try. */
async function importAtNewUrl(url: string, own: OwnFiles, isRetry: boolean): Promise<Exports> {
  addHooks();
  const texts = Array.from(own.values(), ({ text }) => text).join('\0');
  const last = lastImports.get(url);
  if (isRetry && last?.texts === texts) return last.outcome;
  const outcome = import(`${url}?hoststate=${++freshLoads}`);
  lastImports.set(url, { texts, outcome });
  return outcome.catch((error: unknown) => {
    // A file or a package that was missing may come.
    if (/^E[A-Z]+$|NOT_FOUND$/.test((error as NodeJS.ErrnoException | null)?.code ?? ''))
      lastImports.delete(url);
    throw error;
  });
}

/** The first of the files is the module. */
export async function importAfresh(own: OwnFiles, isRetry: boolean): Promise<Exports> {
  const files = new Set(own.keys());
  // Node can't start the hooks' thread without fds, and never retries a package that failed to load.
  checkFreeFds(32);
  const [path = ''] = files;
  const url = pathToFileURL(path).href;
  const isStale = [...files].some((file) => loadedBefore.has(file));
  if (process.versions.bun && loadedBefore.size === 0 && !isBundled()) providePackageOnBun();
  for (const file of files) loadedBefore.add(file);
  try {
    // That thread costs as much as starting Node, so the first load goes without hooks.
    if (!isStale) return await import(url);
  } catch (error) {
    if (
      !/^(Cannot find (package|module)|.*[iI]mport( path)?) ['"]hoststate['"/]/.test(
        messageOf(error),
      )
    )
      throw error;
  }
  // On Bun this cache has the ES modules too.
  for (const file of files) delete requireFrom(path).cache[file];
  if (process.versions.bun) return import(path);
  if (process.versions.deno && path.endsWith('.cjs')) return { default: requireFrom(path)(path) };
  if (process.versions.deno && [...files].some((file) => /\.(cjs|json)$/.test(file)))
    throw new Error("Deno can't import a .cjs or .json file afresh; make that file an ES module");
  const run = isStale && !process.versions.deno ? prepareRun(own, importFrom) : undefined;
  return run ? run() : importAtNewUrl(url, own, isRetry);
}
