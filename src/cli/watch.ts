import type { EventEmitter } from 'node:events';
import { type HostStateError, hasCode, ignoring } from '../base/errors.js';
import { nearestWord } from '../base/fields.js';
import type { FileChange, WatchChangesOptions } from '../watch/changes/types.js';
import type { ChangeWatcher } from '../watch/changes/watcher.js';
import { EVENT_TYPES, type WatchEvent, type WatchEventType } from '../watch/events.js';
import { readRoots, type WatchOptions } from '../watch/options.js';
import { watchChanges } from '../watch/watch-changes.js';
import { type Watcher, watch } from '../watch/watcher.js';
import { asJson, deliverBatches, write } from './batches.js';
import {
  type Command,
  callOptions,
  choiceFlag,
  durationFlag,
  EXIT,
  hostFlags,
  type Invocation,
  usageError,
} from './command.js';
import { printable, printError, printJson } from './output.js';

const POLL_CHOICES = ['auto', 'always', 'never'] as const;
const BACKENDS = ['auto', 'inotify', 'fanotify'] as const;

function eventsFlag(invocation: Invocation): WatchEventType[] | undefined {
  if (!invocation.has('events')) return undefined;
  const words = invocation.values('events').flatMap((list) => list.split(','));
  return words.map((word) => {
    const type = EVENT_TYPES.find((known) => known === word.trim().toLowerCase());
    if (type) return type;
    const nearest = nearestWord(word, EVENT_TYPES);
    const help = nearest ? `did you mean ${nearest}?` : `there are ${EVENT_TYPES.join(', ')}`;
    throw usageError(`unknown event "${word}"; ${help}`);
  });
}

// Backslashes are doubled, so that an escape can be told from a name that looks like one.
function shown(path: string): string {
  return printable(path.replaceAll('\\', '\\\\'));
}

function asText(item: WatchEvent | FileChange): string {
  const { type, path, from } = item;
  const { isDirectory, to, synthetic }: Partial<WatchEvent> =
    'kind' in item ? { isDirectory: item.kind === 'directory' } : item;
  const slash = isDirectory && path !== '/' ? '/' : '';
  const other = from === undefined ? to && `\tto ${shown(to)}` : `\tfrom ${shown(from)}`;
  const unsettled = 'settled' in item && item.settled === false ? '\tunsettled' : '';
  return `${type.padEnd(13)} ${shown(path)}${slash}${other ?? ''}${synthetic ? '\tsynthetic' : unsettled}`;
}

function scopeFlags(invocation: Invocation): WatchOptions & WatchChangesOptions {
  const depth = invocation.values('depth').at(-1);
  if (depth !== undefined && !/^\d+$/.test(depth))
    throw usageError(`--depth takes a whole number, not "${depth}"`);
  return {
    ignore: invocation.values('ignore'),
    gitignore: invocation.has('gitignore'),
    followSymlinks: invocation.has('follow-symlinks'),
    depth: depth === undefined ? undefined : Number(depth),
    poll: choiceFlag(invocation, 'poll', POLL_CHOICES),
    pollMs: durationFlag(invocation, 'poll-interval'),
    initial: invocation.has('initial'),
    allowMissing: invocation.has('allow-missing'),
    coalesceMs: durationFlag(invocation, 'coalesce'),
    ...callOptions(invocation),
  };
}

function open(invocation: Invocation): Promise<Watcher | ChangeWatcher> {
  const options = scopeFlags(invocation);
  const recursive = !invocation.has('no-recursive');
  if (!invocation.has('changes')) {
    const stray = ['snapshot', 'settle', 'max-wait', 'backend'].find((flag) =>
      invocation.has(flag),
    );
    if (stray) throw usageError(`--${stray} needs --changes`);
    if (invocation.argv.length > 0) throw usageError('a command after -- needs --changes');
    return watch(invocation.operands, { ...options, events: eventsFlag(invocation), recursive });
  }
  if (invocation.has('events')) throw usageError("--events can't go with --changes");
  if (invocation.has('max-wait') && !invocation.has('settle'))
    throw usageError('--max-wait needs --settle');
  return watchChanges(invocation.operands, {
    ...options,
    depth: recursive ? options.depth : 0,
    snapshot: invocation.values('snapshot').at(-1),
    settleMs: durationFlag(invocation, 'settle'),
    backend: choiceFlag(invocation, 'backend', BACKENDS),
    maxWaitMs: durationFlag(invocation, 'max-wait'),
  });
}

