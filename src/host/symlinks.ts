// Which symlinks are followed, and where to.

import { HostStateError } from '../base/errors.js';
import { cleanPath, isWithin, parentOf } from '../base/paths.js';
import type { NativeSymlink } from '../binding/failure.js';
import { shownId } from './ids.js';
import { isTrustedOwner, LEADS_ELSEWHERE } from './trust.js';

function refusal(link: NativeSymlink, why: string): HostStateError {
  const message = `refusing to follow the symlink ${link.path}, which ${why}`;
  return new HostStateError('ERR_UNSAFE_SYMLINK', message, { path: link.path });
}

/** `link` is the last that was followed on the way, if any was. */
export function escapeError(start: string, top: string, link: string | undefined): HostStateError {
  const message = `${start} leads out of ${top}${link ? ` through the symlink ${link}` : ''}, which beneath forbids`;
  return new HostStateError('ERR_UNSAFE_SYMLINK', message, { path: link ?? start });
}

/** `path`, past `link`. A link below `top` may be anyone's, and must stay there. */
export function follow(path: string, link: NativeSymlink, top: string | undefined): string {
  if (link.leadsElsewhere) throw refusal(link, LEADS_ELSEWHERE);
  const base = link.target.startsWith('/') ? '' : `${parentOf(link.path)}/`;
  const next = cleanPath(`${base}${link.target}${path.slice(link.path.length)}`);
  if (top !== undefined && isWithin(link.path, top)) {
    if (isWithin(cleanPath(`${base}${link.target}`), top)) return next;
    throw escapeError(path, top, link.path);
  }
  if (isTrustedOwner(link.owner)) return next;
  throw refusal(
    link,
    `belongs to uid ${shownId(link.owner)} and not to root or the caller; remove it, or name the real path`,
  );
}
