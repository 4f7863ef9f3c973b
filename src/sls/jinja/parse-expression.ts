// Jinja's expressions, from the loosest binding to the tightest.
import type { Scalar } from '../values.js';
import type { Application, Arguments, Expression } from './ast.js';
import type { Tokens } from './tokens.js';

const CONSTANTS = new Map<string, Scalar>([
  ['true', true],
  ['True', true],
  ['false', false],
  ['False', false],
  ['none', null],
  ['None', null],
]);
const COMPARISONS = ['==', '!=', '<', '<=', '>', '>=', 'in'];
const ARITHMETIC = [['+', '-'], ['~'], ['*', '/', '//', '%'], ['**']];

export function parseExpression(tokens: Tokens): Expression {
  return tokens.nested(() => {
    let yes = parseCondition(tokens);
    for (let { at } = tokens; tokens.skip('if'); at = tokens.at) {
      const condition = parseCondition(tokens);
      const no = tokens.skip('else') ? parseExpression(tokens) : undefined;
      yes = { type: 'choice', condition, yes, no, at };
    }
    return yes;
  });
}

/** An expression, or several with commas and no brackets. */
export function parseTuple(tokens: Tokens, parseItem = parseExpression): Expression {
  const first = parseItem(tokens);
  if (!tokens.is(',')) return first;
  const items = [first];
  while (tokens.skip(',') && !['%}', '}}', ')'].some((closer) => tokens.is(closer))) {
    items.push(parseItem(tokens));
  }
  return { type: 'tuple', items, at: first.at };
}

function parseChain(
  tokens: Tokens,
  type: 'binary' | 'logic',
  operators: string[],
  parseOperand: () => Expression,
): Expression {
  let left = parseOperand();
  for (;;) {
    const { at } = tokens;
    const operator = tokens.skipAny(operators);
    if (!operator) return left;
    left = { type, operator, left, right: parseOperand(), at };
  }
}

/** An expression without `if`, which `for` needs for itself. */
export function parseCondition(tokens: Tokens): Expression {
  return parseChain(tokens, 'logic', ['or'], () =>
    parseChain(tokens, 'logic', ['and'], () => parseNot(tokens)),
  );
}

function parseNot(tokens: Tokens): Expression {
  const { at } = tokens;
  if (tokens.skip('not')) {
    return { type: 'unary', operator: 'not', operand: tokens.nested(() => parseNot(tokens)), at };
  }
  const first = parseArithmetic(tokens, 0);
  const rest: [string, Expression][] = [];
  for (;;) {
    const operator = tokens.skip('not', 'in') ? 'not in' : tokens.skipAny(COMPARISONS);
    if (!operator) return rest.length > 0 ? { type: 'compare', first, rest, at } : first;
    rest.push([operator, parseArithmetic(tokens, 0)]);
  }
}

function parseArithmetic(tokens: Tokens, level: number): Expression {
  const operators = ARITHMETIC[level];
  if (!operators) return parseFilters(tokens, parseSigned(tokens));
  return parseChain(tokens, 'binary', operators, () => parseArithmetic(tokens, level + 1));
}

function parseSigned(tokens: Tokens): Expression {
  const { at } = tokens;
  const operator = tokens.skipAny(['-', '+']);
  if (!operator) return parsePostfix(tokens, parsePrimary(tokens));
  return { type: 'unary', operator, operand: tokens.nested(() => parseSigned(tokens)), at };
}

function parseLiteral(tokens: Tokens): Expression {
  let { value = null, at } = tokens.next();
  while (typeof value === 'string' && typeof tokens.peek().value === 'string') {
    value += tokens.next().value;
  }
  return { type: 'literal', value, at };
}

