// One chunk is one call of a state function: a declaration, or one of its `names`.
import { invalid, located } from '../problems.js';
import { isDict, isScalar, scalarText } from '../values.js';
import { type Body, type Declaration, readBody, wordOf } from './declarations.js';
import type { Faults } from './faults.js';

export interface Chunk extends Declaration {
  fun: string;
  name: string;
  /** The chunks that each requisite word leads to, with the `_in` forms turned around. */
  links: Map<string, Set<Chunk>>;
}

// Salt numbers states from here in the order of the files.
const FIRST_AUTOMATIC = 10_000;
const LAST = 1e12;
const MAX_STATES = 100_000;

// Written out, since a spread that adds keys is many times slower, and there may be 100,000.
function chunkOf(declaration: Declaration, name: string, overrides?: Body): Chunk {
  const { id, module, fun, origin, functionOrigin, file, args, requisites, warnings } = declaration;
  if (!fun) throw invalid(functionOrigin, `${module} lacks its function, as in ${module}.function`);
  return {
    id,
    module,
    fun,
    name,
    origin,
    functionOrigin,
    file,
    args: overrides ? new Map([...args, ...overrides.args]) : args,
    requisites: overrides ? [...requisites, ...overrides.requisites] : requisites,
    warnings: overrides ? [...warnings, ...overrides.warnings] : warnings,
    links: new Map(),
  };
}

function expand(declaration: Declaration): Chunk[] {
  const [name, names] = [declaration.args.get('name'), declaration.args.get('names')];
  if (names && !Array.isArray(names.value) && names.value !== null && !names.origin.unknown) {
    throw invalid(names.origin, 'names must be a list');
  }
  if (!names || !Array.isArray(names.value) || names.value.length === 0) {
    const chunk = chunkOf(
      declaration,
      typeof name?.value === 'string' ? name.value : declaration.id,
    );
    if (name && name.value !== null && typeof name.value !== 'string') {
      chunk.warnings.push(located(name.origin, 'name is not a string, so the ID stands in for it'));
    }
    return [chunk];
  }
  const { value: list, yaml } = names;
  const byName = new Map<string, Chunk>();
  for (const [index, entry] of list.entries()) {
    const origin = yaml.originOf(list, index);
    const [key, overrides] = (isDict(entry) && [...entry][0]) || [entry, null];
    const text = wordOf(key, origin, 'an item of names');
    if (byName.has(text)) continue;
    const chunk = chunkOf(declaration, text, readBody(overrides, declaration.fun, origin, yaml));
    chunk.args.set('name', { value: text, origin, yaml });
    byName.set(text, chunk);
  }
  return [...byName.values()];
}

function orderOf({ args }: Declaration, automatic: number): number {
  const given = args.get('order');
  if (!given || given.value === null || given.origin.unknown) return automatic;
  const text = isScalar(given.value) ? scalarText(given.value) : '';
  if (text === 'first' || text === 'last') return text === 'first' ? 0 : LAST;
  if (!/^-?\d+(\.\d+)?$/.test(text))
    throw invalid(given.origin, 'order must be a number, first or last');
  return Number(text) < 0 ? LAST + Number(text) : Number(text);
}

/** Sorted as Salt sorts them before it looks at requisites. */
export function chunksOf(declarations: Declaration[], faults: Faults): Chunk[] {
  const ranked: { chunk: Chunk; order: number; position: number; tie: string }[] = [];
  for (const [index, declaration] of declarations.entries()) {
    const names = declaration.args.get('names')?.value;
    if (ranked.length + (Array.isArray(names) ? names.length : 1) > MAX_STATES) {
      throw invalid(declaration.origin, `the files pass the limit of ${MAX_STATES} states`);
    }
    faults.attempt(() => {
      for (const [position, chunk] of expand(declaration).entries()) {
        const order = orderOf(chunk, FIRST_AUTOMATIC + index);
        const tie = chunk.module + chunk.name + chunk.fun;
        ranked.push({ chunk, order, position: chunk.args.has('names') ? position + 1 : 0, tie });
      }
    });
  }
  ranked.sort(
    (a, b) =>
      a.order - b.order || a.position - b.position || Number(a.tie > b.tie) - Number(a.tie < b.tie),
  );
  return ranked.map(({ chunk }) => chunk);
}
