// A sync daemon: keeps TARGET equal to SOURCE, through restarts and kill -9.
//   node mirror.js SOURCE TARGET SNAPSHOT [POLL [BACKEND]]
import fs from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { pathToBytes, watchChanges } from 'hoststate/watch';

const [source, target, snapshot] = process.argv.slice(2, 5).map((path) => resolve(path));
const [poll, backend] = process.argv.slice(5);
const top = await fs.mkdir(target, { recursive: true }).then(() => fs.realpath(target));
const mirrored = (path) => top + path.slice(source.length);
const { O_NOFOLLOW, O_NONBLOCK, R_OK, W_OK, X_OK } = fs.constants;
const MOVED_ON = ['ENOENT', 'ENOTDIR', 'EISDIR', 'ENOTEMPTY', 'ELOOP', 'EINVAL', 'ENXIO'];

async function copy({ path, kind, stats }, to) {
  if (kind === 'symlink') {
    await fs.symlink(await fs.readlink(pathToBytes(path), 'buffer'), to);
    return (await fs.lstat(pathToBytes(path))).ino === stats.ino;
  }
  const file = await fs.open(pathToBytes(path), O_NOFOLLOW | O_NONBLOCK);
  try {
    const now = await file.stat();
    if (!now.isFile() || now.ino !== stats.ino) return false;
    await fs.writeFile(to, file.createReadStream(), { mode: 0o600 }); // copyFile hangs if it shrinks
    return await fs.chmod(to, now.mode).then(() => true);
  } finally {
    await file.close();
  }
}

/** Resolves to false if the source has moved on since the change. */
async function handle(change) {
  const { type, path, from, kind, stats } = change;
  const to = pathToBytes(mirrored(path));
  // After a crash a removal may come again, when its directory is already a symlink here.
  const parent = pathToBytes(dirname(mirrored(path)));
  if (!parent.equals(await fs.realpath(parent, 'buffer'))) return true;
  if (type === 'moved') {
    await fs.rename(pathToBytes(mirrored(from)), to);
  } else if (type !== 'removed' && kind === 'directory') {
    await fs.mkdir(to, { recursive: true });
    await fs.chmod(to, stats.mode);
    await fs.access(to, R_OK | W_OK | X_OK).catch(() => fs.chmod(to, stats.mode | 0o700));
  } else {
    await fs.rm(to, { recursive: true, force: true });
    if (type !== 'removed' && kind !== 'other') return await copy(change, to);
  }
  return true;
}

const changes = await watchChanges(source, { snapshot, poll, backend, pollMs: 100 });
for await (const batch of changes) {
  for (const change of batch) {
    const outcome = await handle(change).catch((error) => error);
    if (!outcome || MOVED_ON.includes(outcome.code)) changes.retry(change.path);
    else if (outcome.code === 'EACCES') console.error(outcome.message);
    else if (outcome !== true) throw outcome;
  }
  await changes.commit();
}
