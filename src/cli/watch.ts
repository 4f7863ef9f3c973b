import { hasCode } from '../errors.js';
import { nearestWord } from '../fields.js';
import { EVENT_TYPES, type WatchEvent, type WatchEventType } from '../watch/events.js';
import { type Watcher, watch } from '../watch/watcher.js';
import { type Command, durationFlag, EXIT, type Invocation, usageError } from './command.js';
import { printable, printError, printJson, stdout } from './output.js';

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

function asText({ type, path, isDirectory, from, to, synthetic }: WatchEvent): string {
  const slash = isDirectory && path !== '/' ? '/' : '';
  const other = from === undefined ? to && `\tto ${shown(to)}` : `\tfrom ${shown(from)}`;
  return `${type.padEnd(13)} ${shown(path)}${slash}${other ?? ''}${synthetic ? '\tsynthetic' : ''}`;
}

// JSON leaves some characters as they are that a terminal would act on.
function asJson(event: WatchEvent): string {
  return printable(JSON.stringify(event).replaceAll('\x7f', '\\u007f'));
}

/** Resolves when the text is out, or with the reason why it never will be. */
function write(text: string): Promise<NodeJS.ErrnoException | null | undefined> {
  return new Promise((resolve) => stdout().write(text, resolve));
}

function open(invocation: Invocation): Promise<Watcher> {
  return watch(invocation.operands, {
    events: eventsFlag(invocation),
    ignore: invocation.values('ignore'),
    recursive: !invocation.has('no-recursive'),
    initial: invocation.has('initial'),
    allowMissing: invocation.has('allow-missing'),
    coalesceMs: durationFlag(invocation, 'coalesce'),
    timeoutMs: durationFlag(invocation, 'timeout'),
  });
}

async function run(invocation: Invocation): Promise<number> {
  let watcher: Watcher;
  try {
    watcher = await open(invocation);
  } catch (error) {
    if (!hasCode(error, 'ENOENT', 'ENOTDIR')) throw error;
    const { code, message } = error;
    printError(`${printable(message)}; --allow-missing waits for it`);
    if (invocation.json) printJson({ ok: false, error: { code, message } });
    return EXIT.badInput;
  }
  watcher.on('error', (error) => printError(printable(error.message)));
  // What happened before the signal is still printed, unless a dead mount holds it up.
  const stop = (): void => {
    const close = (): Promise<void> => watcher.close();
    watcher.sync({ timeoutMs: 1000 }).then(close, close);
  };
  process.once('SIGINT', stop).once('SIGTERM', stop);

  if (invocation.json) await write('{"type":"ready"}\n');
  else process.stderr.write('hoststate: watching\n');
  const format = invocation.json ? asJson : asText;
  try {
    for await (const batch of watcher) {
      const failure = await write(`${batch.map(format).join('\n')}\n`);
      if (failure?.code === 'EPIPE') break;
      if (failure) throw failure;
    }
  } finally {
    await watcher.close();
  }
  return EXIT.ok;
}

export const command: Command = {
  operands: 'PATH…',
  arity: [1, Infinity],
  flags: {
    events: { value: 'A,B', multiple: true, help: 'the types to print, such as close_write' },
    ignore: { value: 'GLOB', multiple: true, help: 'leave out these paths; may be repeated' },
    'no-recursive': { help: 'do not watch the directories below a PATH' },
    initial: { help: 'first print what is already there' },
    'allow-missing': { help: 'wait for a PATH that does not exist' },
    coalesce: { value: 'TIME', help: 'gather events for this long, and drop the repeats' },
    timeout: { value: 'TIME', help: 'how long arming may take (30s)' },
  },
  run,
};
