import type { HostStateError } from '../../base/errors.js';
import { concatBatches, EventStream } from '../../base/event-stream.js';
import { type CallOptions, nextTurn } from '../../base/limits.js';
import { readRoots } from '../options.js';
import type { Session } from '../session.js';
import { type ChangeSettings, readChangeSettings } from './options.js';
import { openChanges } from './session.js';
import type { FileChange, SnapshotState, WatchChangesOptions } from './types.js';

/** What a watcher of changes emits. */
export interface ChangeWatcherEvents {
  /** A batch, to be applied in order. It is never empty. */
  changes: [changes: FileChange[]];
  /** A part can't be watched, and the rest still is. Without a listener it is a process warning. */
  error: [error: HostStateError];
  close: [];
}

/** Reports the net changes below its roots until it is closed. Get one from `watchChanges`. */
export class ChangeWatcher extends EventStream<FileChange[], ChangeWatcherEvents> {
  readonly #session: Session;
  /** The numbers of the last batch that came, was delivered, and was committed. */
  #received = 0;
  #delivered = 0;
  #committed = 0;
  #commits: Promise<unknown> | undefined;
  #snapshotState: SnapshotState | undefined;

  private constructor(settings: ChangeSettings) {
    super({ event: 'changes', merge: concatBatches });
    this.#session = openChanges(settings, settings.snapshot === undefined ? 'none' : 'keep', {
      onChanges: (changes, batch) => {
        if (this.isClosed) return;
        this.#received = batch;
        if (changes.length > 0) this.push(changes);
        else this.dispatch();
      },
      onSnapshot: (state) => {
        this.#snapshotState = state;
      },
      onError: (error) => this.deliver('error', error),
    });
  }

  /** @internal */
  static async open(paths: unknown, options: WatchChangesOptions): Promise<ChangeWatcher> {
    const roots = readRoots(paths, options);
    const settings = readChangeSettings(options);
    const watcher = new ChangeWatcher(settings);
    await watcher.#session.start(roots, settings, () => watcher.close());
    return watcher.ref();
  }

  /** What became of `snapshot`. With any but `loaded`, the first batch has everything as `added`. */
  get snapshotState(): SnapshotState | undefined {
    return this.#snapshotState;
  }

  /** Marks all that has been delivered as handled, and resolves once that is on the disk. */
  async commit(options: CallOptions = {}): Promise<void> {
    const deadline = this.#session.deadline(options);
    const batch = this.#delivered;
    if (this.#snapshotState === undefined || batch === this.#committed) return;
    const done = this.#session.request('commit', 'committing', deadline, [], batch);
    this.#commits = done.catch(() => {});
    await done;
    this.#committed = Math.max(this.#committed, batch);
  }

  /**
   * Has these paths of the batch in hand reported again, wherever they are by then. Call it for
   * what you could not handle, before `commit()` and before you take the next batch.
   */
  retry(paths: string | readonly string[]): void {
    this.#session.send('retry', readRoots(paths, this.#session), this.#delivered);
  }

  /**
   * Resolves once all that happened before the call has been delivered, but for files that
   * `settleMs` still holds back after one wait. A loop that is busy gets it in its next batch.
   */
  async sync(options: CallOptions = {}): Promise<void> {
    await this.#session.sync(this.#session.deadline(options));
    await nextTurn();
  }

  /** As `sync`, but first scans all that is at or below `path`, or everything. */
  async rescan(path?: string, options: CallOptions = {}): Promise<void> {
    await this.#session.rescan(
      path === undefined ? [] : readRoots(path, this.#session),
      this.#session.deadline(options),
    );
    await nextTurn();
  }

  /**
   * Watches more roots, and resolves when they are scanned. If one fails, none is added. What is in
   * them is reported as `added` with `initial` or `snapshot`.
   */
  async add(paths: string | readonly string[], options: CallOptions = {}): Promise<void> {
    await this.#session.add(readRoots(paths, this.#session), this.#session.deadline(options));
  }

  /** Stops watching these roots. What is in them is not reported as `removed`. */
  async remove(paths: string | readonly string[]): Promise<void> {
    await this.#session.remove(readRoots(paths, this.#session));
  }

  /** The directories that are watched or polled now, in no set order. */
  watched(): string[] {
    return this.#session.watched();
  }

  /** @internal Lets a commit that is under way finish, and commits nothing else. */
  protected stop(): Promise<void> {
    const close = (): Promise<void> => this.#session.close();
    return this.#commits?.then(close) ?? close();
  }

  /** @internal Each batch is worked out when its consumer comes for it. */
  protected override onTake(changes: FileChange[] | undefined): void {
    this.#delivered = this.#received;
    if (!changes && !this.isClosed) this.#session.send('next', [], this.#delivered);
  }
}
