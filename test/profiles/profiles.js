// The places where agents run. Each is a command that runs its arguments as that place would.
import { execFileSync } from 'node:child_process';
import { constants } from 'node:os';
import { compile } from '../interference/processes.js';

const { EACCES, ENOSYS, EPERM } = constants.errno;
const output = (program, ...args) =>
  execFileSync(program, args, { encoding: 'utf8', input: '', stdio: 'pipe' });

function syscallNumbers() {
  const macros = output('cc', '-E', '-dM', '-include', 'sys/syscall.h', '-');
  const known = [...macros.matchAll(/^#define __NR_(\w+) (\d+)$/gm)].map((match) => match.slice(1));
  return new Map([...known, ['statmount', 457], ['listmount', 458]]);
}

/** `names` may have numbers too. A name that this architecture lacks is left out. */
export function filter(action, names, others = 'allow') {
  const known = syscallNumbers();
  const numbers = names.flatMap((name) => known.get(name) ?? (Number.isInteger(name) ? name : []));
  const confine = compile(new URL('confine.c', import.meta.url));
  return [confine, `${others}`, `${action}`, numbers.join()];
}

export function standIns(...words) {
  const library = compile(new URL('stand-ins.c', import.meta.url), ['-shared', '-fPIC']);
  return ['env', `LD_PRELOAD=${library}`, `STAND_INS=${words}`];
}

/** A unit with `SystemCallFilter=` of these groups, as this host's systemd defines them. */
export function unit(...wanted) {
  const sections = output('systemd-analyze', 'syscall-filter').split('\n\n');
  const groups = new Map(
    sections.map((section) => {
      const [name, ...members] = section.trim().split(/\n\s*/);
      return [name, members.filter((member) => !member.startsWith('#'))];
    }),
  );
  const expand = (name) => groups.get(name)?.flatMap(expand) ?? name;
  // systemd 252 does not know these two, so every release is taken not to.
  const names = ['@default', ...wanted].flatMap(expand);
  return filter(
    'allow',
    [...new Set(names)].filter((name) => !/^(stat|list)mount$/.test(name)),
    'kill',
  );
}

/**
 * Code that defines `outwaitWriter()`. After that call, time is up once a writer has been found ten
 * times. A short `timeoutMs` could pass during a syscall instead, and give ERR_TIMEOUT.
 */
export const OUTWAIT_WRITER = `function outwaitWriter() {
  const { uptime } = process;
  let found = 0;
  process.getBuiltinModule('node:diagnostics_channel').subscribe('hoststate:syscall', ({ outcome }) => {
    if (outcome === 'EBUSY from fcntl' && ++found === 10) process.uptime = () => uptime() + 3600;
  });
}`;

const words = (text) => text.trim().split(/\s+/);
const MOUNT_API = words('open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr');
// Of what Docker's profile refuses without CAP_SYS_ADMIN, all that has to do with files and mounts.
const NOT_IN_DOCKER = [
  ...MOUNT_API,
  ...words(`mount umount2 unshare setns pivot_root swapon swapoff fanotify_init quotactl
    open_by_handle_at io_uring_setup statmount listmount`),
];
const DOCKER_CAPABILITIES = words(`chown dac_override fowner fsetid kill setgid setuid setpcap
  net_bind_service net_raw sys_chroot mknod audit_write setfcap`);
// Node itself needs statx and copy_file_range.
const OPTIONAL = [
  ...MOUNT_API,
  ...words(`openat2 renameat2 name_to_handle_at sendfile statmount listmount fanotify_init
    fanotify_mark pivot_root`),
];
// Linux 5.1 began at 424, on every architecture.
const AFTER_4_18 = Array.from({ length: 100 }, (_, index) => 424 + index);

/** `lacks` names what a mount, and `openHost`, must say is missing. */
export const PROFILES = {
  docker: {
    wrapper: () => [
      'setpriv',
      `--bounding-set=-all,${DOCKER_CAPABILITIES.map((name) => `+${name}`)}`,
      ...filter(ENOSYS, ['clone3']),
      ...filter(EPERM, NOT_IN_DOCKER),
    ],
    lacks: { mount: 'CAP_SYS_ADMIN', host: 'CAP_SYS_ADMIN' },
  },
  'system-service': {
    wrapper: () => unit('@system-service', '@pkey'),
    lacks: { mount: 'SystemCallFilter=@mount', host: 'SystemCallFilter=@mount' },
  },
  'system-service-mount': { wrapper: () => unit('@system-service', '@pkey', '@mount') },
  'no-optional-syscall': { wrapper: () => filter('kill', OPTIONAL) },
  lxc: { wrapper: () => [...filter(EACCES, ['move_mount']), ...standIns('no-move')] },
  'linux-4.18': { wrapper: () => [...filter(ENOSYS, AFTER_4_18), ...standIns('old-kernel')] },
  'no-libraries': { wrapper: () => standIns('no-libraries') },
};
