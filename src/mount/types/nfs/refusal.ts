// Why a server refused a mount. Its errno does not tell: v3 says EACCES also for an export that is
// not there, and v4 says ENOENT also for one that is not ours to see.
import { BlockList, isIP } from 'node:net';
import type { SystemError } from '../../../base/errors.js';
import { cleanPath, isWithin } from '../../../base/paths.js';
import { familyOf } from '../servers.js';
import type { ExportList } from './server.js';

const NAMED_IN_MESSAGE = 5;

export interface Refusal {
  code: string;
  cause: string;
  /** Whether v3, which was not tried, might have found it. */
  v3MayFind?: boolean;
}

function some(names: string[]): string {
  const more = names.length - NAMED_IN_MESSAGE;
  return `${names.slice(0, NAMED_IN_MESSAGE).join(', ')}${more > 0 ? ` and ${more} more` : ''}`;
}

/** True only if `client` is an address or a network, and `address` is not in it. */
function excludes(client: string, address: string): boolean {
  const [, base = '', bits] = /^\[?([^/\]]+)\]?(?:\/(\d+))?$/.exec(client) ?? [];
  const longest = familyOf(base) === 4 ? 32 : 128;
  if (!isIP(base) || !isIP(address) || Number(bits) > longest) return false;
  const network = new BlockList();
  network.addSubnet(base, Number(bits ?? longest), `ipv${familyOf(base)}`);
  return !network.check(address, `ipv${familyOf(address)}`);
}

/** `codes` has the errno of each major version that was tried. */
export function explainRefusal(
  path: string,
  codes: { 3?: SystemError['code']; 4?: SystemError['code'] },
  list: ExportList | undefined,
): Refusal {
  const denied = (why: string): Refusal => ({
    code: 'EACCES',
    cause: `access denied by the server${why}`,
  });
  const missing = (why: string): Refusal => ({ code: 'ENOENT', cause: `no such export: ${why}` });
  const checkExport = "; check the export's clients, its sec= and whether it needs a reserved port";
  if (codes[4] !== undefined && codes[4] !== 'ENOENT') return denied(checkExport);
  if (!list) {
    return codes[4] === undefined && codes[3] !== 'ENOENT'
      ? denied(`, which does not export ${path} to this host`)
      : missing(`the server has no ${path}, or does not show it to this host`);
  }

  const { exports, localAddress } = list;
  const above = exports.filter((one) => isWithin(path, cleanPath(`/${one.path}`)));
  const [first] = above;
  if (!first) {
    const others = exports.length > 0 ? some(exports.map((one) => one.path)) : 'nothing';
    return missing(`the server does not export ${path}; it exports ${others}`);
  }
  const isOpenToUs = above.some(
    ({ clients }) => clients.length === 0 || !clients.every((one) => excludes(one, localAddress)),
  );
  const clients = some(above.flatMap((one) => one.clients)) || 'everyone';
  if (!isOpenToUs) {
    return denied(`, which exports ${first.path} only to ${clients}; this host is ${localAddress}`);
  }
  if (codes[3] === 'ENOENT') return missing(`the export ${first.path} has no directory ${path}`);
  if (codes[3]) return denied(`, which exports ${first.path} to ${clients}${checkExport}`);
  const why =
    `NFSv4 finds no ${path}, though the server exports ${first.path} to ${clients}; ` +
    'check that the directory exists, and give the path from the fsid=0 export if there is one';
  return { ...missing(why), v3MayFind: true };
}
