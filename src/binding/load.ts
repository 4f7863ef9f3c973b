import { HostStateError, messageOf } from '../errors.js';

type Require = (id: string) => unknown;

let loaded: unknown;

/** Loads a dependency or file on first use, so that importing hoststate stays cheap. */
export function requireLazily<T>(id: string): T {
  const require: Require = process.getBuiltinModule('node:module').createRequire(import.meta.url);
  return require(id) as T;
}

function load(): unknown {
  if (process.platform !== 'linux') {
    const message = `hoststate makes Linux syscalls, and this is ${process.platform}`;
    throw new HostStateError('ERR_UNSUPPORTED_PLATFORM', message);
  }
  const { createRequire } = process.getBuiltinModule('node:module');
  const manifest = createRequire(import.meta.url).resolve('hoststate/package.json');
  const root = manifest.slice(0, -'/package.json'.length);
  try {
    return requireLazily<(root: string) => unknown>('node-gyp-build')(root);
  } catch (cause) {
    const message = `can't load hoststate's addon: ${messageOf(cause)}. Run \`npm rebuild hoststate\``;
    throw new HostStateError('ERR_ADDON_LOAD', message, { cause });
  }
}

/** The addon, loaded on first use. Each file of this folder types its own part of it. */
export function addon<Part>(): Part {
  loaded ??= load();
  return loaded as Part;
}
