import type { ErrorCode } from './error-code.js';

/** Something that keeps a mount or a device busy. */
export interface Holder {
  kind: 'fd' | 'cwd' | 'root' | 'exe' | 'mmap' | 'socket' | 'submount' | 'loop' | 'swap';
  path: string;
  pid?: number;
  command?: string;
  /** For the kind `loop`: the loop, device-mapper or RAID device that is built on it. */
  device?: string;
  /** The process's mount namespace, if that is another. `path` is then the path there. */
  namespace?: string;
  /** The ids of its container and its Kubernetes pod, where its cgroup gives them. */
  container?: string;
  pod?: string;
}

/** Something a host lacks to mount a filesystem. */
export interface Missing {
  kind: 'filesystem' | 'helper' | 'capability' | 'service';
  name: string;
  hint: string;
}

/** What an error may carry beside its code and message. */
export interface ErrorDetails {
  retryable?: boolean;
  cause?: unknown;
  path?: string;
  field?: string;
  mount?: string;
  holders?: Holder[];
  holdersComplete?: boolean;
  missing?: Missing[];
  raced?: boolean;
}

/** The base of every error that hoststate raises. */
export class HostStateError extends Error {
  /** Stable: an errno name such as `EBUSY`, or one of ours, which start with `ERR_`. */
  readonly code: ErrorCode;
  /** Whether trying the same again can help. */
  readonly retryable: boolean;
  declare readonly path?: string;
  /** The argument at fault, for invalid input. */
  declare readonly field?: string;
  /** The mount point at fault, for a stale or unresponsive path. */
  declare readonly mount?: string;
  /** Who keeps the mount busy, for `EBUSY`. */
  declare readonly holders?: Holder[];
  /** False when some processes could not be looked at, so `holders` may lack some. */
  declare readonly holdersComplete?: boolean;
  /** What the host lacks, for `ERR_CANNOT_MOUNT`. */
  declare readonly missing?: Missing[];
  /** The host changed between the check and the act, which did nothing. The state then checks again. */
  declare readonly raced?: boolean;

  constructor(code: string, message: string, details: ErrorDetails = {}) {
    const { cause, retryable = false, ...fields } = details;
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.retryable = retryable;
    Object.assign(this, fields);
  }

  override get name(): string {
    return 'HostStateError';
  }

  /** The same error, with every field it has, and a message that knows more of what was tried. */
  explain(message: string, details?: ErrorDetails): HostStateError {
    return new HostStateError(this.code, message, { ...detailsOf(this), ...details });
  }
}

function detailsOf(error: HostStateError): ErrorDetails {
  return { ...error, cause: error.cause };
}

/** A failed syscall, as the addon reports it. */
export interface SyscallFailure {
  /** Positive, as in C. */
  errno: number;
  code: string;
  /** The C library's text for the errno. */
  description: string;
  syscall: string;
  path: string;
  /** What else the kernel or a library said, or empty. */
  detail: string;
  raced?: boolean;
}

const RETRYABLE =
  /^E(AGAIN|BUSY|INTR|NOMEM|[MN]FILE|NOBUFS|TIMEDOUT|CONN(REFUSED|RESET|ABORTED)|(HOST|NET)(UNREACH|DOWN))$/;

/** A failed syscall, with the fields of Node's own system errors. */
export class SystemError extends HostStateError {
  /** Negative, as in Node. */
  readonly errno: number;
  readonly syscall: string;
  /** The C library's text for the errno, such as "Stale file handle". */
  readonly description: string;
  /** What else the kernel or a library said, or empty. */
  readonly detail: string;

  constructor(failure: SyscallFailure, message?: string, details: ErrorDetails = {}) {
    const { code, description, syscall, path, detail, raced } = failure;
    const plain = `${syscall}${path && ` ${path}`} failed: ${description}${detail && ` (${detail})`}`;
    super(code, message ?? plain, {
      retryable: RETRYABLE.test(code),
      ...(path && { path }),
      ...(raced && { raced }),
      ...details,
    });
    this.errno = -Math.abs(failure.errno);
    this.syscall = syscall;
    this.description = description;
    this.detail = detail;
  }

  override get name(): string {
    return 'SystemError';
  }