function parsePrimary(tokens: Tokens): Expression {
  const { type, text, at } = tokens.peek();
  if (type === 'literal') return parseLiteral(tokens);
  if (type === 'name') {
    const value = CONSTANTS.get(tokens.name());
    return value === undefined ? { type: 'name', name: text, at } : { type: 'literal', value, at };
  }
  if (tokens.skip('(', ')')) return { type: 'tuple', items: [], at };
  if (tokens.skip('(')) {
    const inner = parseTuple(tokens);
    tokens.expect(')');
    return inner;
  }
  if (tokens.skip('[')) {
    return { type: 'list', items: tokens.separated(']', () => parseExpression(tokens)), at };
  }
  if (!tokens.skip('{')) throw tokens.unexpected('an expression');
  const entries = tokens.separated('}', (): [Expression, Expression] => {
    const key = parseExpression(tokens);
    tokens.expect(':');
    return [key, parseExpression(tokens)];
  });
  return { type: 'dict', entries, at };
}

function parseSubscript(tokens: Tokens, object: Expression): Expression {
  const { at } = tokens;
  const bounds: (Expression | undefined)[] = [];
  do {
    const omitted = tokens.is(':') || (bounds.length > 0 && tokens.is(']'));
    bounds.push(omitted ? undefined : parseExpression(tokens));
  } while (bounds.length < 3 && tokens.skip(':'));
  tokens.expect(']');
  const [key] = bounds;
  if (key && bounds.length === 1) return { type: 'item', object, key, at };
  return { type: 'slice', object, bounds, at };
}

function parsePostfix(tokens: Tokens, start: Expression): Expression {
  for (let object = start; ; ) {
    const { at } = tokens;
    if (tokens.skip('.')) {
      object = Number.isInteger(tokens.peek().value)
        ? { type: 'item', object, key: parseLiteral(tokens), at }
        : { type: 'attribute', object, name: tokens.name(), at };
    } else if (tokens.skip('[')) {
      object = parseSubscript(tokens, object);
    } else if (tokens.is('(')) {
      object = { type: 'call', callee: object, args: parseArguments(tokens), at };
    } else {
      return object;
    }
  }
}

/** Arguments in brackets, or none if no bracket follows. */
function parseArguments(tokens: Tokens): Arguments {
  const args: Arguments = { positional: [], named: [] };
  if (!tokens.skip('(')) return args;
  tokens.separated(')', () => {
    if (tokens.skip('*')) {
      args.spread = parseExpression(tokens);
    } else if (tokens.skip('**')) {
      args.spreadNamed = parseExpression(tokens);
    } else if (tokens.is('=', 1)) {
      const name = tokens.name();
      tokens.next();
      args.named.push([name, parseExpression(tokens)]);
    } else if (args.named.length > 0 || args.spread || args.spreadNamed) {
      throw tokens.unexpected('a named argument');
    } else {
      args.positional.push(parseExpression(tokens));
    }
  });
  return args;
}

export function parseApplication(tokens: Tokens): Application {
  const { at } = tokens;
  let name = tokens.name();
  while (tokens.skip('.')) name += `.${tokens.name()}`;
  return { name, args: parseArguments(tokens), at };
}

function parseTest(tokens: Tokens, subject: Expression): Expression {
  const negated = tokens.skip('not');
  const bracketed = tokens.is('(', 1);
  const applied = parseApplication(tokens);
  const { type, text } = tokens.peek();
  const startsValue =
    type === 'name'
      ? !['else', 'or', 'and', 'if', 'is'].includes(text)
      : type === 'literal' || tokens.is('[') || tokens.is('{');
  // As in `x is divisibleby 3`.
  if (!bracketed && startsValue) {
    applied.args.positional.push(parsePostfix(tokens, parsePrimary(tokens)));
  }
  const { at } = applied;
  const test: Expression = { type: 'test', subject, applied, at };
  return negated ? { type: 'unary', operator: 'not', operand: test, at } : test;
}

function parseFilters(tokens: Tokens, start: Expression): Expression {
  for (let subject = start; ; ) {
    const { at } = tokens;
    if (tokens.skip('|')) {
      subject = { type: 'filter', subject, applied: parseApplication(tokens), at };
    } else if (tokens.skip('is')) {
      subject = parseTest(tokens, subject);
    } else if (tokens.is('(')) {
      subject = { type: 'call', callee: subject, args: parseArguments(tokens), at };
    } else {
      return subject;
    }
  }
}
