// What would keep a line that is about to be written from being mounted at boot.

import { HostStateError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { parseTag } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { type FstabFields, formatFstabEntry } from '../../fstab/parse.js';
import { findRefusedOption } from '../../mount/diagnose.js';
import { redactSource } from '../../mount/secrets.js';
import { loadedDrivers } from '../../mount/source.js';
import { isParsedByKernel } from '../../mount/types/lines.js';
import { isBootedWithSystemd } from '../shutdown.js';
import { namesVolume, type Obstacle } from './line.js';
import { resolvePath, signatureOf } from './probes.js';
import { contradicts, isOpenType, type ResolvedLine } from './resolve.js';

// systemd decodes only the escapes of a space, a tab, a newline and a backslash, and copies the
// result into a unit file, which is UTF-8, trims its values and joins a line that ends in a backslash.
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what systemd misreads
const BEYOND_SYSTEMD = /[\x00-\x08\x0a-\x1f\x7f\p{Cs}]|^[#\ufeff \t]|[\\ \t]$/u;
// getmntent(3) cuts a line there.
const LONGEST_LINE = 4095;

/** Those that the text of the line shows. Only /etc/fstab is read at boot, so for another they are warnings. */
export function obstaclesInText(
  line: ResolvedLine,
  fields: FstabFields,
  path: string,
  limits: CallOptions,
): Obstacle[] {
  const { source, target, options, pass } = fields;
  const boots = path === '/etc/fstab';
  const found: Obstacle[] = [];
  const hasOddText = [source, target, options.join()].some((field) => BEYOND_SYSTEMD.test(field));
  if (hasOddText || Buffer.byteLength(formatFstabEntry(fields)) > LONGEST_LINE) {
    const cause = hasOddText
      ? 'systemd misreads a field that holds a line break, a control character or bytes that are not UTF-8, starts with # or ends in a space or a backslash'
      : `systemd reads only ${LONGEST_LINE} bytes of a line`;
    found.push({ cause, isFatal: boots && isBootedWithSystemd(limits) });
  }
  const isDevice = source.startsWith('/dev/') || parseTag(source) !== undefined;
  if (pass > 0 && isDevice && (!namesVolume(line) || line.options?.loop.offset)) {
    const cause = `fsck would be run on ${source}, which is not the filesystem; set pass to 0`;
    found.push({ cause, isFatal: true });
  }
  return found;
}

// mount(8) rewrites these, and a path or an account may be there by the boot.
const NOT_AS_WRITTEN = /^([ug]id|\w*context)=|^seclabel$|\//;

/** A type or an option that can't be mounted, whatever else is there by the boot. */
async function refusedAtBoot(line: ResolvedLine, limits: CallOptions): Promise<Obstacle[]> {
  const { type, options } = line;
  const source = redactSource(line.source);
  const found: Obstacle[] = [];
  if (type === 'auto' && !namesVolume(line))
    found.push({
      cause: `mount(8) can't tell the type of ${source}; give its fstype`,
      isFatal: true,
    });
  if (type === 'none' && !options?.bind)
    found.push({ cause: 'the type none needs the option bind or rbind', isFatal: true });
  if (!options?.bind && isParsedByKernel(type) && loadedDrivers().has(type)) {
    const data = options?.data.filter((word) => !NOT_AS_WRITTEN.test(word)) ?? [];
    const cause = await findRefusedOption(type, data, limits);
    if (cause) found.push({ cause, isFatal: true });
  }

  return found;
}

/** For a line that no mount has proved. What is missing may yet be made, so that is only a warning. */
export async function obstaclesOnHost(
  line: ResolvedLine,
  createsTarget: boolean,
  { limits, forecast }: StateContext,
): Promise<Obstacle[]> {
  const { target, type, words = [] } = line;
  const source = redactSource(line.source);
  const found = await refusedAtBoot(line, limits);
  if (words.includes('noauto')) return found;
  const isYetToCome = (path: string): boolean => forecast.supplies(path) || forecast.covers(path);
  const isMade = createsTarget || words.some((word) => /^x-mount\.mkdir/i.test(word));
  for (const path of [...(isMade ? [] : [target]), ...(namesVolume(line) ? [] : line.uses)]) {
    if (!isYetToCome(path) && (await resolvePath(path, limits)).isMissing)
      found.push({ cause: `${path} does not exist`, isFatal: false });
  }
  if (words.includes('nofail') || !namesVolume(line) || line.uses.some(isYetToCome)) return found;
  const signature = await signatureOf(line, limits);
  if (signature === 'absent' || (signature && !signature.TYPE)) {
    const what = signature === 'absent' ? 'does not exist' : 'holds no filesystem';
    found.push({
      cause: `${source} ${what}, and without nofail the boot stops for it`,
      isFatal: false,
    });
  } else if (signature?.TYPE && !isOpenType(type) && contradicts(signature.TYPE, type)) {
    found.push({ cause: `${source} holds ${signature.TYPE}, not ${type}`, isFatal: true });
  }
  return found;
}

/** Throws if one is fatal. */
export function warningsOf(obstacles: Obstacle[], target: string, path: string): string[] {
  const fatal = obstacles.find(({ isFatal }) => isFatal);
  if (!fatal) return obstacles.map(({ cause }) => `the line for ${target} may not boot: ${cause}`);
  const verdict = fatal.bootsAnyway
    ? 'is not written'
    : `would not boot, so it is not written to ${path}`;
  throw new HostStateError('ERR_BAD_FSTAB', `the line for ${target} ${verdict}: ${fatal.cause}`, {
    path,
  });
}
