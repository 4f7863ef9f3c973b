// utab, where mount(8) keeps the options that the kernel never sees. systemd reads `_netdev` there.

import { statSync } from 'node:fs';
import { accessDenied, hasCode, messageOf } from '../base/errors.js';
import { type CallOptions, Deadline, within } from '../base/limits.js';
import { serializeShared } from '../base/serialize.js';
import { call } from '../binding/call.js';
import { editUtab, type LineEdit } from '../binding/mount-host.js';
import { readRunFile } from '../fs/text-files.js';
import { escapeField, unescapeField } from '../host/escapes.js';
import { hostOf } from '../host/host.js';
import { readKernelFile } from '../host/kernel-file.js';
import { splitWords } from '../host/option-words.js';
import type { Mount } from '../host/table.js';
import type { MountOptions } from './options.js';
import { isPlaceholder } from './types/traits.js';

const UTAB = '/run/mount/utab';
const KEPT = /^(?:_netdev$|user$|x-|u?helper=)/;

type Warn = (warning: string) => void;

export interface UtabLine {
  text: string;
  /** From util-linux 2.39. */
  id: number;
  source: string | undefined;
  root: string | undefined;
  words: string[];
}

interface Utab {
  version?: string;
  byTarget: Map<string, UtabLine[]>;
  /** The edits that wait for the write under way, and go in one write after it. */
  batch: LineEdit[];
}

const utabOfHost = (): Utab => ({ byTarget: new Map(), batch: [] });

/** Those of the options that belong in utab. */
export function utabWords({ userspace }: MountOptions): string[] {
  return userspace.filter((word) => KEPT.test(word));
}

function parse(contents: string): Map<string, UtabLine[]> {
  const byTarget = new Map<string, UtabLine[]>();
  for (const text of contents.split('\n')) {
    const field = (name: string): string | undefined => {
      const found = text.split(' ').find((one) => one.startsWith(`${name}=`));
      return found && unescapeField(found.slice(name.length + 1));
    };
    const target = field('TARGET');
    if (target === undefined || text.includes('\0')) continue;
    const words = splitWords(field('OPTS') ?? '');
    const line = {
      text,
      id: Number(field('ID')),
      source: field('SRC'),
      root: field('ROOT'),
      words,
    };
    byTarget.set(target, [...(byTarget.get(target) ?? []), line]);
  }
  return byTarget;
}

// It is replaced whole, so reading takes no lock. Our own /run is a tmpfs, so its stat can't hang.
async function linesAt(target: string, limits: CallOptions): Promise<UtabLine[]> {
  try {
    const utab = hostOf(limits).slot(utabOfHost);
    const status = limits.host ? undefined : statSync(UTAB, { throwIfNoEntry: false });
    if (!limits.host && (!status?.isFile() || status.size === 0)) return [];
    const text = limits.host && ((await readRunFile(UTAB, limits)) ?? '');
    const version = text ?? `${status?.ino} ${status?.size} ${status?.ctimeMs}`;
    if (version !== utab.version) utab.byTarget = parse(text ?? readKernelFile(UTAB) ?? '');
    utab.version = version;
    return utab.byTarget.get(target) ?? [];
  } catch (error) {
    const denied = accessDenied(error);
    if (denied) throw denied;
    return [];
  }
}

function lineAmong(lines: UtabLine[], mount: Mount): UtabLine | undefined {
  return lines.findLast(
    ({ id, source = '', root }) =>
      id === mount.id || (source === mount.source && root === mount.root),
  );
}

/** The line that libmount takes for this mount. */
export async function utabLineOf(mount: Mount, limits: CallOptions): Promise<UtabLine | undefined> {
  return lineAmong(await linesAt(mount.target, limits), mount);
}

/** The lines that go when `mount` does: all for its path, unless another mount stays there. */
export async function utabLinesToGo(mount: Mount, limits: CallOptions): Promise<UtabLine[]> {
  const lines = await linesAt(mount.target, limits);
  if (lines.length === 0) return lines;
  const below = hostOf(limits).mounts.table.parentOf(mount);
  if (below?.target !== mount.target || isPlaceholder(below.fstype)) return lines;
  const own = lineAmong(lines, mount);
  return own ? [own] : [];
}

function write(edits: LineEdit[], limits: CallOptions): Promise<void> {
  const utab = hostOf(limits).slot(utabOfHost);
  utab.batch.push(...edits);
  return serializeShared(utab, () => {
    const args = { path: UTAB, edits: utab.batch.splice(0) };
    return call(editUtab, args, { what: `writing ${UTAB}`, lane: UTAB }, new Deadline({}, limits));
  });
}

// The mount or unmount has worked, so this only warns, and leaves time for what follows.
async function edit(
  edits: LineEdit[],
  target: string,
  warn: Warn,
  limits: CallOptions,
): Promise<void> {
  const { signal, timeoutMs } = Deadline.from(limits);
  try {
    await within(write(edits, limits), `writing ${UTAB}`, { signal, timeoutMs: timeoutMs / 2 });
  } catch (error) {
    // As for mount(8), a /run that is not ours to write has no utab for us.
    if (hasCode(error, 'EACCES', 'EROFS', 'ENOENT')) return;
    warn(`could not update the line for ${target} in ${UTAB}: ${messageOf(error)}`);
  }
}

function optionsField(words: readonly string[]): string {
  return `OPTS=${escapeField(words.join())}`;
}

function lineFor(
  { source, target, root }: Mount,
  words: readonly string[],
  bindSource?: string,
): string {
  const fields = { SRC: source, TARGET: target, ROOT: root, BINDSRC: bindSource };
  const given = Object.entries(fields).flatMap(([name, value]) =>
    value ? `${name}=${escapeField(value)}` : [],
  );
  return [...given, optionsField(words)].join(' ');
}

/** Gives a new mount its line. */
export function addToUtab(
  mount: Mount,
  { words, bindSource }: { words: readonly string[]; bindSource?: string | undefined },
  warn: Warn,
  limits: CallOptions,
): Promise<void> {
  return edit([{ added: lineFor(mount, words, bindSource) }], mount.target, warn, limits);
}

/** Adds the words that the line of a mount lacks, as a remount does. */
export async function mergeIntoUtab(
  mount: Mount,
  words: readonly string[],
  warn: Warn,
  limits: CallOptions,
): Promise<void> {
  const line = words.length > 0 ? await utabLineOf(mount, limits) : undefined;
  const lacking = words.filter((word) => !line?.words.includes(word));
  if (lacking.length === 0) return;
  if (!line) return addToUtab(mount, { words }, warn, limits);
  const others = line.text.split(' ').filter((field) => field && !field.startsWith('OPTS='));
  const added = [...others, optionsField([...line.words, ...lacking])].join(' ');
  await edit([{ removed: line.text, added }], mount.target, warn, limits);
}

export async function removeFromUtab(
  lines: readonly UtabLine[],
  target: string,
  limits: CallOptions,
): Promise<void> {
  const edits = lines.map(({ text }) => ({ removed: text }));
  await edit(edits, target, process.emitWarning, limits);
}
