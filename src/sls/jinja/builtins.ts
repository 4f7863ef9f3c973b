// Every filter, and the functions that any template has.

import { nearestWord } from '../../base/fields.js';
import { asOrdered } from '../data.js';
import type { Value } from '../values.js';
import { dictFrom } from './collection-methods.js';
import { asInteger, asString, itemsOf, toText, truthy } from './convert.js';
import { getter, LIST_FILTERS } from './list-filters.js';
import { Fault, spendItems } from './run.js';
import { Callable, type Callback, Holder, Namespace, signature, table } from './runtime-objects.js';
import { SALT_FILTERS } from './salt-filters.js';
import { TEXT_FILTERS } from './text-filters.js';

/** The same as in Jinja's sandbox. */
const MAX_RANGE = 100_000;

const map: Callback = ([value = null, name, ...args], named) => {
  const items = truthy(value) ? itemsOf(value) : [];
  if (name === undefined) {
    if (!named.has('attribute')) throw new Fault('map needs a filter or an attribute');
    return items.map(getter(named.get('attribute') ?? null, named.get('default')));
  }
  const filter = FILTERS.get(asString(name));
  if (!filter)
    throw new Fault(
      `there is no filter named ${name}${suggestion(asString(name), FILTERS.keys())}`,
    );
  return items.map((item) => filter([item, ...args], named));
};

export const FILTERS = table({ ...TEXT_FILTERS, ...LIST_FILTERS, ...SALT_FILTERS, map });

export function suggestion(name: string, known: Iterable<string>): string {
  const nearest = name.length > 3 && nearestWord(name, known);
  return nearest ? `; did you mean ${nearest}?` : '';
}

function range(first: Value, second?: Value, stride: Value = 1): Value {
  const [start, stop] =
    second === undefined ? [0, asInteger(first)] : [asInteger(first), asInteger(second)];
  const step = asInteger(stride);
  if (step === 0) throw new Fault("a range's step can't be zero");
  const length = Math.max(0, Math.ceil((stop - start) / step));
  if (length > MAX_RANGE) throw new Fault(`this range is longer than the limit of ${MAX_RANGE}`);
  spendItems(length);
  return Array.from({ length }, (_, index) => start + index * step);
}

const cycler: Callback = (items) => {
  let turn = 0;
  const methods = table({
    next: () => items[turn++ % items.length] ?? null,
    reset: () => {
      turn = 0;
      return null;
    },
  });
  return new Holder('cycler', (name) => {
    const method = methods.get(name);
    if (method) return new Callable(name, method);
    return name === 'current' ? items[turn % items.length] : undefined;
  });
};

const FUNCTIONS: Record<string, Callback> = {
  range: signature('start stop? step?', range),
  dict: dictFrom,
  odict: (args, named) => asOrdered(dictFrom(args, named)),
  namespace: (args, named) => new Namespace(dictFrom(args, named)),
  cycler,
  joiner: signature('sep?', (separator = ', ') => {
    let calls = 0;
    return new Callable('joiner', () => (calls++ === 0 ? '' : separator));
  }),
  raise: signature('message', (message) => {
    throw new Fault(`the template raised ${JSON.stringify(toText(message))}`);
  }),
};

export const GLOBALS: ReadonlyMap<string, Value> = new Map(
  Object.entries(FUNCTIONS).map(([name, run]) => [name, new Callable(name, run)]),
);
