// One mount namespace and root, with all that is remembered of it.
import { readlinkSync } from 'node:fs';
import { HostStateError, ignoring } from '../base/errors.js';
import { IS_HOST } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { isWithin } from '../base/paths.js';
import { type CallTarget, call, createHost, type NativeHost } from '../binding/call.js';
import { closeHost, type OpenedRoot } from '../binding/host.js';
import { IdMaps } from './ids.js';
import { MountTracker } from './tracker.js';

// A call that is stuck on a dead mount keeps its host's root busy, and must not hold up `close`.
const STUCK_CALL_WAIT_MS = 2000;

export const UNENTERED_NAMESPACES = ['net', 'ipc', 'uts'] as const;
export type UnenteredNamespace = (typeof UNENTERED_NAMESPACES)[number];

export class HostView {
  readonly mounts: MountTracker;
  /** Its root, as the kernel spells that to this process in /proc and /sys. */
  readonly rootPath: string = '/';
  /** Below a run directory, which two hosts may share: the folder for its records. */
  readonly recordFolder: string = '';
  /** If it has a user namespace of its own. */
  readonly ids: IdMaps | undefined = undefined;
  readonly #slots = new Map<() => unknown, unknown>();

  /** `limits` name it, and are asked for when they are first needed. */
  constructor(limits: () => CallOptions = () => ({})) {
    this.mounts = new MountTracker(limits);
  }

  get namespace(): string {
    return this.slot(ownNamespace);
  }

  /** What `make` gave when this host first asked for it: how a higher layer keeps state per host. */
  slot<T>(make: () => T): T {
    if (!this.#slots.has(make)) this.#slots.set(make, make());
    return this.#slots.get(make) as T;
  }

  /** A path that /proc or /sys gave this process, as this host spells it. */
  fromKernel(path: string): string {
    return below(path, this.rootPath);
  }

  /** The reverse. */
  toKernel(path: string): string {
    return above(path, this.rootPath);
  }
}

const ownNamespace = (): string => readlinkSync('/proc/self/ns/mnt');

/** `path` as seen from `root`. One that lies elsewhere stays as it is. */
export function below(path: string, root: string): string {
  return root !== '/' && isWithin(path, root) ? path.slice(root.length) || '/' : path;
}

export function above(path: string, root: string): string {
  return root === '/' ? path : `${root}${path === '/' ? '' : path}`;
}

/** One that `openHost` made. */
export class OtherHost extends HostView implements CallTarget {
  readonly pendingCalls = new Set<() => void>();
  override readonly rootPath: string;
  override readonly recordFolder: string;
  override readonly ids: IdMaps | undefined;
  /** Whether it had booted with systemd when it was opened. */
  hasSystemd = false;
  /** Whether it has our namespace of that kind, where its process told. Calls enter none of these. */
  shares: Partial<Record<UnenteredNamespace, boolean>> = {};
  readonly #namespace: string;
  readonly #closers = new Set<() => unknown>();
  #native: NativeHost | undefined;
  #closing: Promise<void> | undefined;

  constructor(opened: OpenedRoot, rootPath: string, isInOwnNamespace: boolean) {
    super(() => ({ host: this }));
    this.#native = createHost(opened.root);
    this.#namespace = opened.namespace;
    this.rootPath = rootPath;
    const { userMap, groupMap = '' } = opened;
    this.ids = userMap === undefined ? undefined : new IdMaps(userMap, groupMap);
    // A container's own namespace is another after each restart, and the root that it manages is not.
    const space = isInOwnNamespace ? 'root' : opened.namespace.replace(/\W/g, '');
    this.recordFolder = `hosts/${space}-${opened.identity}/`;
  }

  // On the prototype, so that a copy is not taken for one.
  get [IS_HOST](): true {
    return true;
  }

  override get namespace(): string {
    return this.#namespace;
  }

  get native(): NativeHost {
    if (this.#native) return this.#native;
    throw new HostStateError('ERR_CLOSED', `the host ${this.#namespace} has been closed`);
  }

  onClose(close: () => unknown): () => void {
    this.#closers.add(close);
    return () => void this.#closers.delete(close);
  }

  close(): Promise<void> {
    this.#closing ??= this.#shutDown();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #shutDown(): Promise<void> {
    // In the order of opening: a keeper or a run still needs the connections that it has opened.
    for (const close of this.#closers) {
      await Promise.allSettled([(async () => close())()]);
      this.#closers.delete(close);
    }
    const placement = { what: `closing ${this.#namespace}`, pool: 'reserved' } as const;
    const limits = { timeoutMs: STUCK_CALL_WAIT_MS };
    const released = call(closeHost, { host: this.native }, placement, limits);
    this.#native = undefined;
    for (const reject of this.pendingCalls) reject();
    await released.catch(ignoring('ERR_TIMEOUT'));
  }
}

let local: HostView | undefined;

/** The host that calls with these limits are made on: by default, this process's own. */
export function hostOf(limits: CallOptions | undefined): HostView {
  if (limits?.host) return limits.host as OtherHost;
  local ??= new HostView();
  return local;
}

export function mountsOf(limits: CallOptions | undefined): MountTracker {
  return hostOf(limits).mounts;
}
