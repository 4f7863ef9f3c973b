// Finds the addon's file. Root runs it, so it is never sought above the package or the bundle.
import { existsSync, readFileSync } from 'node:fs';
import { ownFile, packageRoot } from '../base/location.js';
import { parentOf } from '../base/paths.js';

export const ADDON = 'hoststate.node';
/** Below the package. A build of one's own comes before a prebuilt binary. */
export const OWN_BUILD = `build/Release/${ADDON}`;

/** The binary for 32-bit ARM would kill the process on a processor without NEON, such as a Pi Zero's. */
function processor(): string {
  if (process.arch !== 'arm' || !existsSync('/proc/cpuinfo')) return process.arch;
  const lacksNeon = /^Features\s*:(?!.*\b(neon|asimd)\b)/m;
  return lacksNeon.test(readFileSync('/proc/cpuinfo', 'utf8')) ? 'arm-without-neon' : 'arm';
}

/** Below the package. */
export function prebuiltFile(): string {
  const libc = process.env.LIBC || (existsSync('/etc/alpine-release') ? 'musl' : 'glibc');
  return `prebuilds/linux-${processor()}/hoststate.${libc}.node`;
}

function folders(): string[] {
  const given = process.env.HOSTSTATE_PREBUILD;
  if (given) return [given[0] === '/' ? given : `${process.cwd()}/${given}`];
  const own = packageRoot() ?? parentOf(ownFile());
  // That is where Bun has the files that are embedded in an executable.
  return own.startsWith('/$bunfs/') ? [own, parentOf(process.execPath)] : [own];
}

export function locateAddon(): string {
  const tried = folders();
  for (const folder of tried) {
    const names = [OWN_BUILD, `build/Debug/${ADDON}`, ADDON, prebuiltFile()];
    const name = names.find((one) => existsSync(`${folder}/${one}`));
    if (name) return `${folder}/${name}`;
  }
  throw new Error(`${tried.at(-1)} has neither ${prebuiltFile()} nor ${ADDON}`);
}
