import { accessDenied, HostStateError, messageOf } from '../base/errors.js';
import { checkFreeFds, isBundled } from '../base/require.js';
import { ADDON, locateAddon } from './locate.js';

let loaded: unknown;

const REBUILD = 'Build it with `npx hoststate build`, which needs a C++17 compiler';

const THROUGH_TMPDIR =
  'An addon that is embedded in an executable is loaded through a file in $TMPDIR';

/** The likely cause of a failed load, told from the dynamic linker's words, and its cure. */
function advice(reason: string): string {
  if (/ has neither prebuilds/.test(reason)) {
    return isBundled()
      ? 'A bundle needs the addon beside it: copy the folder node_modules/hoststate/prebuilds there, or embed it under that exact name'
      : `The package has no binary for this machine. ${REBUILD}`;
  }
  if (/Cannot load native addon|process\.dlopen/.test(reason)) {
    return 'This Node process forbids addons: drop --no-addons, or add --allow-addons';
  }
  if (/failed to map segment|Operation not permitted|Permission denied/.test(reason)) {
    return `Its file may not be executed: have it on a filesystem that is not mounted noexec, and look at the file mode and the security policy${isBundled() ? `. ${THROUGH_TMPDIR}` : ''}`;
  }
  if (/version `\w+_[\d.]+' not found/.test(reason)) {
    return `It was built for newer system libraries than this host has. ${REBUILD}`;
  }
  return `The file is damaged, or was built for another processor or C library. ${REBUILD}, or install hoststate again on this machine`;
}

function open(file: string): unknown {
  const module = { exports: {} };
  process.dlopen(module, file);
  return module.exports;
}

/** The addon as an asset of a Node single executable, if this is one and has it. */
function embedded(): Uint8Array | undefined {
  try {
    return new Uint8Array(process.getBuiltinModule('node:sea').getAsset(ADDON));
  } catch {
    return undefined;
  }
}

function openBytes(bytes: Uint8Array): unknown {
  const fs = process.getBuiltinModule('node:fs');
  const folder = fs.mkdtempSync(`${process.getBuiltinModule('node:os').tmpdir()}/hoststate-`);
  try {
    fs.writeFileSync(`${folder}/${ADDON}`, bytes);
    return open(`${folder}/${ADDON}`);
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

function load(): unknown {
  if (process.platform !== 'linux') {
    const message = `hoststate makes Linux syscalls, and this is ${process.platform}`;
    throw new HostStateError('ERR_UNSUPPORTED_PLATFORM', message);
  }
  checkFreeFds(1);
  try {
    const bytes = isBundled() && !process.env.HOSTSTATE_PREBUILD && embedded();
    return bytes ? openBytes(bytes) : open(locateAddon());
  } catch (cause) {
    const reason = messageOf(cause).split('\n')[0]?.replace(/\.$/, '') ?? '';
    const isOfFiles = (cause as NodeJS.ErrnoException).syscall !== undefined;
    const why =
      accessDenied(cause)?.message ??
      (isOfFiles ? `${reason}. ${THROUGH_TMPDIR}` : `${reason}. ${advice(reason)}`);
    const message = `can't load hoststate's addon on linux-${process.arch}: ${why}`;
    throw new HostStateError('ERR_ADDON_LOAD', message, { cause });
  }
}

/** The addon, loaded on first use. Each file of this folder types its own part of it. */
export function addon<Part>(): Part {
  loaded ??= load();
  return loaded as Part;
}

/** One of its functions. A binary that lacks it is left over from another version. */
export function addonFunction<Type>(name: string): Type {
  const found = addon<Record<string, Type | undefined>>()[name];
  if (found) return found;
  const message = `hoststate's addon has no function ${name}, so it was built for another version. ${REBUILD}`;
  throw new HostStateError('ERR_ADDON_LOAD', message);
}
