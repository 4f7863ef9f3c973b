// Each volume is an image file. The folder must have the same path here and on the node.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdir, open, rename, rm, stat, truncate, unlink } from 'node:fs/promises';
import { basename } from 'node:path';
import { promisify } from 'node:util';
import { identify } from 'hoststate/block';

const FSTYPES = ['ext4', 'xfs', 'btrfs'];

/** `status` is gRPC's name for the cause. */
export const refusal = (status, message) => Object.assign(new Error(message), { status });

export async function openImages(folder, host) {
  // An image gets its name only when it is whole, so a kill leaves nothing half made but in here.
  const unfinished = `${folder}/.unfinished`;
  await rm(unfinished, { recursive: true, force: true });
  await mkdir(unfinished, { recursive: true });

  function pathOf(id) {
    if (/^\w[\w.-]*$/.test(id)) return `${folder}/${id}`;
    throw refusal('INVALID_ARGUMENT', `not a volume id: ${JSON.stringify(id)}`);
  }

  async function make(image, sizeBytes, fstype) {
    const path = `${unfinished}/${randomUUID()}`;
    const handle = await open(path, 'wx', 0o600);
    try {
      await handle.truncate(sizeBytes);
      if (fstype) await promisify(execFile)(`mkfs.${fstype}`, ['-q', path]);
      await handle.sync();
      await rename(path, image);
    } finally {
      await handle.close();
      await rm(path, { force: true });
    }
  }

  // What wipefs leaves looks like a damaged filesystem. Whoever wiped ID says so with the file
  // .wiped/ID, which counts once.
  function takeWipedMark(image) {
    return unlink(`${folder}/.wiped/${basename(image)}`).then(
      () => true,
      () => false,
    );
  }

  /** Makes it if it is missing. With `fstype`, it formats a blank or wiped one, and never any other. */
  async function prepare(image, sizeBytes, fstype) {
    if (fstype && !FSTYPES.includes(fstype))
      throw refusal('INVALID_ARGUMENT', `the filesystem must be one of ${FSTYPES.join(', ')}`);
    const found = await identify(image, { host }).catch((error) => {
      if (error.code !== 'ENOENT') throw error;
    });
    if (!found && !sizeBytes) throw refusal('NOT_FOUND', `there is no ${image}, and no sizeBytes`);
    if (!found) return make(image, sizeBytes, fstype);
    if (!fstype || (found.state === 'filesystem' && found.fstype === fstype)) return;
    const isFree =
      found.state === 'blank' || (found.reason === 'unknown-data' && (await takeWipedMark(image)));
    if (isFree) return make(image, found.sizeBytes, fstype);
    const holds = found.fstype ?? found.reason ?? found.state;
    throw refusal('FAILED_PRECONDITION', `${image} is not blank, and not ${fstype}: ${holds}`);
  }

  /** Gives the size that it then has. It never shrinks. */
  async function enlarge(image, sizeBytes) {
    const { size } = await stat(image);
    if (size < sizeBytes) await truncate(image, sizeBytes);
    return Math.max(size, sizeBytes);
  }

  return { pathOf, prepare, enlarge };
}
