// What is wrong with a state file, and where.
import { HostStateError } from '../base/errors.js';

/** A line of a file as its author wrote it, before any template ran. */
export interface Origin {
  file: string;
  line: number;
  /** A template printed something from the pillar there. */
  secret?: boolean;
  /** The text there depends on a function that hoststate lacks. */
  unknown?: Unsupported;
}

/** A state, argument or function that Salt has and hoststate lacks. */
export interface Unsupported {
  file: string;
  line: number;
  /** As the file spells it: `cmd.run`, `onlyif`. */
  name: string;
  kind: 'state' | 'argument' | 'function' | 'renderer';
  /** The ID of the state that it belongs to. */
  id?: string;
  message: string;
}

const MAX_LISTED = 50;

export function formatOrigin({ file, line }: Origin): string {
  return `${file}:${line}`;
}

/** How every message cites a user's value, so that `located` can take it out again. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}…` : text);
}

/** Takes the values that a message cites out of it, if they may be the pillar's. */
export function withoutSecretValues(origin: Origin, message: string): string {
  if (!origin.secret) return message;
  return message.replace(/"(?:[^"\\]|\\.)*"|(?<=but is )-?\d\S*/g, '(a value from the pillar)');
}

/** `origin`, for something that also contains the text at `other`. */
export function mergeOrigins(origin: Origin, other: Origin | undefined): Origin {
  if (!other?.secret && !other?.unknown) return origin;
  return {
    ...origin,
    secret: origin.secret || other.secret,
    unknown: origin.unknown ?? other.unknown,
  };
}

/** For a message that cites only IDs, keys and paths. Those are names, which reports show anyway. */
export function publicOrigin({ file, line }: Origin): Origin {
  return { file, line };
}

/** The name of an argument. One that does not look like a name may be part of a value. */
export function quoteName(name: string): string {
  return /^\w{1,40}$/.test(name) ? name : quote(name);
}

export function located(origin: Origin, message: string): string {
  return `${formatOrigin(origin)}: ${withoutSecretValues(origin, message)}`;
}

export function invalid(origin: Origin, message: string): HostStateError {
  return new HostStateError('ERR_INVALID_STATE', located(origin, message));
}

/** One error for all the faults that were found. */
export function invalidAll(messages: Iterable<string>): HostStateError {
  const distinct = [...new Set(messages)];
  const lines = distinct.slice(0, MAX_LISTED);
  if (distinct.length > MAX_LISTED) lines.push(`and ${distinct.length - MAX_LISTED} more`);
  return new HostStateError('ERR_INVALID_STATE', lines.join('\n'));
}

export function formatUnsupported(item: Unsupported): string {
  return `${formatOrigin(item)}: ${item.message}`;
}

/** `ERR_UNSUPPORTED_STATE`: the files need something that hoststate does not have. */
export class UnsupportedError extends HostStateError {
  /** All of it, with file and line. */
  readonly unsupported: Unsupported[];
  /** What the message says after that list. */
  readonly advice: string | undefined;

  constructor(unsupported: Unsupported[], advice?: string) {
    const lines = new Set(unsupported.map(formatUnsupported));
    super('ERR_UNSUPPORTED_STATE', [...lines, ...(advice ? [advice] : [])].join('\n'));
    this.unsupported = unsupported;
    this.advice = advice;
  }
}
