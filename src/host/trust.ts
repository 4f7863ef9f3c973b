// Whose symlinks we follow.
import { parseIdMap, UNMAPPED } from './ids.js';
import { readKernelFile } from './kernel-file.js';

let hostRoot: number | undefined;

// In a user namespace that does not map it, the host's root shows as the overflow uid.
function findHostRoot(): number {
  const ranges = parseIdMap(readKernelFile('/proc/self/uid_map') ?? '0 0 1');
  const overflow = Number(readKernelFile('/proc/sys/kernel/overflowuid') ?? 65534);
  let overflowIsMapped = false;
  for (const { inside, outside, count } of ranges) {
    if (outside === 0) return inside;
    overflowIsMapped ||= overflow >= inside && overflow < inside + count;
  }
  // Where that uid is also a real user's, the two can't be told apart, so neither is trusted.
  return overflowIsMapped ? 0 : overflow;
}

/** Root and the caller. */
export function trustedOwners(): number[] {
  hostRoot ??= findHostRoot();
  return [0, process.geteuid?.() ?? 0, hostRoot];
}

/** On a host with its own ids, that host's root and ours are both trusted. */
export function isTrustedOwner(uid: number): boolean {
  return uid === 0 || trustedOwners().includes(uid % UNMAPPED);
}

/** Of a link in /proc whose text is not where it leads. */
export const LEADS_ELSEWHERE =
  'leads into another mount namespace, or to something that its path no longer names; ' +
  'for the files and mounts of another process, give openHost({ pid }) as host (--host-pid)';
