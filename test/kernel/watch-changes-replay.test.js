// Each step of each batch must make sense, and all of them must lead to what is on the disk.
import fs from 'node:fs';
import { dirname } from 'node:path';
import { changesSince } from 'hoststate/watch';
import { expect, test } from 'vitest';
import { needsPrograms, scratch } from '../beds/kernel.js';
import { observeChanges, startMutator } from './watch/support.js';

const seed = Number(process.env.SEED ?? 1);
const operations = Number(process.env.WATCH_OPERATIONS ?? 2000);

const VARIANTS = {
  ignoring: { ignore: ['f', 'a/b', 'c/'], depth: 3 },
  following: { followSymlinks: true, depth: 4 },
  settling: { settleMs: 5 },
  'without moves': { moves: false, poll: 'always', pollMs: 2 },
};

function describe({ kind, stats: { mode, ino, size, mtimeMs } }) {
  return kind === 'directory' ? `${kind} ${mode}` : `${kind} ${mode} ${ino} ${size} ${mtimeMs}`;
}

function replay(tree, root, change) {
  const { type, path, from, kind } = change;
  const require = (holds, what) => {
    if (!holds) throw new Error(`${what}: ${JSON.stringify(change)}`);
  };
  const below = (directory) => [...tree.keys()].filter((each) => each.startsWith(`${directory}/`));
  const isKind = (at, wanted) => tree.get(at)?.startsWith(wanted);
  require(dirname(path) === root || isKind(dirname(path), 'directory'), 'no parent');
  if (type === 'added') require(!tree.has(path), 'it is there');
  else require(isKind(from ?? path, kind), 'it is not there');
  if (type === 'removed') {
    require(kind !== 'directory' || below(path).length === 0, 'it is not empty');
    tree.delete(path);
  } else if (type === 'moved') {
    require(!tree.has(path) ||
      (kind !== 'directory' && isKind(path, kind)), 'something is in the way');
    for (const each of [from, ...(kind === 'directory' ? below(from) : [])]) {
      tree.set(path + each.slice(from.length), tree.get(each));
      tree.delete(each);
    }
  } else {
    tree.set(path, describe(change));
  }
}

/**
 * The disk, read through its links. Of the links behind links to one directory, the first that came
 * is followed, which a fresh scan can't know. So `tree` may choose, as long as some link leads there.
 */
function readThroughLinks(root, depth, tree) {
  const [found, followed, passedOver] = [new Map(), new Set(), new Map()];
  const statsOfLink = (path, at, above) => {
    const own = fs.lstatSync(at);
    if (!fs.existsSync(at)) return own;
    const [target, stats] = [fs.realpathSync.native(at), fs.statSync(at)];
    if (!stats.isDirectory()) return stats;
    if (above.some((one) => `${one}/`.startsWith(`${target}/`))) return own;
    const isFollowed = above.length === 1 || tree.get(path)?.startsWith('directory');
    if (isFollowed) followed.add(target);
    else passedOver.set(path, target);
    return isFollowed ? stats : own;
  };
  const visit = (directory, real, trail, level) => {
    for (const entry of fs.readdirSync(real, { withFileTypes: true })) {
      const [path, at] = [`${directory}/${entry.name}`, `${real}/${entry.name}`];
      const above = entry.isSymbolicLink() ? [real, ...trail] : trail;
      const stats = entry.isSymbolicLink() ? statsOfLink(path, at, above) : fs.statSync(at);
      const kind = stats.isDirectory() ? 'directory' : stats.isFile() ? 'file' : 'symlink';
      found.set(path, describe({ kind, stats }));
      if (kind === 'directory' && level < depth)
        visit(path, fs.realpathSync.native(at), above, level + 1);
    }
  };
  visit(root, root, [], 0);
  for (const [path, target] of passedOver) if (!followed.has(target)) found.set(path, 'directory');
  return found;
}

test.for(Object.keys(VARIANTS))(
  `net changes replay to the tree: %s, seed ${seed}`,
  { timeout: 400_000 + operations * 5 },
  async (variant, context) => {
    needsPrograms(context, 'cc');
    const base = scratch();
    const root = `${base}/root`;
    for (const path of [root, `${base}/outside`]) fs.mkdirSync(path);
    const mutate = startMutator(base, seed);
    const { watcher, changes, errors } = await observeChanges(root, {
      coalesceMs: 1,
      ...VARIANTS[variant],
    });
    const { ignore, depth, followSymlinks } = VARIANTS[variant];
    const scanAnew = async () => {
      const all = await changesSince(root, `${base}/none`, { ignore, depth });
      return new Map(all.map((change) => [change.path, describe(change)]));
    };
    const tree = new Map();
    for (let round = 0, done = 0; done < operations; round++) {
      const count = [3, 10, 30, 100, 300][round % 5];
      await mutate(count);
      done += count;
      await watcher.sync();
      for (const change of changes.splice(0)) replay(tree, root, change);
      const wanted = followSymlinks ? readThroughLinks(root, depth, tree) : await scanAnew();
      const wrong = [...new Set([...tree.keys(), ...wanted.keys()])]
        .filter((path) => tree.get(path) !== wanted.get(path))
        .map((path) => `${path} is ${wanted.get(path)}, not ${tree.get(path)}`);
      expect([...errors, ...wrong], `round ${round}`).toEqual([]);
    }
  },
);
