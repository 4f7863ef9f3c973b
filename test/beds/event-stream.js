// What every watcher and the keeper must do. `node event-stream.js NAME [ARG]` checks one in a process
// of its own, which prints "done" and must then exit by itself.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { directory, file, keep } from 'hoststate';
import { watchDevices } from 'hoststate/block';
import { watchMounts } from 'hoststate/mount';
import { connect, connectBus } from 'hoststate/systemd';
import { tail, watch, watchChanges } from 'hoststate/watch';

const [name, subject] = process.argv.slice(2);
let count = 0;
const writeFile = () => writeFileSync(`${subject}/${count}`, '');

/** For each: its event, how to open it, and how to cause that event. */
const STREAMS = {
  watch: ['events', () => watch(subject, { events: ['create'] }), writeFile],
  watchChanges: ['changes', () => watchChanges(subject), writeFile],
  tail: ['lines', () => tail(`${subject}/*`), () => writeFileSync(`${subject}/${count}`, 'line\n')],
  watchMounts: [
    'events',
    watchMounts,
    () => {
      mkdirSync(`${subject}/${count}`);
      execFileSync('mount', ['-n', '-t', 'tmpfs', 'none', `${subject}/${count}`]);
    },
  ],
  watchDevices: ['events', watchDevices, growLoopDevice],
  units: [
    'change',
    async () => (await connect()).watch(subject),
    () => execFileSync('systemctl', ['restart', subject]),
  ],
  signals: [
    'signal',
    async () => (await connectBus({ scope: 'user' })).signals({ member: 'Echoed' }),
    () =>
      execFileSync('busctl', [
        `--address=${subject}`,
        'call',
        'test.Echo',
        '/',
        'test.Echo',
        'Emit',
      ]),
  ],
  keep: [
    'result',
    () => {
      const failing = file({ path: `${subject}/missing/file`, contents: '' });
      const states = [directory({ path: `${subject}/kept`, mode: 0o755 }), failing];
      return keep(states, { runDir: `${subject}/run`, retryMs: 60_000 });
    },
    () => chmodSync(`${subject}/kept`, 0o700),
  ],
};

function growLoopDevice() {
  const image = execFileSync('losetup', ['-n', '-O', 'BACK-FILE', subject], { encoding: 'utf8' });
  execFileSync('truncate', ['-s', '+1M', image.trim()]);
  execFileSync('losetup', ['--set-capacity', subject]);
}

const [event, open, act] = STREAMS[name];
const cause = () => act(count++);

const stream = await open();
assert.ok(stream instanceof EventEmitter);

// It comes while nobody listens, unless the host is very slow.
cause();
await setTimeout(200);
assert.ok((await once(stream, event))[0]);

const closed = once(stream, 'close');
cause();
for await (const value of stream) {
  assert.ok(value);
  break;
}
await closed;

const other = await open();
assert.equal(other.unref().ref(), other);
// Only the stream keeps the process alive for this timer.
await setTimeout(100, undefined, { ref: false });
other.unref().on(event, () => {});
console.log('done');
