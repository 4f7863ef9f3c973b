import {
  anyPath,
  callFields,
  type Fields,
  integer,
  oneOf,
  optional,
  readFields,
  text,
  withDefault,
} from '../../base/fields.js';
import type { CallOptions } from '../../base/limits.js';
import { POLL_FIELDS } from '../options.js';
import type { TailOptions } from './types.js';

export interface TailSettings extends CallOptions {
  checkpoint: string | undefined;
  from: 'start' | 'end';
  maxLineBytes: number;
  olddir: string | undefined;
  pollMs: number;
}

export function readTailSettings(options: TailOptions): TailSettings {
  const fields: Fields<TailSettings> = {
    checkpoint: optional((value, name) => anyPath(value, name, options)),
    from: withDefault(oneOf('start', 'end'), 'end'),
    // The least is the longest character.
    maxLineBytes: withDefault(integer(4, 2 ** 28), 2 ** 20),
    olddir: optional(text),
    pollMs: POLL_FIELDS.pollMs,
    ...callFields,
  };
  return readFields(options, fields);
}
