// What Salt's core grains say of a Linux host, from files and uname alone.

import os from 'node:os';
import type { CallOptions } from '../../base/limits.js';
import { checkFreeFds } from '../../base/require.js';
import { readTextFile } from '../../fs/text-files.js';
import { readKernelFile } from '../../host/kernel-file.js';
import { isBootedWithSystemd } from '../../states/shutdown.js';
import { LackingGrain } from '../values.js';
import { lacking, machineGrains } from './machine-grains.js';

/** By the ID in os-release: Salt's `os` and `os_family`. */
const DISTRIBUTIONS: Record<string, [os: string, family: string]> = {
  debian: ['Debian', 'Debian'],
  ubuntu: ['Ubuntu', 'Debian'],
  raspbian: ['Raspbian', 'Debian'],
  linuxmint: ['Mint', 'Debian'],
  rhel: ['RedHat', 'RedHat'],
  centos: ['CentOS', 'RedHat'],
  fedora: ['Fedora', 'RedHat'],
  rocky: ['Rocky', 'RedHat'],
  almalinux: ['AlmaLinux', 'RedHat'],
  amzn: ['Amazon', 'RedHat'],
  ol: ['OEL', 'RedHat'],
  suse: ['SUSE', 'Suse'],
  sles: ['SUSE', 'Suse'],
  'opensuse-leap': ['SUSE', 'Suse'],
  'opensuse-tumbleweed': ['SUSE', 'Suse'],
  arch: ['Arch', 'Arch'],
  manjaro: ['Manjaro', 'Arch'],
  gentoo: ['Gentoo', 'Gentoo'],
  alpine: ['Alpine', 'Alpine'],
};

const DEBIAN_ARCHITECTURES: Record<string, string> = {
  x86_64: 'amd64',
  aarch64: 'arm64',
  armv7l: 'armhf',
  i686: 'i386',
  ppc64le: 'ppc64el',
};

/** The grains that follow from the text of os-release(5) and the machine's name in uname. */
export function osGrains(osRelease: string, machine: string): Record<string, unknown> {
  const fields = new Map(
    Array.from(osRelease.matchAll(/^(\w+)=(["']?)(.*?)\2\s*$/gm), ([, key, , value]) => [
      key,
      value,
    ]),
  );
  const field = (key: string): string => fields.get(key) ?? '';
  const osfullname = field('NAME') || 'Linux';
  const shortName = osfullname.replace(/ GNU\/Linux$/, '');
  const os =
    (osfullname === 'CentOS Stream' ? osfullname : DISTRIBUTIONS[field('ID')]?.[0]) ?? shortName;
  const relatives = [field('ID'), ...field('ID_LIKE').split(' ')];
  const family = relatives.map((id) => DISTRIBUTIONS[id]?.[1]).find(Boolean) ?? os;
  const osrelease = field('VERSION_ID');
  const parts = osrelease.split('.').map((part) => (/^\d+$/.test(part) ? Number(part) : part));
  return {
    os,
    os_family: family,
    osfullname,
    osrelease,
    osrelease_info: parts,
    ...(typeof parts[0] === 'number' && { osmajorrelease: parts[0] }),
    oscodename: field('VERSION_CODENAME') || field('PRETTY_NAME'),
    osfinger: `${shortName}-${os === 'Ubuntu' ? osrelease : parts[0]}`,
    osarch: (family === 'Debian' && DEBIAN_ARCHITECTURES[machine]) || machine,
    cpuarch: machine,
  };
}

const hostLines = (hosts: string): string[][] =>
  hosts.split('\n').map((line) => line.replace(/#.*/, '').trim().split(/\s+/));

// From the hosts file and not from DNS, which may be slow or away.
function fullName(nodename: string, hosts: string): string {
  for (const [, ...names] of hostLines(hosts)) {
    const full = names.includes(nodename) && names.find((name) => name.startsWith(`${nodename}.`));
    if (full) return full;
  }
  return nodename;
}

function networkGrains(): Record<string, unknown> {
  let interfaces: ReturnType<typeof os.networkInterfaces>;
  try {
    interfaces = os.networkInterfaces();
  } catch {
    checkFreeFds(1);
    // A sandbox may forbid netlink.
    return lacking('ip_interfaces ip4_interfaces ip6_interfaces ipv4 ipv6');
  }
  const byInterface = (family?: string): Record<string, string[]> =>
    Object.fromEntries(
      Object.entries(interfaces).map(([name, all = []]) => [
        name,
        all.filter((one) => one.family === (family ?? one.family)).map(({ address }) => address),
      ]),
    );
  return {
    ip_interfaces: byInterface(),
    ip4_interfaces: byInterface('IPv4'),
    ip6_interfaces: byInterface('IPv6'),
    ipv4: Object.values(byInterface('IPv4')).flat().sort(),
    ipv6: Object.values(byInterface('IPv6')).flat().sort(),
  };
}

function nameGrains(nodename: string, hosts: string | undefined): Record<string, unknown> {
  const fqdn = fullName(nodename, hosts ?? '');
  const [host, ...domain] = fqdn.split('.');
  const addresses = hostLines(hosts ?? '').flatMap(([address = '', ...names]) =>
    names.includes(fqdn) ? address : [],
  );
  // Where the file does not have the name, only DNS could tell.
  const ofFamily = (name: string, isV6: boolean): object => ({
    [name]:
      addresses.length > 0
        ? [...new Set(addresses.filter((one) => one.includes(':') === isV6))]
        : new LackingGrain(name),
  });
  return {
    id: fqdn,
    fqdn,
    host,
    domain: domain.join('.'),
    nodename,
    localhost: nodename,
    ...ofFamily('fqdn_ip4', false),
    ...ofFamily('fqdn_ip6', true),
  };
}

const initOf = (limits: CallOptions): string =>
  isBootedWithSystemd(limits) ? 'systemd' : 'unknown';

/** Those of another host that its files tell. The kernel is ours too, and the network is only ours. */
export async function grainsOfOther(limits: CallOptions): Promise<Record<string, unknown>> {
  const read = (path: string): Promise<string | undefined> => readTextFile(path, limits);
  const osRelease = (await read('/etc/os-release')) ?? (await read('/usr/lib/os-release')) ?? '';
  const nodename = /^[ \t]*([^#\s]+)/m.exec((await read('/etc/hostname')) ?? '')?.[1];
  return {
    osmajorrelease: null,
    ...osGrains(osRelease, os.machine()),
    ...(nodename && nameGrains(nodename, await read('/etc/hosts'))),
    init: initOf(limits),
    machine_id: (await read('/etc/machine-id'))?.trim() ?? new LackingGrain('machine_id'),
    ...lacking('systemd'),
  };
}

export function hostGrains(): Record<string, unknown> {
  const osRelease =
    readKernelFile('/etc/os-release') ?? readKernelFile('/usr/lib/os-release') ?? '';
  return {
    ...machineGrains(),
    ...osGrains(osRelease, os.machine()),
    ...nameGrains(os.hostname(), readKernelFile('/etc/hosts')),
    kernel: os.type(),
    kernelrelease: os.release(),
    init: initOf({}),
    num_cpus: os.availableParallelism(),
    mem_total: Math.floor(os.totalmem() / 2 ** 20),
    // The release whose behaviour is followed, for formulas that choose their syntax by it.
    saltversion: '3007.0',
    saltversioninfo: [3007, 0],
    ...networkGrains(),
  };
}
