// What a state says of the lines for its mount point, so that two which would undo each other are refused.

import { valueIn } from '../../host/option-words.js';
import { isSecret, redactSource, redactWords } from '../../mount/secrets.js';
import { fingerprint } from '../fingerprint.js';
import { foldedSource, meaningOfOptions } from './find-line.js';
import type { FstabLine } from './line.js';
import { isOpenType } from './resolve.js';

type Run = { fstab: string } | undefined;
type Claims = Record<string, string | number | boolean | undefined>;

const lineIn = (fstab: string | undefined, run: Run): string =>
  `the line in ${fstab ?? run?.fstab ?? '/etc/fstab'}`;
const named = (source: string): string => redactSource(foldedSource(source));

export function claimsOfLine(
  { fstab, source, fstype, options, dump, pass, matchOn }: FstabLine,
  run?: Run,
): Claims {
  const line = lineIn(fstab, run);
  const exists = { [line]: true, [`${line} for ${named(source)}`]: true };
  // Found by more than its mount point, it may be one of several.
  if (matchOn?.some((column) => column !== 'target')) return exists;
  const secrets = options?.words.filter(isSecret).map(valueIn) ?? [];
  return {
    ...exists,
    [`the source of ${line}`]: named(source),
    [`the type of ${line}`]: options?.bind || isOpenType(fstype) ? undefined : fstype,
    [`the options of ${line}`]: options && meaningOfOptions(redactWords(options.words), fstype),
    [`the password of ${line}`]:
      secrets.length > 0 ? `secret ${fingerprint(secrets.sort().join('\0'))}` : undefined,
    [`the dump of ${line}`]: dump,
    [`the pass of ${line}`]: pass,
  };
}

export function claimsOfNoLine(
  {
    fstab,
    source,
  }: {
    fstab: string | undefined;
    source: string | undefined;
  },
  run?: Run,
): Claims {
  return {
    [source === undefined ? lineIn(fstab, run) : `${lineIn(fstab, run)} for ${named(source)}`]:
      false,
  };
}