  /** The same failure with a message that knows more of what was tried. */
  override explain(message: string, details?: ErrorDetails): SystemError {
    const { errno, code, description, syscall, path = '', detail } = this;
    const failure = { errno, code, description, syscall, path, detail };
    return new SystemError(failure, message, { ...detailsOf(this), ...details });
  }
}

const PREDICTABLE = {
  ENOENT: [2, 'No such file or directory'],
  ENOTBLK: [15, 'Block device required'],
  EBUSY: [16, 'Device or resource busy'],
  EEXIST: [17, 'File exists'],
  ENOTDIR: [20, 'Not a directory'],
  EISDIR: [21, 'Is a directory'],
  EINVAL: [22, 'Invalid argument'],
  ENOTEMPTY: [39, 'Directory not empty'],
  ESTALE: [116, 'Stale file handle'],
} as const;

/** The error of a syscall that is not made, because a check has shown that it would fail. */
export function predictedError(
  code: keyof typeof PREDICTABLE,
  syscall: string,
  path: string,
  message: string,
  details?: ErrorDetails,
): SystemError {
  const [errno, description] = PREDICTABLE[code];
  return new SystemError({ errno, code, description, syscall, path, detail: '' }, message, details);
}

const SHORTAGES: Record<string, string> = {
  EMFILE: 'Too many open files',
  ENFILE: 'Too many open files in system',
  ENOMEM: 'Cannot allocate memory',
};

/** A shortage passes, and says nothing of the file. Taken for absence, it could be remembered. */
export function throwIfShortage(error: unknown): void {
  const { errno = 0, code = '', syscall = '', path = '' } = error as NodeJS.ErrnoException;
  const description = SHORTAGES[code];
  if (description) throw new SystemError({ errno, code, description, syscall, path, detail: '' });
}

const NODE_GRANTS: Record<string, string> = {
  FileSystemRead: '--allow-fs-read',
  FileSystemWrite: '--allow-fs-write',
  ChildProcess: '--allow-child-process',
  WorkerThreads: '--allow-worker',
  Net: '--allow-net',
};

/** A refusal by Node's or Deno's permissions, as an error that names the grant; else undefined. */
export function accessDenied(cause: unknown): HostStateError | undefined {
  const { name, code, permission = '', resource } = Object(cause) as Record<string, string>;
  if (cause instanceof HostStateError) return code === 'ERR_ACCESS_DENIED' ? cause : undefined;
  // Deno's own words name one grant after another, and end at this.
  if (name === 'NotCapable')
    return new HostStateError(
      'ERR_ACCESS_DENIED',
      `${messageOf(cause)}; hoststate needs --allow-all`,
      { cause },
    );
  if (code !== 'ERR_ACCESS_DENIED') return undefined;
  const grant = NODE_GRANTS[permission];
  const message = `Node's permission model refuses access${resource ? ` to ${resource}` : ''}${grant ? `; grant it with ${grant}` : ''}`;
  return new HostStateError(code, message, { cause, ...(resource && { path: resource }) });
}

/** For a failed read that is about to be taken for absence, which these two say nothing of. */
export function throwIfUnknown(error: unknown): void {
  throwIfShortage(error);
  const denied = accessDenied(error);
  if (denied) throw denied;
}

/** For an act whose assumption no longer holds, and which has therefore done nothing. */
export function racedError(message: string, details?: ErrorDetails): HostStateError {
  return new HostStateError('EAGAIN', message, { retryable: true, raced: true, ...details });
}

export function isRaced(error: unknown): error is HostStateError {
  return (error as HostStateError | undefined)?.raced === true;
}

/** `error.explain` for whatever was thrown. What is not one of our errors stays as it is. */
export function explained(
  error: unknown,
  reword: (message: string) => string,
  details?: ErrorDetails,
): unknown {
  return error instanceof HostStateError ? error.explain(reword(error.message), details) : error;
}

/** Whether `error` is one of ours with one of these codes. */
export function hasCode(error: unknown, ...codes: string[]): error is HostStateError {
  return error instanceof HostStateError && codes.includes(error.code);
}

/** For `.catch()`: turns errors with these codes into undefined, and rethrows all others. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

/** The message of anything that was thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
