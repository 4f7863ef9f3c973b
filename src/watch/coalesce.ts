import type { WatchEvent, WatchEventType } from './events.js';

/**
 * Keeps of each type and path only the last event. The result replays to the same tree, because
 * nothing is merged across a move of its path, and a directory's own coming and going is kept.
 */
export function coalesce(events: WatchEvent[]): WatchEvent[] {
  const kept: WatchEvent[] = [];
  const later = new Map<string, WatchEventType[]>();
  for (let index = events.length - 1; index >= 0; index--) {
    const event = events[index] as WatchEvent;
    const { type, path, isDirectory } = event;
    if (type === 'moved_from' || type === 'moved_to') {
      if (isDirectory) later.clear();
      for (const moved of [path, event.from ?? path, event.to ?? path]) later.delete(moved);
    } else if (isDirectory && (type === 'create' || type === 'delete')) {
      later.delete(path);
    } else if (type !== 'overflow') {
      const types = later.get(path);
      if (types?.includes(type)) continue;
      if (types) types.push(type);
      else later.set(path, [type]);
    }
    kept.push(event);
  }
  return kept.reverse();
}
