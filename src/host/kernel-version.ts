// For what differs between kernels and can't be asked of them.

export function isLinuxBefore(version: string): boolean {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  const release = process.getBuiltinModule('node:os').release();
  const [ours = 0, oursMinor = 0] = release.split('.').map((part) => Number.parseInt(part, 10));
  return ours < major || (ours === major && oursMinor < minor);
}
