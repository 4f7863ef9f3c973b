// What works here, what takes a slower way and what is missing. No check changes anything.
import { readlinkSync, watch } from 'node:fs';
import { type Missing, messageOf } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { attemptCall } from '../../binding/call.js';
import { findLibrary, mountHostPart } from '../../binding/mount-host.js';
import { readPackageDatabase } from '../../fs/package-db.js';
import { hostOf, mountsOf } from '../../host/host.js';
import { exists, readKernelFile } from '../../host/kernel-file.js';
import { isLinuxBefore } from '../../host/kernel-version.js';
import {
  type Capability,
  filterWordFor,
  forbiddenSyscalls,
  inUserNamespace,
  lackingCapabilities,
} from '../../host/privilege.js';
import { canMount } from '../../mount/can-mount.js';
import { lacksDevice } from '../../mount/types/needs.js';
import { holdsDeviceNodes, SHARE_TYPES } from '../../mount/types/traits.js';
import { journal } from '../../systemd/journal.js';
import { connect } from '../../systemd/manager.js';

export interface Finding {
  status: 'ok' | 'slower' | 'missing';
  detail?: string;
  /** The capability, mount, package or setting that mends it, unless `detail` names that. */
  fix?: string;
}

/** One that throws is `missing`, for the reason that the error gives. */
type Check = (options: CallOptions) => Finding | Promise<Finding>;

const OK: Finding = { status: 'ok' };

function lacking(missing: readonly Missing[]): Finding {
  if (missing.length === 0) return OK;
  const detail = `needs ${missing.map(({ name }) => name).join(', ')}`;
  const hints = new Set(missing.map(({ hint }) => hint));
  return { status: 'missing', detail, fix: [...hints].join('. Also, ') };
}

function privilege(capabilities: Capability[], syscalls: string[]): Missing[] {
  const names = lackingCapabilities(capabilities);
  // Docker's filter allows those syscalls once the capability is there.
  if (names.length === 0) return forbiddenSyscalls(...syscalls);
  const hint = `run as root, with ${names.map((name) => `--cap-add ${name.slice(4)}`).join(' ')} in a container, or with ${names.join(' ')} in a unit's CapabilityBoundingSet=`;
  return names.map((name) => ({ kind: 'capability', name, hint }));
}

const toMount = (): Missing[] => privilege(['CAP_SYS_ADMIN'], ['mount', 'umount2']);

async function mounting(fstype: string, options: CallOptions): Promise<Missing[]> {
  const { missing } = await canMount(fstype, options);
  const unprivileged = toMount();
  return unprivileged.length === 0
    ? missing
    : [...missing.filter(({ kind }) => kind !== 'capability'), ...unprivileged];
}

/** Undefined if all of these syscalls can be made. */
function slowerWithout(syscalls: string[], since: string, detail: string): Finding | undefined {
  const part = mountHostPart();
  const absent = syscalls.filter((name) => part.availabilityOf(name) !== 'allowed');
  if (absent.length === 0) return undefined;
  const words = [...new Set(absent.map(filterWordFor))].join(' ');
  const allow = `allow ${absent.join(' and ')} in the seccomp filter or security module (SystemCallFilter=${words} in a unit)`;
  const isUnknown = absent.some((name) => part.availabilityOf(name) === 'missing');
  const isFiltered = part.hasSeccompFilter();
  const slower = (fix: string): Finding => ({ status: 'slower', detail, fix });
  if (isUnknown && isLinuxBefore(since))
    return slower(`use Linux ${since} or later${isFiltered ? `, and ${allow}` : ''}`);
  return slower(isUnknown && !isFiltered ? `use a kernel that has ${absent.join(' and ')}` : allow);
}

const fastPath =
  (...what: Parameters<typeof slowerWithout>): Check =>
  () =>
    slowerWithout(...what) ?? OK;

function initNamespace(): string | undefined {
  try {
    return readlinkSync('/proc/1/ns/mnt');
  } catch {
    return undefined;
  }
}

async function propagation(options: CallOptions): Promise<Finding> {
  if (options.host) return { status: 'ok', detail: 'mounts are made in the host that was named' };
  const isContainer =
    exists('/.dockerenv') || exists('/run/.containerenv') || !!process.env.KUBERNETES_SERVICE_HOST;
  const init = initNamespace();
  if (!isContainer && init === hostOf(options).namespace) return OK;
  if (!isContainer && !init) return { status: 'ok', detail: 'not checked: process 1 is hidden' };
  const shared = (await mountsOf(options).all())
    .all()
    .filter(({ peerGroup, master }) => peerGroup !== undefined && master === undefined)
    .map(({ target }) => target);
  if (shared.length > 0)
    return { status: 'ok', detail: `mounts can spread only from ${shared.join(', ')}` };
  return {
    status: 'missing',
    detail: 'this process has a mount namespace of its own, so nobody outside it sees its mounts',
    fix: 'in a container, give it a volume with rshared propagation, or use --host-pid; in a unit, remove PrivateTmp=, ProtectSystem= and their like',
  };
}

async function images(options: CallOptions): Promise<Finding> {
  const missing = [
    ...(await mounting('auto', options)),
    ...(await lacksDevice('/dev/loop-control', 'loop', options)),
  ];
  if (inUserNamespace()) {
    const hint = 'mount it on the host and bind it in';
    missing.push({ kind: 'capability', name: 'root outside any user namespace', hint });
  }
  if (!holdsDeviceNodes((await mountsOf(options).one('/dev'))?.fstype)) {
    const hint = "new devices don't appear in a copy of /dev; give a container `-v /dev:/dev`";
    missing.push({ kind: 'filesystem', name: "the host's /dev", hint });
  }
  return lacking(missing);
}

