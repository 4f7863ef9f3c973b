// A session with the addon's replay of inotify events.
import type { HostStateError } from '../base/errors.js';
import { POLL_MODES } from '../binding/watch.js';
import { decodeBatch } from './decode.js';
import { maskOf, type WatchEvent } from './events.js';
import { IgnoreRules } from './ignore.js';
import type { WatchSettings } from './options.js';
import { Session } from './session.js';

export interface EventHandlers {
  onEvents(events: WatchEvent[]): void;
  onError(error: HostStateError): void;
}

export function openEvents(settings: WatchSettings, handlers: EventHandlers): Session {
  const { events, recursive, autoAdd } = settings;
  const rules = IgnoreRules.of(settings, events);
  const warned = new Set<string>();
  return new Session(
    {
      open: (native, shared, onBatch, host) =>
        native.watchOpen(
          {
            // A move out of an ignored path brings a file that still needs its `close_write`.
            wanted: maskOf(rules ? [...events, 'moved_to'] : events),
            ...shared,
            ...(settings.trustsAnyLink && { trustsAnyLink: true }),
            filtered: recursive && shared.filtered,
            poll: POLL_MODES[settings.poll ?? 'never'],
            passive: settings.passive ?? false,
            recursive,
            autoAdd,
          },
          onBatch,
          host,
        ),
      rules,
      skips: (path, isDirectory) =>
        isDirectory ? rules?.isEntered(path) === false : rules?.isIgnored(path, false) === true,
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
}
