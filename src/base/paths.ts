// Absolute paths as text. Nothing here looks at a disk.

/** The first component of a path that is a symlink, with its `target`, or that is missing. */
export interface WalkEnd {
  path: string;
  target?: string | undefined;
  /** Whether the symlink rule lets a state follow it. Only a link on the disk has this. */
  isTrusted?: boolean;
}

/** Drops empty and `.` components. `..` stays: past a symlink, only the disk knows what it means. */
export function cleanPath(path: string): string {
  if (!/\/\/|\/\.(\/|$)|.\/$/s.test(path)) return path;
  return `/${path
    .split('/')
    .filter((name) => name !== '' && name !== '.')
    .join('/')}`;
}

export function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf('/')) || '/';
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

export function childOf(directory: string, name: string): string {
  return directory === '/' ? `/${name}` : `${directory}/${name}`;
}

/** Whether `path` is `directory` or lies below it. */
export function isWithin(path: string, directory: string): boolean {
  if (!path.startsWith(directory)) return false;
  return path.length === directory.length || directory === '/' || path[directory.length] === '/';
}

/** What `look` gives for `path`, or else for the nearest directory above it that gives anything. */
export function nearest<T>(path: string, look: (path: string) => T | undefined): T | undefined {
  for (let current = path; ; current = parentOf(current)) {
    const found = look(current);
    if (found !== undefined || current === '/') return found;
  }
}
