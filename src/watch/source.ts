// Where the events of `watch` come from.
import type { HostStateError } from '../base/errors.js';
import { trustedOwners } from '../host/trust.js';
import { decodeBatch } from './decode.js';
import { maskOf, type WatchEvent } from './events.js';
import { IgnoreRules } from './ignore.js';
import type { WatchSettings } from './options.js';
import { Session } from './session.js';

export interface EventHandlers {
  onEvents(events: WatchEvent[]): void;
  onError(error: HostStateError): void;
}

export interface EventSource {
  session: Session;
  setPaused(paused: boolean): void;
}

export type OpenSource = (settings: WatchSettings, handlers: EventHandlers) => EventSource;

/** The kernel's own events. */
export const openInotify: OpenSource = (settings, handlers) => {
  const { events, recursive, autoAdd, initial, allowMissing } = settings;
  const rules = IgnoreRules.of(settings, events);
  const warned = new Set<string>();
  const session = new Session(
    {
      open: (native, timeoutMs, onBatch, host) =>
        native.watchOpen(
          {
            // A move out of an ignored path brings a file that still needs its `close_write`.
            wanted: maskOf(rules ? [...events, 'moved_to'] : events),
            filtered: recursive && rules !== undefined,
            passive: settings.passive ?? false,
            trustedLinkOwners: settings.trustsAnyLink ? [] : trustedOwners(),
            timeoutMs,
            recursive,
            autoAdd,
            initial,
            allowMissing,
          },
          onBatch,
          host,
        ),
      rules,
      skips: (path) => rules?.isEntered(path) === false,
      onEvents(batch) {
        const raw = decodeBatch(batch, rules !== undefined);
        const kept = rules ? rules.apply(raw) : (raw as WatchEvent[]);
        if (kept.length > 0) handlers.onEvents(kept);
      },
      onNotice({ paths: [mount = ''] }) {
        if (settings.poll !== undefined || settings.passive || warned.has(mount)) return;
        warned.add(mount);
        process.emitWarning(
          `${mount} is a network or FUSE mount, where inotify hears only of changes made through it on this host. Set poll to 'auto' to find the others, or to 'never' to go without`,
          { code: 'HOSTSTATE_REMOTE_MOUNT' },
        );
      },
      onError: handlers.onError,
    },
    settings,
  );
  return { session, setPaused: (paused) => session.setPaused(paused) };
};
