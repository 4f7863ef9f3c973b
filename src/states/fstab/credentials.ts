// Everyone can read fstab, so a line's password goes into a file beside it that only root reads.

import { ignoring } from '../../base/errors.js';
import { childOf, parentOf } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { type Absent, type Entry, inspect } from '../../fs/entries.js';
import type { FstabFields } from '../../fstab/parse.js';
import { keyOf, valueIn } from '../../host/option-words.js';
import { isSecret, redactSource } from '../../mount/secrets.js';
import { createParents, readContents, writeContents } from '../entries.js';
import { remove } from '../guard/index.js';
import { fileNameFor } from '../run-records.js';
import type { Obstacle } from './line.js';

/** A credentials file that is missing, or not as it should be. */
export interface CredentialsWrite {
  seen: Entry | Absent;
  contents: string;
}

const folderOf = (fstab: string): string => `${fstab}.credentials`;

/** Lines in fstab name it, so it must stay the same in every release. */
export function credentialsPath(
  fstab: string,
  { source, target }: Pick<FstabFields, 'source' | 'target'>,
): string {
  return childOf(folderOf(fstab), fileNameFor(`${redactSource(source)} ${target}`));
}

/** The credentials files of ours that these lines name. */
export function credentialsOf(lines: readonly FstabFields[], fstab: string): string[] {
  return lines
    .flatMap(({ options }) => options.flatMap((word) => valueIn(word) ?? []))
    .filter((path) => parentOf(path) === folderOf(fstab));
}

export async function observeCredentials(
  path: string,
  contents: string,
  context: StateContext,
): Promise<CredentialsWrite | undefined> {
  const seen = await readContents(path, context);
  const holds =
    seen.type !== 'absent' && !(seen.mode & 0o077) && seen.contents.equals(Buffer.from(contents));
  return holds ? undefined : { seen, contents };
}

export async function writeCredentials(
  { seen, contents }: CredentialsWrite,
  context: StateContext,
): Promise<void> {
  await createParents(seen, { mode: 0o700 }, context);
  await writeContents(seen, { contents, mode: 0o600 }, context);
}

export async function removeCredentials(path: string, context: StateContext): Promise<void> {
  const entry = await inspect(path, context.limits, { noFollow: true });
  if (entry.type === 'file') await remove(entry, context).catch(ignoring('ENOENT'));
}

/** A password that no file can take. */
export function passwordObstacles(
  source: string,
  words: readonly string[],
  path: string,
): Obstacle[] {
  const word = words.find((one) => isSecret(one) && one !== `${keyOf(one)}=`);
  if (!word && redactSource(source) === source) return [];
  const place = word ? `${keyOf(word)}=` : 'the source';
  const cause = `the password in ${place} would be in ${path}, which everyone can read; put it in a file that the filesystem reads it from`;
  return [{ cause, isFatal: true, bootsAnyway: true }];
}
