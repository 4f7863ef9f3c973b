// What a watcher or a keeper costs while nothing that concerns it happens.
import { publish, requireNamespace } from './report.js';
import { compareIdleTrees } from './watch/idle-tree.js';
import { compareIdleCosts } from './watch/mount-events.js';
import { mountBase } from './watch/scenarios.js';

requireNamespace();
const base = mountBase();

publish('idle', {
  title: 'Idle watchers',
  method:
    'Each subject runs in a process of its own, and the CPU time is that of the whole process. Another process makes the mounts. ' +
    'The large tree is on tmpfs, in a user namespace that has a low inotify limit.',
  tables: [await compareIdleCosts(base), compareIdleTrees(base)],
});
