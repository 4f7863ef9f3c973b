// One watcher in a process of its own, which answers the benchmark's questions.
//   subject.js PEER ROOT
import { peers } from './peers.js';

const [peer, root] = process.argv.slice(2);
// As little work as can be, since it counts as the watcher's. Only the first paths are timed.
const heard = [];
const times = [];
const report = (path) => {
  if (path === heard.at(-1)) return;
  if (heard.push(path) <= 1000) times.push(process.hrtime());
};

const arm = await peers[peer]();
globalThis.gc();
const before = process.memoryUsage.rss();
const start = performance.now();
const pid = (await arm(root, report)) ?? process.pid;
const armMs = performance.now() - start;
globalThis.gc();
process.send({ pid, armMs, rssBefore: pid === process.pid ? before : 0 });

process.on('message', (paths) => {
  const heardAt = new Map(heard.map((path, index) => [path, times[index] ?? true]).reverse());
  process.send(paths.map((path) => heardAt.get(path) ?? null));
});
process.on('disconnect', () => process.exit());
