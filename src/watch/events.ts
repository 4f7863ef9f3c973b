/** The name of each inotify(7) event, at the number of its bit. */
export const TYPES_BY_BIT = [
  'access',
  'modify',
  'attrib',
  'close_write',
  'close_nowrite',
  'open',
  'moved_from',
  'moved_to',
  'create',
  'delete',
  'delete_self',
  'move_self',
  // Ours, and never delivered: a path that a renamed directory took along.
  'carried',
  'unmount',
  'overflow',
  'ignored',
] as const;

export type RawEventType = (typeof TYPES_BY_BIT)[number];

/** An inotify(7) event name in lower case, or `overflow`. */
export type WatchEventType = Exclude<RawEventType, 'carried'>;

/** One change below a watched root. */
export interface WatchEvent {
  type: WatchEventType;
  /** Absolute, and starting with the root as you gave it. See `pathToBytes` for odd names. */
  path: string;
  isDirectory: boolean;
  /** Of a `moved_to`: the old path, if that is watched too. */
  from?: string;
  /** Of a `moved_from`: the new path, if that is watched too. */
  to?: string;
  /** Found by looking at the disk, not reported by the kernel. */
  synthetic?: true;
}

/** An event before `ignore` is applied. */
export interface RawEvent extends Omit<WatchEvent, 'type'> {
  type: RawEventType;
  /** Known to be neither a directory nor a regular file. Set only where `ignore` needs it. */
  special?: true;
}

export const EVENT_TYPES: WatchEventType[] = TYPES_BY_BIT.filter((type) => type !== 'carried');

export const DEFAULT_EVENTS: WatchEventType[] = [
  'create',
  'delete',
  'modify',
  'close_write',
  'attrib',
  'moved_from',
  'moved_to',
];

export function maskOf(types: Iterable<WatchEventType>): number {
  let mask = 0;
  for (const type of types) mask |= 1 << TYPES_BY_BIT.indexOf(type);
  return mask;
}
