// The value of an expression.
import type { EmptyValues } from '../empty-values.js';
import type { Origin, Unsupported } from '../problems.js';
import type { Secrets } from '../secrets.js';
import { isScalar, LackingGrain, type Value } from '../values.js';
import type { Application, Arguments, Expression, Node } from './ast.js';
import { FILTERS, suggestion } from './builtins.js';
import {
  asDict,
  asKey,
  asNumber,
  asString,
  defined,
  isFloat,
  itemsOf,
  repr,
  truthy,
  wrongType,
} from './convert.js';
import { getAttribute, getItem, getSlice, Method } from './members.js';
import { COMPARISONS, calculate } from './operators.js';
import { spend } from './run.js';
import {
  Callable,
  Macro,
  type Named,
  NO_NAMED,
  OMITTED,
  tuple,
  Undefined,
  Unknown,
} from './runtime-objects.js';
import type { Scope } from './scope.js';
import { TESTS } from './tests.js';

function isUnknown(value: Value): value is Unknown {
  return value instanceof Unknown;
}

/** A chain of lookups that starts at a variable. It has the template's words, and never a value. */
function spell(node: Expression): string | undefined {
  if (node.type === 'name') return node.name;
  if (node.type !== 'attribute' && node.type !== 'item') return undefined;
  const object = spell(node.object);
  if (node.type === 'attribute') return object && `${object}.${node.name}`;
  const key = node.key.type === 'literal' ? repr(node.key.value) : (spell(node.key) ?? '…');
  return (
    object && (/^'[a-z_]\w*'$/i.test(key) ? `${object}.${key.slice(1, -1)}` : `${object}[${key}]`)
  );
}

export class Evaluator {
  /** The position of the render, for errors. */
  at: Origin;
  /** The operands there, which an error message may quote. */
  inputs: Value[] = [];
  readonly unsupported: Unsupported[] = [];
  /** An unsupported call that affects more than the lines that print its result. */
  decisive: Unsupported | undefined;

  constructor(
    readonly secrets: Secrets,
    readonly emptyValues: EmptyValues,
    start: Origin,
  ) {
    this.at = start;
  }

  /** Notes the call of something that hoststate lacks, and gives a stand-in for its result. */
  lacks(name: string, message: string): Unknown {
    const { file, line } = this.at;
    const known = this.unsupported.find(
      (one) => one.name === name && one.file === file && one.line === line,
    );
    const cause: Unsupported = known ?? { file, line, name, kind: 'function', message };
    if (!known) this.unsupported.push(cause);
    return new Unknown(cause, () => {
      this.decisive ??= cause;
    });
  }

  evaluate(node: Expression, scope: Scope): Value {
    spend(1);
    const value = this.#evaluate(node, scope);
    if (value instanceof LackingGrain) {
      this.at = node.at;
      return this.lacks(`grains.${value.name}`, value.message);
    }
    if (value instanceof Undefined && value !== OMITTED) value.origin ??= node.at;
    return value;
  }

  #evaluate(node: Expression, scope: Scope): Value {
    const of = (part: Expression): Value => this.evaluate(part, scope);
    switch (node.type) {
      case 'literal':
        return node.value;
      case 'name': {
        const { name } = node;
        const value = scope.get(name);
        if (value !== undefined) return value;
        return new Undefined(() => `${name} is undefined${suggestion(name, scope.names())}`);
      }
      case 'list':
        return node.items.map(of);
      case 'tuple':
        return tuple(node.items.map(of));
      case 'dict':
        return new Map(node.entries.map(([key, item]) => [this.#key(key, scope), of(item)]));
      case 'attribute':
        return this.#member(node, of(node.object), node.name);
      case 'item':
        return this.#member(node, of(node.object), of(node.key));
      case 'slice': {
        const [object, bounds] = [
          of(node.object),
          node.bounds.map((bound) => (bound ? of(bound) : null)),
        ];
        return this.#compute(node.at, [object, ...bounds], () => getSlice(object, bounds));
      }
      case 'call':
        return this.call(node.at, of(node.callee), ...this.arguments(node.args, scope));
      case 'filter':
      case 'test':
        return this.apply(node.type, node.applied, of(node.subject), scope);
      case 'unary':
        return this.#unary(node, of(node.operand));
      case 'binary': {
        const [left, right] = [of(node.left), of(node.right)];
        return this.#compute(node.at, [left, right], () => calculate(node.operator, left, right));
      }
      case 'logic': {
        const left = of(node.left);
        return truthy(left) === (node.operator === 'and') ? of(node.right) : left;
      }
      case 'compare':
        return this.#compare(node, scope);
      case 'choice':
        return truthy(of(node.condition)) ? of(node.yes) : node.no ? of(node.no) : OMITTED;
    }
  }

  /** Runs an operation whose result is unknown, or a secret, if one of its inputs is. */
  #compute(at: Origin, inputs: Value[], run: () => Value): Value {
    this.at = at;
    this.inputs = inputs;
    const result = inputs.find(isUnknown) ?? this.secrets.derive(run(), inputs);
    this.emptyValues.addResult(result, inputs);
    return result;
  }

  #key(node: Expression, scope: Scope): Value {
    const key = this.evaluate(node, scope);
    this.at = node.at;
    return asKey(key);
  }

