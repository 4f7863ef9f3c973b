// Opening another mount namespace or root.
import { readlinkSync } from 'node:fs';
import { pathFromBytes } from '../base/bytes.js';
import { HostStateError, type Missing, SystemError } from '../base/errors.js';
import {
  anyPath,
  callFields,
  type Fields,
  integer,
  invalidField,
  optional,
  readFields,
} from '../base/fields.js';
import { type CallOptions, Deadline, type Host } from '../base/limits.js';
import { cleanPath } from '../base/paths.js';
import * as native from '../binding/fs.js';
import { type OpenedRoot, openRoot, ROOT_KINDS } from '../binding/host.js';
import { atPath } from './at-path.js';
import { hostOf, mountsOf, OtherHost, UNENTERED_NAMESPACES } from './host.js';
import { type Capability, forbiddenSyscalls, lackingCapabilities } from './privilege.js';

/** What `openHost` opens: `pid` or `namespace`, `root`, or a root in one of those. */
export interface HostOptions extends CallOptions {
  /** The mount namespace and root that this process has now. */
  pid?: number | undefined;
  /** A file of a mount namespace, such as `/host/proc/1/ns/mnt`. */
  namespace?: string | undefined;
  /** A directory to take for `/`. */
  root?: string | undefined;
}

type Kind = keyof typeof ROOT_KINDS;

const FIELDS: Fields<HostOptions> = {
  pid: optional(integer(1)),
  namespace: optional(anyPath),
  root: optional(anyPath),
  ...callFields,
};

const NEEDED: Record<string, Capability[]> = {
  open: ['CAP_SYS_PTRACE'],
  // Docker's seccomp profile allows it only with the first.
  unshare: ['CAP_SYS_ADMIN', 'CAP_SYS_CHROOT'],
  setfsuid: ['CAP_SETUID'],
  setfsgid: ['CAP_SETGID', 'CAP_SETUID'],
  setns: ['CAP_SYS_ADMIN', 'CAP_SYS_CHROOT'],
  chroot: ['CAP_SYS_CHROOT'],
};

function explain(error: unknown, kind: Kind, path: string): unknown {
  if (!(error instanceof SystemError)) return error;
  const what = {
    pid: `process ${path.slice(6)}`,
    namespace: `namespace ${path}`,
    root: `root ${path}`,
  };
  const cannot = (cause: string): string => `can't open the ${what[kind]}: ${cause}`;
  if (['EACCES', 'EPERM'].includes(error.code)) {
    const needed = kind === 'root' && error.syscall === 'open' ? [] : NEEDED[error.syscall];
    const hint = 'run as root, and give a container that capability';
    const lacking = lackingCapabilities(needed ?? []);
    const missing =
      lacking.length > 0
        ? lacking.map((name): Missing => ({ kind: 'capability', name, hint }))
        : forbiddenSyscalls(error.syscall);
    const cause =
      lacking.length > 0
        ? `this process lacks ${lacking.join(' and ')}; ${hint}`
        : (missing[0]?.hint ??
          `${error.syscall} was refused. It may belong to another user namespace, or a seccomp filter or a security module may forbid it`);
    return error.explain(cannot(cause), { missing });
  }
  if (error.code === 'EINVAL' && error.syscall === 'setns')
    return error.explain(cannot('it is not a mount namespace'));
  if (kind === 'pid' && ['ENOENT', 'ESRCH'].includes(error.code))
    return error.explain(
      cannot("there is no such process; a container sees the node's only with hostPID"),
    );
  return error.explain(cannot(error.description));
}

// mountinfo has no line for a root that is no mount point, and a bind is traced by that line.
async function addRootLine(host: OtherHost, path: string, outside: CallOptions): Promise<void> {
  const mount = await mountsOf(outside).one(path);
  if (!mount || mount.target === path) return;
  const root = cleanPath(`${mount.root}/${path.slice(mount.target.length)}`);
  host.mounts.table.add({ ...mount, target: '/', root });
}

async function isDirectory(path: string, limits: CallOptions): Promise<boolean> {
  const args = (): { noFollow: boolean; askFilesystem: boolean } => ({
    noFollow: false,
    askFilesystem: false,
  });
  try {
    return (
      (await atPath(path, { call: native.inspect, doing: 'looking at', args }, limits)).value
        .mode >>
        12 ===
      4
    );
  } catch (error) {
    if (error instanceof HostStateError && !error.retryable) return false;
    throw error;
  }
}

/** The folder in a procfs of a process that stands for the host. */
async function processOf(kind: Kind, given: string, limits: Deadline): Promise<string | undefined> {
  if (kind === 'pid') return given;
  const folder = kind === 'root' ? `${given}/proc/1` : /^(.+)\/ns\/mnt$/.exec(given)?.[1];
  if (!folder || given === '/' || limits.host) return undefined;
  // Its links are read on this thread, which another filesystem could block.
  const table = await mountsOf(limits).all();
  return table.containing(cleanPath(folder))?.fstype === 'proc' ? folder : undefined;
}

function namespacesSharedWith(folder: string): OtherHost['shares'] {
  const shares: OtherHost['shares'] = {};
  for (const kind of UNENTERED_NAMESPACES) {
    try {
      shares[kind] = readlinkSync(`${folder}/ns/${kind}`) === readlinkSync(`/proc/self/ns/${kind}`);
    } catch {
      // The process has ended or is hidden, or the kernel has no such namespaces.
    }
  }
  return shares;
}

async function open(kind: Kind, given: string, limits: Deadline): Promise<OtherHost> {
  const request = { call: openRoot, doing: 'opening', args: () => ({ kind: ROOT_KINDS[kind] }) };
  let opened: { path: string; value: OpenedRoot };
  try {
    opened = await atPath(given, request, limits);
  } catch (error) {
    throw explain(error, kind, given);
  }
  const { path, value } = opened;
  const rootPath = pathFromBytes(readlinkSync(`/proc/self/fd/${value.fd}`, 'buffer'));
  const host = new OtherHost(value, rootPath, value.namespace === hostOf(undefined).namespace);
  try {
    if (kind === 'root') await addRootLine(host, path, limits);
    const folder = await processOf(kind, kind === 'namespace' ? given : path, limits);
    host.shares = folder
      ? namespacesSharedWith(folder)
      : { ...(limits.host as OtherHost | undefined)?.shares };
    host.hasSystemd = await isDirectory('/run/systemd/system', new Deadline(limits, { host }));
    return host;
  } catch (error) {
    await host.close();
    throw error;
  }
}

/**
 * Opens another mount namespace or root, to be given as `host` to any call. It stays that one, and
 * stays alive, until it is closed, whatever becomes of its processes.
 */
export async function openHost(options: HostOptions): Promise<Host> {
  const { pid, namespace, root, ...rest } = readFields(options, FIELDS);
  const limits = new Deadline(rest);
  if (pid !== undefined && namespace !== undefined)
    throw invalidField('namespace', "can't go with pid");
  if (pid === undefined && namespace === undefined) {
    if (root === undefined) throw invalidField('options', 'must have pid, namespace or root');
    return open('root', root, limits);
  }
  const outer = await (namespace
    ? open('namespace', namespace, limits)
    : open('pid', `/proc/${pid}`, limits));
  if (root === undefined) return outer;
  const inside = new Deadline(limits, { host: outer });
  return (async () => open('root', anyPath(options.root, 'root', inside), inside))().finally(() =>
    outer.close(),
  );
}
