// Unpacks what native/watch/batch.h describes.
import { pathFromBytes } from '../base/bytes.js';
import { HostStateError } from '../base/errors.js';
import { type RawEvent, TYPES_BY_BIT } from './events.js';

const DIRECTORY = 1;
const SYNTHETIC = 2;
const SPECIAL = 4;
const SAME_PATH = 8;
const HAS_OTHER = 16;
const NOT_ASCII = 32;

function malformed(offset: number): HostStateError {
  const message = `the addon sent events that can't be read (at byte ${offset}). Run \`npx hoststate build\``;
  return new HostStateError('ERR_ADDON_LOAD', message);
}

function textEnd(batch: Buffer, offset: number): number {
  const end = offset + 4 > batch.length ? Infinity : offset + 4 + batch.readUInt32LE(offset);
  if (end > batch.length) throw malformed(offset);
  return end;
}

function readText(batch: Buffer, start: number, end: number, flags: number): string {
  if (flags & NOT_ASCII) return pathFromBytes(batch.subarray(start, end));
  return batch.toString('latin1', start, end);
}

export function decodeBatch(batch: Buffer, markSpecial: boolean): RawEvent[] {
  const events: RawEvent[] = [];
  let path = '';
  for (let offset = 0; offset < batch.length; ) {
    const type = TYPES_BY_BIT[batch[offset] as number];
    const flags = batch[offset + 1];
    if (type === undefined || flags === undefined) throw malformed(offset);
    offset += 2;
    if (!(flags & SAME_PATH)) {
      const start = offset + 4;
      offset = textEnd(batch, offset);
      path = readText(batch, start, offset, flags);
    }
    if (path === '') throw malformed(offset);

    const event: RawEvent = { type, path, isDirectory: (flags & DIRECTORY) !== 0 };
    if (flags & HAS_OTHER) {
      const start = offset + 4;
      offset = textEnd(batch, offset);
      event[type === 'moved_from' ? 'to' : 'from'] = readText(batch, start, offset, flags);
    }
    if (flags & SYNTHETIC) event.synthetic = true;
    if (markSpecial && flags & SPECIAL) event.special = true;
    events.push(event);
  }
  return events;
}
