// Times one call in a fresh process, and prints its figures.
//   one-call.js NAME ROOT SNAPSHOT
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';

const [name, root, snapshot] = process.argv.slice(2);
const library = name.startsWith('parcel')
  ? (await import('@parcel/watcher')).default
  : await import('hoststate/watch');
const options = { backend: 'brute-force' };
const GLOBS = [
  ...['node_modules', '.git', '**/dist/**', 'build/', 'coverage/**'],
  ...['*.log', '*.tmp', '*.sw[op]', '*~', '**/*.{o,so}'],
];

const CALLS = {
  write: () => library.writeSnapshot(root, snapshot),
  since: () => library.changesSince(root, snapshot),
  ready: () => library.watchChanges(root),
  readyWithGlobs: () => library.watchChanges(root, { ignore: GLOBS }),
  async everything() {
    const watcher = await library.watchChanges(root, { snapshot });
    const { value } = await watcher[Symbol.asyncIterator]().next();
    await watcher.commit();
    return value;
  },
  parcelWrite: () => library.writeSnapshot(root, snapshot, options),
  parcelSince: () => library.getEventsSince(root, snapshot, options),
};

const delay = monitorEventLoopDelay({ resolution: 5 });
delay.enable();
await sleep(15);
const before = process.memoryUsage.rss();
const cpuBefore = process.cpuUsage();
const start = performance.now();
const result = await CALLS[name]();
const ms = performance.now() - start;
const { user, system } = process.cpuUsage(cpuBefore);
const cpuMs = (user + system) / 1000;
const bytes = process.memoryUsage.rss() - before;
await sleep(15);
console.log(
  JSON.stringify({ ms, cpuMs, bytes, blockedMs: delay.max / 1e6, count: result?.length ?? 0 }),
);
process.exit();