  #member(node: Node<'attribute' | 'item'>, object: Value, key: Value): Value {
    this.at = node.at;
    if (isUnknown(object)) return object;
    if (isUnknown(key)) return key;
    const isNamed = node.type === 'attribute' || node.key.type === 'literal';
    const spelling = (): string | undefined => (isNamed ? spell(node) : undefined);
    const found =
      node.type === 'attribute'
        ? getAttribute(object, node.name, spelling)
        : getItem(object, key, spelling);
    if (found instanceof Undefined && !isNamed && this.secrets.within(key)) {
      found.origin ??= { ...node.at, secret: true };
    }
    return typeof object === 'string' ? this.secrets.derive(found, [object]) : found;
  }

  #unary({ operator, at }: Node<'unary'>, operand: Value): Value {
    return this.#compute(at, [operand], () => {
      if (operator === 'not') return !truthy(operand);
      asNumber(operand);
      if (operator === '+') return calculate('+', 0, operand);
      return isFloat(operand) ? calculate('*', -1, operand) : calculate('-', 0, operand);
    });
  }

  #compare({ first, rest, at }: Node<'compare'>, scope: Scope): Value {
    let left = this.evaluate(first, scope);
    for (const [operator, operand] of rest) {
      const [a, b] = [left, this.evaluate(operand, scope)];
      const result = this.#compute(at, [a, b], () => COMPARISONS[operator]?.(a, b) ?? false);
      if (result !== true) return result;
      left = b;
    }
    return true;
  }

  arguments({ positional, named, spread, spreadNamed }: Arguments, scope: Scope): [Value[], Named] {
    let args = positional.map((node) => this.evaluate(node, scope));
    if (spread) args = [...args, ...itemsOf(this.evaluate(spread, scope))];
    if (named.length === 0 && !spreadNamed) return [args, NO_NAMED];
    const byName = new Map(named.map(([name, node]) => [name, this.evaluate(node, scope)]));
    for (const [name, value] of spreadNamed ? asDict(this.evaluate(spreadNamed, scope)) : []) {
      byName.set(asString(name), value);
    }
    return [args, byName];
  }

  call(at: Origin, callee: Value, args: Value[], named: Named): Value {
    this.at = at;
    if (isUnknown(callee)) return callee;
    if (!(callee instanceof Callable)) throw wrongType('a function to call', callee);
    if (callee instanceof Macro) return callee.call(args, named);
    const inputs = [...args, ...named.values()];
    const run = (): Value => callee.call(args, named);
    if (callee instanceof Method && isScalar(callee.self)) {
      return this.#compute(at, [callee.self, ...inputs], run);
    }
    // It may change a list or dict, so more than its result depends on what it is given.
    const unknown = inputs.find(isUnknown);
    this.inputs = inputs;
    if (unknown) return defined(unknown);
    const result = run();
    if (callee.name === 'file.join') this.emptyValues.addResult(result, inputs);
    return isScalar(result) ? this.secrets.derive(result, inputs) : result;
  }

  apply(
    kind: 'filter' | 'test',
    { name, args, at }: Application,
    subject: Value,
    scope: Scope,
  ): Value {
    const [rest, named] = this.arguments(args, scope);
    const known = kind === 'filter' ? FILTERS : TESTS;
    const run = known.get(name);
    this.at = at;
    if (!run) {
      return this.lacks(
        name,
        `the ${kind} ${name} is not supported${suggestion(name, known.keys())}`,
      );
    }
    const inputs = [subject, ...rest, ...named.values()];
    // These hand on one of their inputs, or count them: neither makes a new secret.
    if (/^(d|default|length|count|first|last|traverse)$/.test(name) && !isUnknown(subject)) {
      return run([subject, ...rest], named);
    }
    const result = this.#compute(at, inputs, () => run([subject, ...rest], named));
    if (name === 'path_join') this.emptyValues.addJoined(result, inputs);
    return result;
  }
}
