// The declaration of a mount that is no bind: a source that lasts, and the options to give again.

import { HostStateError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import { devicesOf, findVolume, loopImageOf, readSignature } from '../../block/volumes.js';
import { inspect } from '../../fs/entries.js';
import type { FstabEntry } from '../../fstab/parse.js';
import { keyOf } from '../../host/option-words.js';
import type { Mount } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf, wordsOfFlags } from '../../mount/flags.js';
import { NO_OPTIONS } from '../../mount/options.js';
import { isSecret, redactSource } from '../../mount/secrets.js';
import { daemonTypeOf, hidesSource, isFuse } from '../../mount/types/fuse/rules.js';
import { filesystemFor } from '../../mount/types/index.js';
import { MS, meaningOf } from '../../mount/words.js';
import type { Declaration } from './declaration.js';

// What the kernel adds to any type by itself.
const ADDED = /^(seclabel|emergency_ro|shutdown)$/;

// A path or a server's. Anything else is a name that the daemon made up, such as mergerfs's `1:2`.
const NAMES_A_PLACE = /^(\/|[^/:]+:\/|[^/:@]+@[^/:]+:)/;

function unlessOurs(error: unknown): undefined {
  if (error instanceof HostStateError) return undefined;
  throw error;
}

function dataOf({ fstype, superOptions }: Mount): string[] {
  const added = [ADDED, filesystemFor(fstype).addedWords];
  const isAdded = (word: string): boolean =>
    added.some((key) => key?.test(keyOf(word)) || key?.test(word));
  return superOptions.filter(
    (word) => meaningOf(word).is === 'data' && !isSecret(word) && !isAdded(word),
  );
}

/** The kernel shows the mode and owner that a tmpfs was mounted with, and not those it has now. */
async function withRootAsItIs(
  data: string[],
  target: string,
  limits: CallOptions,
): Promise<string[]> {
  const root = await inspect(target, limits).catch(unlessOurs);
  if (root?.type !== 'directory') return data;
  return [
    ...data.filter((word) => !/^(mode|uid|gid)=/.test(word)),
    ...(root.mode === 0o1777 ? [] : [`mode=${root.mode.toString(8)}`]),
    ...(root.uid === 0 ? [] : [`uid=${root.uid}`]),
    ...(root.gid === 0 ? [] : [`gid=${root.gid}`]),
  ];
}

interface Disk {
  source: string;
  words: string[];
  /** What libblkid finds on it. */
  type: string | undefined;
}

/** An image by its path, and a disk by its UUID where no other has that: their devices' names change. */
async function nameDisk(entry: Mount, limits: CallOptions): Promise<Disk | undefined> {
  const devices = (await devicesOf(entry, limits).catch(unlessOurs)) ?? [];
  const [device] = devices;
  if (device === undefined) return undefined;
  const signature = await readSignature({ path: entry.source, device }, limits).catch(unlessOurs);
  const type = signature?.TYPE;
  const image = devices.length === 1 ? loopImageOf(device, limits) : undefined;
  const file = image && (await inspect(image.path, limits).catch(unlessOurs));
  if (image && file?.type === 'file' && !isWithin(image.path, entry.target)) {
    const { path, offset, sizeLimit } = image;
    const part = [offset && `offset=${offset}`, sizeLimit && `sizelimit=${sizeLimit}`];
    return { source: path, words: ['loop', ...part.filter((word) => word !== 0)], type };
  }
  // A snapshot has the UUID of its volume, whose own name lasts.
  if (signature?.UUID && !entry.source.startsWith('/dev/mapper/')) {
    const source = `UUID=${signature.UUID}`;
    const found = await findVolume(source, NO_OPTIONS, limits).catch(unlessOurs);
    if (typeof found === 'object' && devices.includes(found.device ?? ''))
      return { source, words: [], type };
  }
  return { source: entry.source, words: [], type };
}

/** What to mount it from. */
interface Origin {
  source: string;
  fstype: string;
  data: string[];
  notes: string[];
}

async function kernelOrigin(
  entry: Mount,
  source: string,
  line: FstabEntry | undefined,
  limits: CallOptions,
): Promise<Origin> {
  const { fstype, target } = entry;
  const { hasRootOptions, loginIn } = filesystemFor(fstype);
  const data = hasRootOptions ? await withRootAsItIs(dataOf(entry), target, limits) : dataOf(entry);
  const login = loginIn ? loginIn(line?.options ?? [], data) : [];
  const note =
    'the kernel does not show its password; to mount it again, add credentials=FILE or guest';
  return { source, fstype, data: [...data, ...(login ?? [])], notes: login ? [] : [note] };
}

/** Undefined if neither fstab nor the mount says how its daemon was started. */
function daemonOrigin(
  entry: Mount,
  disk: Disk | undefined,
  line: FstabEntry | undefined,
): Origin | undefined {
  if (line) {
    const data = line.options.filter((word) => meaningOf(word).is === 'data' && !isSecret(word));
    const notes = line.options.some(isSecret) ? ['its password is left out'] : [];
    return { source: line.source, fstype: line.fstype, data, notes };
  }
  const fstype = daemonTypeOf(entry.fstype, disk?.type);
  const isNamed = disk || (NAMES_A_PLACE.test(entry.source) && !hidesSource(entry));
  if (!fstype || !isNamed) return undefined;
  const notes = ["the kernel does not show the daemon's own options; add those that it needs"];
  return { source: disk?.source ?? entry.source, fstype, data: dataOf(entry), notes };
}

/** `line` is fstab's for this mount, which knows what the kernel does not show. */
export async function declareFilesystem(
  entry: Mount,
  line: FstabEntry | undefined,
  limits: CallOptions,
): Promise<Declaration> {
  const { target, root } = entry;
  const leftOut = (why: string): Declaration => ({ target, notes: [why] });
  if (root.endsWith('//deleted')) return leftOut('what it was bound from has been deleted');
  if (!(filesystemFor(entry.fstype).showsPart?.(entry, []) ?? root === '/'))
    return leftOut(
      `it is a bind of ${root} of ${redactSource(entry.source)}, which no other mount shows`,
    );

  const disk = await nameDisk(entry, limits);
  const helpers = isFuse(entry.fstype) || undefined;
  const origin = helpers
    ? daemonOrigin(entry, disk, line)
    : await kernelOrigin(entry, disk?.source ?? (entry.source || 'none'), line, limits);
  if (!origin)
    return leftOut(
      'its FUSE daemon does not show what it was started with, and /etc/fstab has no line for it',
    );
  const { source, fstype, data, notes } = origin;
  if (redactSource(source) !== source) return leftOut('its source holds a password');
  if (
    filesystemFor(fstype)
      .pathsIn?.(data)
      .some((path) => path[0] !== '/')
  )
    notes.push('its options may hold relative paths');

  const flags = wordsOfFlags((mountFlagsOf(entry) | superFlagsOf(entry)) & ~MS.RELATIME);
  const words = [...flags.filter((word) => word !== 'rw'), ...(disk?.words ?? []), ...data];
  return {
    target,
    fields: { target, source, fstype, options: words.join() || 'defaults', helpers },
    notes,
  };
}
