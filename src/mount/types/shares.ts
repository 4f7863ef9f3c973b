// The names of network shares.
import { cleanPath } from '../../base/paths.js';

export interface Share {
  /** A name or an address, without brackets. */
  host: string;
  /** Absolute and clean. For CIFS, its first component is the share. */
  path: string;
}

/** `host:/path` or `[address]:/path`. */
export function parseNfsSource(source: string): Share | undefined {
  const [, address, name, path] =
    /^(?:\[([^\]\s,]+)\]|([^:/[\s,]+)):(?!:)(.*)$/s.exec(source) ?? [];
  const host = address ?? name;
  // Some servers' exports have no leading slash. A colon there is an IPv6 address without brackets.
  if (host === undefined || /^[^/]*:/.test(path ?? '')) return undefined;
  return { host, path: cleanPath(`/${path}`) };
}

/** `//host/share/path`, with either kind of slash. */
export function parseCifsSource(source: string): Share | undefined {
  const [, host, path] = /^\/\/([^/\s,]+)\/+([^/].*)$/s.exec(source.replaceAll('\\', '/')) ?? [];
  if (host === undefined) return undefined;
  return { host: host.replace(/^\[(.*)\]$/, '$1'), path: cleanPath(`/${path}`) };
}
