// `a.b`, `a[b]` and `a[b:c]`. A name is only ever looked up in a Map, so none leads into JavaScript.
import { nearestWord } from '../../base/fields.js';
import { quote } from '../problems.js';
import { isDict, isScalar, Thing, type Value } from '../values.js';
import { DICT_METHODS, LIST_METHODS, TUPLE_METHODS } from './collection-methods.js';
import {
  asInteger,
  asKey,
  asString,
  characters,
  defined,
  toText,
  typeOf,
  wrongType,
} from './convert.js';
import { braceFormat } from './format.js';
import { Fault, spendItems, spendText } from './run.js';
import { Callable, type Callback, Tuple, tuple, Undefined } from './runtime-objects.js';
import { STRING_METHODS } from './string-methods.js';

/** A method together with the object that it was taken from. */
export class Method extends Callable {
  constructor(
    readonly self: Value,
    name: string,
    run: Callback,
  ) {
    super(name, (args, named) => run([self, ...args], named));
  }
}

const format: Callback = ([self = null, ...args], named) =>
  braceFormat(asString(self), args, named, (object, key) => getItem(object, key));

function attributeOnly(object: Value, name: string): Value | undefined {
  if (object instanceof Thing) return defined(object).attribute(name);
  let run: Callback | undefined;
  if (isDict(object)) run = DICT_METHODS.get(name);
  else if (typeof object === 'string') run = name === 'format' ? format : STRING_METHODS.get(name);
  else if (object instanceof Tuple) run = TUPLE_METHODS.get(name);
  else if (Array.isArray(object)) run = LIST_METHODS.get(name);
  if (run) return new Method(object, name, run);
  return object instanceof Tuple && object.names ? object[object.names.indexOf(name)] : undefined;
}

function itemOnly(object: Value, key: Value): Value | undefined {
  if (isDict(object)) return isScalar(defined(key)) ? object.get(asKey(key)) : undefined;
  const index = typeof key === 'boolean' ? Number(key) : defined(key);
  if (typeof index !== 'number' || !Number.isInteger(index)) return undefined;
  if (typeof object === 'string') return characters(object).at(index);
  return Array.isArray(object) ? object.at(index) : undefined;
}

/** How the template spells the lookup, such as `pillar.app`, if that is known. */
type Spelling = () => string | undefined;

function missing(object: Value, key: Value, spelling?: Spelling): Undefined {
  defined(object);
  return new Undefined(() => {
    const name = isScalar(key) ? toText(key) : typeOf(key);
    const keys = isDict(object) && object.size < 1000 ? [...object.keys()].map(toText) : [];
    const nearest = name.length > 3 && nearestWord(name, keys);
    const help = nearest && nearest !== name ? `; did you mean ${quote(nearest)}?` : '';
    const spelled = spelling?.();
    const why = spelled && isDict(object) ? '' : `: ${typeOf(object)} has no such member`;
    return `${spelled ?? quote(name)} is undefined${why}${help}`;
  });
}

/** `object.name`: a method wins over a key. */
export function getAttribute(object: Value, name: string, spelling?: Spelling): Value {
  let found = attributeOnly(object, name);
  if (found === undefined) found = itemOnly(object, name);
  return found === undefined ? missing(object, name, spelling) : found;
}

/** `object[key]`: a key wins over a method. */
export function getItem(object: Value, key: Value, spelling?: Spelling): Value {
  let found = itemOnly(object, key);
  if (found === undefined && typeof key === 'string') found = attributeOnly(object, key);
  return found === undefined ? missing(object, key, spelling) : found;
}

export function getSlice(object: Value, [from = null, to = null, stride = null]: Value[]): Value {
  if (typeof object !== 'string' && !Array.isArray(object)) {
    throw wrongType('a list or a string to slice', object);
  }
  const all = typeof object === 'string' ? characters(object) : object;
  const step = asInteger(stride ?? 1);
  if (step === 0) throw new Fault("a slice's step can't be zero");
  const [lowest, highest] = step > 0 ? [0, all.length] : [-1, all.length - 1];
  const clamp = (bound: Value, fallback: number): number => {
    if (bound === null) return fallback;
    const index = asInteger(bound);
    return Math.min(highest, Math.max(lowest, index < 0 ? index + all.length : index));
  };
  const start = clamp(from, step > 0 ? lowest : highest);
  const length = Math.max(0, Math.ceil((clamp(to, step > 0 ? highest : lowest) - start) / step));
  if (typeof all === 'string' && step === 1) {
    spendText(length);
    return all.slice(start, start + length);
  }
  spendItems(length);
  const items = Array.from({ length }, (_, index) => all[start + index * step] ?? null);
  if (typeof object === 'string') return items.join('');
  return object instanceof Tuple ? tuple(items) : items;
}
