// Whether the kernel would load a driver that it does not have yet.

import { ignoring } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { attemptCall } from '../../binding/call.js';
import * as native from '../../binding/mount.js';
import { readMatching, readTextFile } from '../../fs/text-files.js';
import { readKernelFile } from '../../host/kernel-file.js';
import { loadedDrivers } from '../source.js';
import { adviceFor } from '../types/traits.js';

const MODPROBE_DIRECTORIES = ['/etc', '/run', '/usr/local/lib', '/usr/lib', '/lib'];

/** The module that serves a type, by modules.alias. */
export function moduleFor(aliases: string, fstype: string): string | undefined {
  const key = `\nalias fs-${fstype} `;
  const start = `\n${aliases}`.indexOf(key);
  return start < 0
    ? undefined
    : /^\S+/.exec(aliases.slice(start + key.length - 1, start + key.length + 99))?.[0];
}

/** The line of modprobe.d(5) that keeps a module from being loaded on demand. */
export function findBan(configuration: string, module: string): string | undefined {
  const plain = (name = ''): string => name.replaceAll('-', '_');
  return configuration
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .find(
      ([verb, name, command = '']) =>
        plain(name) === plain(module) &&
        (verb === 'blacklist' || (verb === 'install' && /(^|\/)(false|true)$/.test(command))),
    )
    ?.join(' ');
}

async function describeBan(module: string, limits: CallOptions): Promise<string | undefined> {
  for (const directory of MODPROBE_DIRECTORIES.map((prefix) => `${prefix}/modprobe.d`)) {
    const texts = await readMatching(directory, /\.conf$/, limits).catch(ignoring('EACCES'));
    const ban = findBan(texts?.join('\n') ?? '', module);
    if (ban) return `"${ban}" in ${directory} keeps its module from loading; remove that line`;
  }
  return undefined;
}

// In a container the modules are the host's and not visible, and only the kernel can say.
async function askKernel(fstype: string, limits: CallOptions): Promise<string | undefined> {
  const placement = { what: `looking for the driver of ${fstype}` };
  const { failure } = await attemptCall(
    native.findRefusedOption,
    { fstype, words: [] },
    placement,
    limits,
  );
  if (failure?.code !== 'ENODEV') return undefined;
  return 'the kernel has none and found no module; in a container, install or load it on the host';
}

/** Why the driver of a type can't be loaded, and what to do. Undefined if nothing says that it can't. */
export async function driverObstacle(
  fstype: string,
  limits: CallOptions,
): Promise<string | undefined> {
  const advice = adviceFor(fstype);
  if (advice) return `it is not a filesystem; ${advice}`;
  const lower = fstype.toLowerCase();
  if (lower !== fstype && (loadedDrivers().has(lower) || !(await driverObstacle(lower, limits))))
    return `write it in lower case, as ${lower}`;
  // Under ProcSubset=pid, what is not in /proc may be there all the same.
  if (readKernelFile('/proc/filesystems') === undefined) return askKernel(fstype, limits);
  const disabled = readKernelFile('/proc/sys/kernel/modules_disabled')?.trim();
  if (disabled === undefined && readKernelFile('/proc/modules') === undefined) {
    return 'this kernel was built without it, and loads no modules; use a kernel that has it';
  }
  if (disabled === '1')
    return 'kernel.modules_disabled is set; load its module at boot, before that';

  const release = readKernelFile('/proc/sys/kernel/osrelease')?.trim();
  const index = `/lib/modules/${release}/modules.alias`;
  const aliases = await readTextFile(index, limits).catch(ignoring('EACCES'));
  if (aliases === undefined) return askKernel(fstype, limits);
  const module = moduleFor(aliases, fstype);
  if (module) return describeBan(module, limits);
  return `Linux ${release} has no module for it; check the name, or install the package that has one (linux-modules-extra on Ubuntu, kernel-modules-extra on Fedora and RHEL)`;
}
