// Takes shared libraries away from a Node process, or lends it libelogind.
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';

/** Inside the checkout, where the guest sees it. */
export const ELOGIND = fileURLToPath(new URL('../../.cache/libelogind.so.0', import.meta.url));

/** Whether `ELOGIND` is there. On the host it is copied from where .ci/install unpacks it. */
export function hasElogind() {
  const tools = process.env.HOSTSTATE_TOOLS ?? '/var/cache/hoststate-ci';
  const unpacked = `${tools}/elogind/lib/x86_64-linux-gnu/libelogind.so.0`;
  if (!existsSync(ELOGIND) && existsSync(unpacked)) {
    mkdirSync(dirname(ELOGIND), { recursive: true });
    copyFileSync(unpacked, `${ELOGIND}.${process.pid}`);
    renameSync(`${ELOGIND}.${process.pid}`, ELOGIND);
  }
  return existsSync(ELOGIND);
}

/**
 * The environment of a process that finds each of these libraries at the given path, or with null
 * can't load it: the loader gives up at an empty file of that name. `directory` is an empty one.
 */
export function withLibraries(directory, libraries) {
  for (const [name, path] of Object.entries(libraries)) {
    if (path) symlinkSync(path, `${directory}/${name}`);
    else writeFileSync(`${directory}/${name}`, '');
  }
  const LD_LIBRARY_PATH = [directory, process.env.LD_LIBRARY_PATH].filter(Boolean).join(':');
  return { ...process.env, LD_LIBRARY_PATH };
}

export const NO_BUS_LIBRARY = {
  'libsystemd.so.0': null,
  'libelogind.so.0': null,
  'libbasu.so.0': null,
};
