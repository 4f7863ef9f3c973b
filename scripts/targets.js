// The platforms that get a prebuilt binary.

export const GLIBC_FLOOR = '2.28';
export const ZIG_SERIES = '0.15';

const MACHINES = { x64: 'x86_64', arm64: 'aarch64', arm: 'arm' };

function target(arch, libc, glibc) {
  const abi = `${glibc ? 'gnu' : 'musl'}${arch === 'arm' ? 'eabihf' : ''}`;
  return {
    name: `${arch}-${libc}`,
    arch,
    libc,
    glibc,
    machine: MACHINES[arch],
    triple: `${MACHINES[arch]}-linux-${abi}${glibc ? `.${glibc}` : ''}`,
    file: `prebuilds/linux-${arch}/hoststate.${libc}.node`,
  };
}

export const targets = [
  target('x64', 'glibc', GLIBC_FLOOR),
  target('x64', 'musl'),
  target('arm64', 'glibc', GLIBC_FLOOR),
  target('arm64', 'musl'),
  // The first glibc that has times past 2038 on 32 bits.
  target('arm', 'glibc', '2.34'),
];
