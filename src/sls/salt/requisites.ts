// Finds the targets of requisites, and the order that follows from them.
import { nearestWord } from '../../base/fields.js';
import { globMatcher, isGlob } from '../patterns.js';
import { formatOrigin, invalid, located, publicOrigin, quote } from '../problems.js';
import { slsNameOf } from '../tree.js';
import type { Chunk } from './chunks.js';
import type { Requisite } from './declarations.js';
import type { Faults } from './faults.js';

/** The words whose targets run first, in the order in which Salt runs them. */
const ORDERING = [
  'require',
  'require_any',
  'watch',
  'watch_any',
  'onfail',
  'onfail_any',
  'onfail_all',
  'onchanges',
  'onchanges_any',
];
/** Requisites that a load may have in all. Globs between many states multiply. */
const MAX_LINKS = 2_000_000;

function addTo<Key>(index: Map<Key, Chunk[]>, key: Key, chunk: Chunk): void {
  const group = index.get(key);
  if (group) group.push(chunk);
  else index.set(key, [chunk]);
}

class Targets {
  readonly #byWord = new Map<string, Chunk[]>();
  readonly #bySls = new Map<string, Chunk[]>();
  readonly #found = new Map<string, Chunk[]>();

  constructor(
    private readonly chunks: Chunk[],
    private readonly includes: Map<string, string[]>,
  ) {
    for (const chunk of chunks) {
      for (const word of new Set([chunk.id, chunk.name])) addTo(this.#byWord, word, chunk);
      addTo(this.#bySls, slsNameOf(chunk.file), chunk);
    }
  }

  /** Undefined if nothing answers to it. An SLS file without states does, with an empty list. */
  find({ by, pattern }: Requisite): Chunk[] | undefined {
    const key = `${by}:${pattern}`;
    const found =
      this.#found.get(key) ?? (by === 'sls' ? this.#inSls(pattern) : this.#named(by, pattern));
    if (found) this.#found.set(key, found);
    return found;
  }

  #named(by: string, pattern: string): Chunk[] | undefined {
    const matches = globMatcher(pattern);
    const named = isGlob(pattern)
      ? this.chunks.filter(({ id, name }) => matches(id) || matches(name))
      : (this.#byWord.get(pattern) ?? []);
    const found = named.filter(({ module }) => by === 'id' || by === module);
    return found.length > 0 ? found : undefined;
  }

  #inSls(pattern: string): Chunk[] | undefined {
    const all = isGlob(pattern)
      ? [...this.includes.keys()].filter(globMatcher(pattern))
      : [pattern];
    const names = new Set(all.filter((name) => this.includes.has(name)));
    // A file that only includes others stands for them.
    for (const name of names) {
      if (!this.#bySls.has(name))
        for (const included of this.includes.get(name) ?? []) names.add(included);
    }
    return names.size > 0 ? [...names].flatMap((name) => this.#bySls.get(name) ?? []) : undefined;
  }

  /** Salt lets an `_in` form lead nowhere if it names an SLS, or the ID of another module's state. */
  mayMiss({ word, by, pattern }: Requisite): boolean {
    if (!word.endsWith('_in')) return false;
    return by === 'sls' || (this.#byWord.get(pattern) ?? []).some(({ id }) => id === pattern);
  }

  advice({ by, pattern }: Requisite): string {
    if (by === 'sls') return '; is it included?';
    const other = this.#byWord.get(pattern)?.[0];
    if (other) return `; there is a ${other.module} state of that name`;
    if (by === 'id' && /^\w+[: ]/.test(pattern)) return '; is a colon or a space missing?';
    const composed = pattern.normalize();
    if ([...this.#byWord.keys()].some((word) => word.normalize() === composed))
      return '; one looks the same, but its accents are other Unicode characters';
    const nearest = nearestWord(pattern, this.#byWord.keys());
    return nearest && nearest.length < 200 ? `; did you mean ${quote(nearest)}?` : '';
  }
}

/** `use` hands on arguments, but not the name and not what the model itself got by `use`. */
function inherit(chunks: Chunk[]): void {
  const inherited = chunks.map((chunk) =>
    [...(chunk.links.get('use') ?? [])].flatMap(({ args }) => [...args]),
  );
  for (const [index, { args }] of chunks.entries()) {
    for (const [name, given] of inherited[index] ?? []) {
      if (!args.has(name) && !['name', 'names', 'order'].includes(name)) args.set(name, given);
    }
  }
}

function reportMissing(chunk: Chunk, requisite: Requisite, targets: Targets, faults: Faults): void {
  const { word, by, pattern, origin } = requisite;
  const what = by === 'sls' ? 'SLS file' : by === 'id' ? 'state' : `${by} state`;
  const advice = faults.many ? '' : targets.advice(requisite);
  const missing = `there is no ${what} ${quote(pattern)}${advice}`;
  if (targets.mayMiss(requisite)) {
    // The chunks of one `names` share the list.
    chunk.warnings = [
      ...chunk.warnings,
      located(publicOrigin(origin), `${word} is ignored: ${missing}`),
    ];
  } else {
    faults.add(invalid(publicOrigin(origin), `${word}: ${missing}`));
  }
}

function addLinks(chunk: Chunk, { word, by, pattern }: Requisite, found: Chunk[]): void {
  const forward = word.replace(/_in$/, '');
  // For an `_in` form, Salt goes by names only if no state has that ID.
  const byId = forward === word ? [] : found.filter(({ id }) => id === pattern);
  for (const target of byId.length > 0 ? byId : found) {
    // A glob or an SLS name may well cover the state that uses it.
    if (target === chunk && (by === 'sls' || isGlob(pattern))) continue;
    const [from, to] = forward === word ? [chunk, target] : [target, chunk];
    from.links.set(forward, (from.links.get(forward) ?? new Set<Chunk>()).add(to));
  }
}

/** Fills in each chunk's `links`. */
export function linkChunks(chunks: Chunk[], includes: Map<string, string[]>, faults: Faults): void {
  const targets = new Targets(chunks, includes);
  let count = 0;
  for (const chunk of chunks) {
    for (const requisite of chunk.requisites) {
      const found = targets.find(requisite);
      if (!found && !chunk.origin.unknown) reportMissing(chunk, requisite, targets, faults);
      count += found?.length ?? 0;
      if (count > MAX_LINKS)
        throw invalid(requisite.origin, `the requisites pass the limit of ${MAX_LINKS} links`);
      if (found) addLinks(chunk, requisite, found);
    }
  }
  inherit(chunks);
}

export function linked({ links }: Chunk, ...words: string[]): Chunk[] {
  return links.size === 0 ? [] : words.flatMap((word) => [...(links.get(word) ?? [])]);
}

function cycleError(trail: Chunk[], again: Chunk): Error {
  const members = trail.slice(trail.indexOf(again));
  const labels = members.slice(0, 20).map(({ id, origin }) => `${id} (${formatOrigin(origin)})`);
  const path = [...labels, ...(members.length > 20 ? ['…'] : []), again.id].join(', which needs ');
  return invalid(again.origin, `the requisites form a cycle: ${path}`);
}

/** `starts` and all that they need, each after its requisites. No recursion, as chains get long. */
export function inRunOrder(starts: Chunk[]): Chunk[] {
  const done = new Set<Chunk>();
  const trail = new Map<Chunk, Iterator<Chunk, undefined>>();
  const stack: Chunk[] = [];
  const enter = (chunk: Chunk): void => {
    if (done.has(chunk)) return;
    if (trail.has(chunk)) throw cycleError(stack, chunk);
    trail.set(chunk, linked(chunk, ...ORDERING).values());
    stack.push(chunk);
  };
  for (const start of starts) {
    enter(start);
    for (let chunk = stack.at(-1); chunk; chunk = stack.at(-1)) {
      const next = trail.get(chunk)?.next().value;
      if (next) enter(next);
      else done.add(stack.pop() as Chunk);
    }
  }
  return [...done];
}
