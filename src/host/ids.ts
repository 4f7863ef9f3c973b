// The ids of a host that has its own user namespace. States and reports use that host's ids, and
// the kernel speaks to this process in ours.
import { HostStateError } from '../base/errors.js';

export type IdKind = 'uid' | 'gid';

/** An id of ours that the host has none for reads as this much more, so it equals no account there. */
export const UNMAPPED = 2 ** 32;
const NOBODY = 65534;

/** As a process of that host sees it. */
export const shownId = (id: number): number => (id < UNMAPPED ? id : NOBODY);

interface Range {
  inside: number;
  outside: number;
  count: number;
}

/** Of uid_map or gid_map. */
export function parseIdMap(text: string): Range[] {
  return [...text.matchAll(/(\d+) +(\d+) +(\d+)/g)].map(([, inside, outside, count]) => ({
    inside: Number(inside),
    outside: Number(outside),
    count: Number(count),
  }));
}

export function translateId(
  ranges: readonly Range[],
  id: number,
  from: 'inside' | 'outside',
): number | undefined {
  const range = ranges.find((one) => id >= one[from] && id - one[from] < one.count);
  return range && id - range[from] + range[from === 'inside' ? 'outside' : 'inside'];
}

export function unmappedError(kind: IdKind, account: string | number, where: string): Error {
  const message = `the ${kind === 'uid' ? 'user' : 'group'} ${account} has no id in ${where} user namespace, so nothing can be given to it`;
  return new HostStateError('EINVAL', message);
}

// The addon's calls name every id in one of these ways. `owner` is of a symlink.
const KIND_OF_KEY = new Map<string, IdKind>([
  ['uid', 'uid'],
  ['gid', 'gid'],
  ['owner', 'uid'],
]);

function mapIds(data: unknown, convert: (kind: IdKind, id: number) => number): unknown {
  if (Array.isArray(data)) return data.map((item) => mapIds(item, convert));
  if (!data || Object.getPrototypeOf(data) !== Object.prototype) return data;
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => {
      const kind = typeof value === 'number' && KIND_OF_KEY.get(key);
      return [key, kind ? convert(kind, value) : mapIds(value, convert)];
    }),
  );
}

export class IdMaps {
  readonly #ranges: Record<IdKind, Range[]>;

  constructor(userMap: string, groupMap: string) {
    this.#ranges = { uid: parseIdMap(userMap), gid: parseIdMap(groupMap) };
  }

  /** Undefined if the host has no such id. */
  ours(kind: IdKind, id: number): number | undefined {
    return id >= UNMAPPED ? id - UNMAPPED : translateId(this.#ranges[kind], id, 'inside');
  }

  theirs(kind: IdKind, id: number): number {
    return translateId(this.#ranges[kind], id, 'outside') ?? UNMAPPED + id;
  }

  /** The arguments of a call. */
  toKernel<Args>(args: Args): Args {
    return mapIds(args, (kind, id) => {
      const ours = id < 0 ? id : this.ours(kind, id);
      if (ours === undefined) throw unmappedError(kind, id, "that host's");
      return ours;
    }) as Args;
  }

  /** Its outcome. */
  fromKernel<Outcome>(outcome: Outcome): Outcome {
    return mapIds(outcome, (kind, id) => this.theirs(kind, id)) as Outcome;
  }
}
