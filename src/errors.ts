/** Something that keeps a mount busy. */
export interface Holder {
  kind: 'fd' | 'cwd' | 'root' | 'exe' | 'mmap' | 'socket' | 'submount' | 'loop' | 'swap';
  path: string;
  pid?: number;
  command?: string;
  /** The loop device, for the kind `loop`. */
  device?: string;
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
}

/** The base of every error that hoststate raises. */
export class HostStateError extends Error {
  /** Stable: an errno name such as `EBUSY`, or one of ours, which start with `ERR_`. */
  readonly code: string;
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
    const { code, description, syscall, path, detail } = failure;
    const plain = `${syscall}${path && ` ${path}`} failed: ${description}${detail && ` (${detail})`}`;
    super(code, message ?? plain, {
      retryable: RETRYABLE.test(code),
      ...(path && { path }),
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
  explain(message: string, details?: ErrorDetails): SystemError {
    const { errno, code, description, syscall, path = '', detail } = this;
    return new SystemError({ errno, code, description, syscall, path, detail }, message, details);
  }
}

const FORESEEABLE = {
  ENOENT: [2, 'No such file or directory'],
  ENOTBLK: [15, 'Block device required'],
  EBUSY: [16, 'Device or resource busy'],
  ENOTDIR: [20, 'Not a directory'],
  EISDIR: [21, 'Is a directory'],
  EINVAL: [22, 'Invalid argument'],
} as const;

/** The error of a syscall that is not made, because a look has shown how it would end. */
export function foreseen(
  code: keyof typeof FORESEEABLE,
  syscall: string,
  path: string,
  message: string,
  details?: ErrorDetails,
): SystemError {
  const [errno, description] = FORESEEABLE[code];
  return new SystemError({ errno, code, description, syscall, path, detail: '' }, message, details);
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
