// Watches a tree and replays its events. Each message asks it to sync and say what is wrong.
//   replayer.js ROOT VARIANT
import {
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  writeFileSync,
} from 'node:fs';
import { watch } from 'hoststate/watch';
import { kernelWatches, listTree } from './disk.js';

const [root, variant] = process.argv.slice(2);
const options = {
  plain: {},
  following: { followSymlinks: true },
  polled: { poll: 'always', pollMs: 20 },
  // The rules are in the root, as a file that the mutator leaves alone.
  gitignore: { gitignore: true, initial: true },
  coalesced: { coalesceMs: 5 },
  ignoring: { ignore: ['f', 'a/b', '**/c/*/d', /\/e\/e$/] },
}[variant];
if (variant === 'gitignore') writeFileSync(`${root}/.gitignore`, 'f\n/a/b\n**/c/*/d\n**/e/e\n');
const isIgnored = (path) =>
  ['ignoring', 'gitignore'].includes(variant) &&
  /\/f$|^\/a\/b$|\/c\/.\/d$|\/e\/e$/.test(path.slice(root.length));

const top = { children: new Map() };
const problems = [];
let overflows = 0;

function locate(path) {
  const names = path.slice(root.length + 1).split('/');
  const name = names.pop();
  const siblings = names.reduce((node, next) => node?.children?.get(next), top)?.children;
  return { siblings, name, node: siblings?.get(name) };
}

function replay(event) {
  const { type, path, isDirectory, from, to } = event;
  if (type === 'overflow') overflows++;
  if (path === root) return;
  const { siblings, name, node } = locate(path);
  // What a renamed directory takes to an ignored path leaves from there.
  const leaves = node && (type === 'delete' || type === 'moved_from');
  if (!siblings || (isIgnored(path) && !leaves)) {
    problems.push(`an event from nowhere: ${JSON.stringify(event)}`);
  } else if (type === 'moved_to' && from) {
    const source = locate(from);
    if (!source.node) problems.push(`a move of nothing: ${JSON.stringify(event)}`);
    source.siblings?.delete(source.name);
    siblings.set(name, source.node ?? {});
  } else if (type === 'create' || type === 'moved_to') {
    siblings.set(name, isDirectory ? { children: node?.children ?? new Map() } : {});
  } else if (type === 'delete' || (type === 'moved_from' && !to)) {
    siblings.delete(name);
  } else if (node && type === 'attrib') {
    node.isTouched = true;
  } else if (node && (type === 'modify' || type === 'close_write')) {
    node.isClosed = type === 'close_write';
  }
}

function listReplay(node, path) {
  return [...node.children].flatMap(([name, child]) =>
    child.children
      ? [`${path}/${name}/`, ...listReplay(child, `${path}/${name}`)]
      : `${path}/${name}`,
  );
}

function resolved(path) {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}

// Which of the links behind a link are followed is the watcher's choice.
function listFollowing(directory, isBehindLink) {
  return readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const path = `${directory}/${entry.name}`;
    const target = entry.isSymbolicLink() && resolved(path);
    const isFollowed =
      target &&
      lstatSync(target).isDirectory() &&
      (isBehindLink ? locate(path).node?.children : !`${directory}/`.startsWith(`${target}/`));
    if (!isFollowed && !entry.isDirectory()) return path;
    return [`${path}/`, ...listFollowing(path, isBehindLink || isFollowed)];
  });
}

function compare(what, wanted, got) {
  const [left, right] = [new Set(wanted), new Set(got)];
  for (const path of left) if (!right.has(path)) problems.push(`${what} lacks ${path}`);
  for (const path of right) if (!left.has(path)) problems.push(`${what} has a stray ${path}`);
}

// What a path is travels with its node, so any difference from the last look needs its event.
function compareState(path) {
  const { node } = locate(path);
  if (!node) return;
  const isLink = variant === 'following' && lstatSync(path).isSymbolicLink();
  const stats = lstatSync((isLink && resolved(path)) || path);
  const { mode } = stats;
  const target = stats.isSymbolicLink() ? readlinkSync(path) : undefined;
  const contents = stats.isFile() ? readFileSync(path, 'utf8') : undefined;
  const isRewritten = stats.isFile() && node.isClosed;
  if (stats.isFile() && contents !== (node.contents ?? '') && !isRewritten)
    problems.push(`no close_write for ${path}`);
  if (node.mode !== undefined && !isRewritten && !isLink) {
    if (target !== node.target) problems.push(`no event for the kind or target of ${path}`);
    if (mode !== node.mode && !node.isTouched) problems.push(`no attrib for ${path}`);
  }
  Object.assign(node, { mode, target, contents, isClosed: false, isTouched: false });
}

const watcher = await watch(root, options);
watcher.on('events', (events) => events.forEach(replay));
watcher.on('error', (error) => problems.push(error.message));
process.on('disconnect', () => watcher.close());
process.on('message', async () => {
  await watcher.sync();
  const disk = variant === 'following' ? listFollowing(root) : listTree(root, isIgnored);
  const directories = [`${root}/`, ...disk.filter((path) => path.endsWith('/'))];
  compare('the replay', disk, listReplay(top, root));
  compare(
    'watched()',
    directories,
    watcher.watched().map((path) => `${path}/`),
  );
  for (const path of disk) compareState(path.replace(/\/$/, ''));
  const held = kernelWatches();
  // Links and git's rules have watches of their own.
  if (held !== directories.length && !['following', 'polled', 'gitignore'].includes(variant))
    problems.push(`${held} watches for ${directories.length} directories`);
  process.send({ problems, overflows, paths: disk.length });
});
process.send('ready');
