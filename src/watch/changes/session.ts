// A session with the addon's tracker of net changes.

import { HostStateError } from '../../base/errors.js';
import { nextTurn, pause } from '../../base/limits.js';
import { type NativeNotice, POLL_MODES, SNAPSHOT_USES, watchPart } from '../../binding/watch.js';
import { hostOf } from '../../host/host.js';
import { type IdMaps, shownId } from '../../host/ids.js';
import { IgnoreRules } from '../ignore.js';
import { Session } from '../session.js';
import { decodeChunk } from './decode.js';
import type { ChangeSettings } from './options.js';
import type { FileChange, SnapshotState } from './types.js';

export interface ChangeHandlers {
  onChanges(changes: FileChange[], batch: number): void;
  onSnapshot?(state: SnapshotState): void;
  onError(error: HostStateError): void;
}

const CHUNKS_AT_FULL_SPEED = 32;
const NO_DEPTH_LIMIT = 2 ** 32 - 1;

const PROBLEMS: Partial<Record<SnapshotState, string>> = {
  damaged: 'is damaged',
  'other-roots': 'was made with other roots',
  'other-version': 'has a format that this version of hoststate does not know',
};

/** A chunk a turn, so that a large batch does not block the event loop. */
async function unpack(
  { chunks, chunkCount = 0 }: NativeNotice,
  ids: IdMaps | undefined,
): Promise<FileChange[]> {
  const changes: FileChange[] = [];
  for (let index = 0; chunks && index < chunkCount; index++) {
    // The collector marks on another thread, and stops ours for all that it has not got to.
    if (index > 0) await (index < CHUNKS_AT_FULL_SPEED ? nextTurn() : pause(4));
    decodeChunk(watchPart().watchTakeChunk(chunks, index), changes);
  }
  for (const { stats } of ids ? changes : []) {
    if (!ids || !stats) continue;
    for (const kind of ['uid', 'gid'] as const)
      stats[kind] = shownId(ids.theirs(kind, stats[kind]));
  }
  return changes;
}

export function openChanges(
  settings: ChangeSettings,
  use: keyof typeof SNAPSHOT_USES,
  handlers: ChangeHandlers,
): Session {
  const { snapshot = '', settleMs, moves } = settings;
  // The addon knows the depth itself.
  const rules = IgnoreRules.of({ ...settings, depth: undefined }, []);
  const session: Session = new Session(
    {
      open: (native, shared, onBatch, host) =>
        native.watchOpenChanges(
          {
            ...shared,
            depth: Math.min(settings.depth ?? NO_DEPTH_LIMIT, NO_DEPTH_LIMIT),
            settleMs: Math.ceil(settleMs),
            maxWaitMs: Math.ceil(settings.maxWaitMs ?? 0),
            poll: POLL_MODES[settings.poll ?? 'auto'],
            coalesceMs: Math.ceil(settings.coalesceMs),
            backend: settings.backend,
            snapshotUse: SNAPSHOT_USES[use],
            snapshot,
            moves,
          },
          onBatch,
          host,
        ),
      rules,
      skips: (path, isDirectory) => rules?.isIgnored(path, isDirectory) === true,
      onNotice(notice) {
        if (notice.kind === 'changes')
          return unpack(notice, hostOf(settings).ids).then((changes) =>
            handlers.onChanges(changes, notice.id),
          );
        const state = notice.paths[0] as SnapshotState;
        handlers.onSnapshot?.(state);
        if (PROBLEMS[state]) {
          const message = `the snapshot ${snapshot} ${PROBLEMS[state]}, so everything is reported as added`;
          session.report(new HostStateError('ERR_BAD_SNAPSHOT', message, { path: snapshot }));
        }
        return undefined;
      },
      onError: handlers.onError,
    },
    settings,
  );
  return session;
}
