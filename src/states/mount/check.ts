// What can be known of a new mount without making it.
import type { StateContext } from '../../engine/state.js';
import { foreseen, HostStateError } from '../../errors.js';
import { inspect } from '../../fs/entries.js';
import { findRefusedOption } from '../../mount/diagnose.js';
import { filesystemFor } from '../../mount/filesystems/index.js';
import { explainNotPermitted, hasSysAdmin } from '../../mount/privilege.js';
import { prepare } from '../../mount/source.js';
import { identify } from '../../mount/volumes.js';
import { optionsOf, sourceOf, type Wanted } from './wanted.js';

/** Rejects if the source is missing or of another type, or the kernel refuses an option. */
export async function checkSource(wanted: Wanted, { limits }: StateContext): Promise<void> {
  const { target, fstype } = wanted;
  const source = sourceOf(wanted);
  const options = optionsOf(wanted);
  if (options.bind) {
    if ((await inspect(source, limits)).type !== 'absent') return;
    throw foreseen(
      'ENOENT',
      'mount',
      source,
      `can't bind ${source} on ${target}: it does not exist`,
    );
  }
  // It makes its own data, from more than the declared words.
  if (filesystemFor(fstype).mount) return;

  const { types, volume, data } = await prepare({ source, fstype, options }, limits);
  const [type] = types;
  if (type === undefined || types.length > 1) return;
  const held = volume && (await identify(volume, limits).catch(() => undefined))?.TYPE;
  const isOtherType = held && filesystemFor(held) !== filesystemFor(type);
  const cause = isOtherType
    ? `it holds ${held}, not ${type}`
    : await findRefusedOption(type, data, limits);
  if (cause)
    throw foreseen('EINVAL', 'mount', target, `can't mount ${source} on ${target}: ${cause}`);
}

/** The paths, other than its target, that a mount is made from. */
export function pathsUsedBy({ source, fstype, options }: Wanted): string[] {
  const named = (options && filesystemFor(fstype).pathsIn?.(options.data)) ?? [];
  return [source ?? '', ...named].filter((path) => path.startsWith('/') && !path.startsWith('//'));
}

/** Runs before a new mount is planned, so before anything is created for it. */
export async function checkNewMount(wanted: Wanted, context: StateContext): Promise<void> {
  const { forecast } = context;
  if (context.preflight && !hasSysAdmin()) {
    throw new HostStateError(
      'ERR_CANNOT_MOUNT',
      `can't mount ${wanted.target}: ${explainNotPermitted()}`,
    );
  }
  // A real run finds these out by mounting.
  const isYetToCome = (path: string): boolean => forecast.supplies(path) || forecast.covers(path);
  if (context.dryRun && !pathsUsedBy(wanted).some(isYetToCome)) await checkSource(wanted, context);
}