async function diskTypes(options: CallOptions): Promise<Finding> {
  const placement = { what: 'loading libblkid' };
  const { failure } = await attemptCall(findLibrary, { name: 'libblkid.so.1' }, placement, options);
  const hint = 'install the package libblkid (libblkid1 on Debian)';
  return lacking(failure ? [{ kind: 'capability', name: 'libblkid', hint }] : []);
}

async function mountTable(options: CallOptions): Promise<Finding> {
  const mounts = mountsOf(options);
  await mounts.all();
  // Its flags are those of the last question, and the first came before the table was opened.
  await mounts.all();
  if (mounts.hasStatmount) return OK;
  const detail = 'all of mountinfo is read for each question';
  const refused = slowerWithout(['listmount', 'statmount'], '6.13', detail);
  if (refused) return refused;
  if (process.env.HOSTSTATE_MOUNT_TABLE === 'mountinfo')
    return { status: 'slower', detail, fix: 'unset HOSTSTATE_MOUNT_TABLE' };
  if (isLinuxBefore('6.13')) return { status: 'slower', detail, fix: 'use Linux 6.13 or later' };
  return { status: 'slower', detail: `${detail}: statmount shows no mount below this root` };
}

function watching(): Finding {
  const forbidden = forbiddenSyscalls('inotify_init1');
  if (forbidden.length > 0) return lacking(forbidden);
  try {
    watch('/').close();
    return OK;
  } catch (error) {
    const fix =
      'raise fs.inotify.max_user_instances and max_user_watches, and allow inotify in the seccomp filter';
    return { status: 'missing', detail: `needs inotify (${messageOf(error)})`, fix };
  }
}

function largeTrees(): Finding {
  const watches = readKernelFile('/proc/sys/fs/inotify/max_user_watches')?.trim();
  const detail = `without fanotify, directories past the limit of ${watches ?? 'inotify'} watches are polled`;
  const [unprivileged] = privilege(['CAP_SYS_ADMIN'], []);
  if (unprivileged) return { status: 'slower', detail, fix: unprivileged.hint };
  if (inUserNamespace())
    return { status: 'slower', detail, fix: 'run as root outside any user namespace' };
  if (isLinuxBefore('5.9')) return { status: 'slower', detail, fix: 'use Linux 5.9 or later' };
  const syscalls = ['fanotify_init', 'fanotify_mark', 'name_to_handle_at'];
  return slowerWithout(syscalls, '5.9', detail) ?? OK;
}

export const CHECKS: Record<string, Check> = {
  proc: () =>
    lacking(
      exists('/proc/self/mountinfo')
        ? []
        : [{ kind: 'filesystem', name: '/proc', hint: 'mount proc on /proc' }],
    ),
  owners: () => lacking(privilege(['CAP_CHOWN', 'CAP_DAC_OVERRIDE', 'CAP_FOWNER'], ['fchownat'])),
  watching,
  mounts: async (options) => lacking(await mounting('auto', options)),
  propagation,
  images,
  'disk-types': diskTypes,
  nfs: async (options) => lacking(await mounting(SHARE_TYPES.nfs, options)),
  cifs: async (options) => lacking(await mounting(SHARE_TYPES.cifs, options)),
  swap: () =>
    inUserNamespace()
      ? { status: 'missing', detail: 'needs root outside any user namespace' }
      : lacking(privilege(['CAP_SYS_ADMIN'], ['swapon', 'swapoff'])),
  'other-hosts': () =>
    lacking(
      privilege(
        ['CAP_SYS_ADMIN', 'CAP_SYS_CHROOT', 'CAP_SYS_PTRACE'],
        ['unshare', 'setns', 'chroot'],
      ),
    ),
  'id-maps': () => lacking(privilege(['CAP_SETGID', 'CAP_SETUID'], ['setfsgid', 'setfsuid'])),
  async services(options) {
    await (await connect(options)).close();
    return OK;
  },
  async journal(options) {
    for await (const _ of journal({ ...options, lines: 1 })) return OK;
    const fix =
      'run as root; give a container /var/log/journal, /run/log/journal and /etc/machine-id';
    return { status: 'missing', detail: 'no entry can be read', fix };
  },
  async packages(options) {
    const found = await readPackageDatabase('/', options);
    return found
      ? { status: 'ok', detail: found.manager }
      : {
          status: 'missing',
          detail: 'no database of packages was found',
          fix: 'in a container, use --host-root',
        };
  },
  'mount-table': mountTable,
  'large-trees': largeTrees,
  paths: fastPath(
    ['openat2', 'statx'],
    '5.6',
    'paths are opened one name at a time, or looked at twice',
  ),
  replacing: fastPath(
    ['renameat2', 'name_to_handle_at'],
    '3.15',
    "another program's change at the last moment is harder to notice",
  ),
  copies: fastPath(['copy_file_range'], '4.5', 'copies share no blocks, and go through this host'),
  binds: fastPath(
    ['open_tree', 'mount_setattr', 'move_mount'],
    '5.12',
    'a bind gets flags such as ro a moment after it appears',
  ),
};