function isAboutRoot({ path }: HostStateError, { operands }: Invocation): boolean {
  return readRoots(operands).includes(path ?? '');
}

async function run(invocation: Invocation): Promise<number> {
  let watcher: Watcher | ChangeWatcher;
  try {
    watcher = await open(invocation);
  } catch (error) {
    if (!hasCode(error, 'ENOENT', 'ENOTDIR') || !isAboutRoot(error, invocation)) throw error;
    const { code, message } = error;
    printError(`${printable(message)}; --allow-missing waits for it`);
    if (invocation.json) printJson({ ok: false, error: { code, message } });
    return EXIT.badInput;
  }
  (watcher as EventEmitter).on('error', (error: HostStateError) =>
    printError(printable(error.message)),
  );
  // What happened before a signal is still handed over.
  const catchUp = (): Promise<void> =>
    watcher
      .sync({ timeoutMs: callOptions(invocation).timeoutMs })
      .catch(ignoring('ERR_WATCHER_CLOSED'))
      .catch(({ message }: Error) => printError(`events may be missing: ${printable(message)}`));
  const remembering = 'commit' in watcher && watcher.snapshotState ? watcher : undefined;
  if (remembering?.snapshotState === 'missing')
    printError('there is no snapshot yet, so everything is reported as added');
  const asLine = invocation.json ? asJson : asText;
  return deliverBatches<(WatchEvent | FileChange)[]>(
    watcher,
    {
      format: (batch) => `${batch.map(asLine).join('\n')}\n`,
      argv: invocation.argv,
      commit: remembering && (() => remembering.commit()),
      catchUp,
    },
    () =>
      invocation.json ? write('{"type":"ready"}\n') : process.stderr.write('hoststate: watching\n'),
  );
}

export const command: Command = {
  operands: 'PATH…',
  arity: [1, Infinity],
  runs: 'with --changes: run this for each batch, which it gets on its input',
  flags: {
    ...hostFlags,
    changes: { help: 'print net changes: added, changed, removed and moved' },
    snapshot: { value: 'FILE', help: 'with --changes: start from what the last run handled' },
    settle: { value: 'TIME', help: 'with --changes: wait until a file is quiet and closed' },
    'max-wait': { value: 'TIME', help: 'with --settle: wait no longer than this for a file' },
    backend: {
      value: 'NAME',
      choices: BACKENDS,
      help: 'with --changes: auto, inotify or fanotify',
    },
    events: {
      value: 'A,B',
      choices: EVENT_TYPES,
      multiple: true,
      help: 'the types to print, such as close_write',
    },
    ignore: { value: 'GLOB', multiple: true, help: 'leave out these paths; may be repeated' },
    gitignore: { help: 'leave out what git ignores' },
    depth: { value: 'N', help: 'enter only this many levels of directories' },
    'follow-symlinks': { help: 'report a symlink as what it leads to' },
    poll: {
      value: 'WHEN',
      choices: POLL_CHOICES,
      help: "scan where inotify can't see: auto, always or never",
    },
    'poll-interval': { value: 'TIME', help: 'the pause between two scans (1s)' },
    'no-recursive': { help: 'do not watch the directories below a PATH' },
    initial: { help: 'first print what is already there' },
    'allow-missing': { help: 'wait for a PATH that does not exist' },
    coalesce: { value: 'TIME', help: 'gather events for this long, and drop the repeats' },
    timeout: { value: 'TIME', help: 'how long arming, and catching up at the end, may take (30s)' },
  },
  run,
};
