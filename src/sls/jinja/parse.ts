// Jinja's tags, with those that Salt adds.
import { nearestWord } from '../../base/fields.js';
import type { Origin } from '../problems.js';
import type {
  Application,
  DataFormat,
  Expression,
  MacroDefinition,
  Statement,
  Target,
  Template,
} from './ast.js';
import { type Trimming, tokenize } from './lexer.js';
import {
  parseApplication,
  parseCondition,
  parseExpression,
  parseTuple,
} from './parse-expression.js';
import { Fault } from './run.js';
import { Tokens } from './tokens.js';

interface Opening {
  tag: string;
  at: Origin;
}

class Parser {
  readonly blocks: Template['blocks'] = new Map();
  readonly #tokens: Tokens;
  #inLoop = false;

  readonly #tags: Record<string, (opening: Opening) => Statement> = {
    if: (opening) => this.#if(opening),
    for: (opening) => this.#for(opening),
    break: ({ at }) => this.#jump('break', at),
    continue: ({ at }) => this.#jump('continue', at),
    set: (opening) => this.#set(opening),
    do: ({ at }) => ({ type: 'do', value: parseTuple(this.#tokens), at }),
    print: ({ at }) => ({ type: 'print', value: parseExpression(this.#tokens), at }),
    with: (opening) => this.#with(opening),
    filter: (opening) => this.#capture(opening, undefined, [parseApplication(this.#tokens)]),
    macro: (opening) => this.#macro(opening),
    call: (opening) => this.#call(opening),
    include: ({ at }) => this.#include(at),
    import: ({ at }) => this.#import(at),
    from: ({ at }) => this.#from(at),
    extends: ({ at }) => ({ type: 'extends', template: parseExpression(this.#tokens), at }),
    block: (opening) => this.#block(opening),
    import_yaml: ({ at }) => this.#import(at, 'yaml'),
    import_json: ({ at }) => this.#import(at, 'json'),
    import_text: ({ at }) => this.#import(at, 'text'),
    load_yaml: ({ at }) => this.#load(at, 'yaml'),
    load_json: ({ at }) => this.#load(at, 'json'),
    load_text: ({ at }) => this.#load(at, 'text'),
  };

  constructor(tokens: Tokens) {
    this.#tokens = tokens;
  }

  /** Statements up to one of the tags in `enders`, whose name is then the next token. */
  statements(enders: string[], opening?: Opening): Statement[] {
    const tokens = this.#tokens;
    const body: Statement[] = [];
    for (;;) {
      const { type, text, at } = tokens.next();
      if (type === 'end') {
        if (!opening) return body;
        const cause = `this {% ${opening.tag} %} is never closed with {% ${enders.at(-1)} %}`;
        throw new Fault(cause, opening.at);
      }
      if (type === 'text') {
        body.push({ type, text, at });
      } else if (text === '{{') {
        body.push({ type: 'print', value: parseTuple(tokens), at });
        tokens.expect('}}');
      } else if (enders.some((ender) => tokens.is(ender))) {
        return body;
      } else {
        body.push(this.#tag(at, enders, opening));
        tokens.expect('%}');
      }
    }
  }

  #tag(at: Origin, enders: string[], outer?: Opening): Statement {
    const tag = this.#tokens.name();
    const parse = Object.hasOwn(this.#tags, tag) && this.#tags[tag];
    if (parse) return this.#tokens.nested(() => parse({ tag, at }));
    const nearest = nearestWord(tag, [...enders, ...Object.keys(this.#tags)]);
    const open = outer && `the {% ${outer.tag} %} of line ${outer.at.line} is still open`;
    const help = /^(end|else$|elif$)/.test(tag) ? open : nearest && `did you mean ${nearest}?`;
    throw new Fault(`unexpected tag {% ${tag} %}${help ? `; ${help}` : ''}`, at);
  }

  #section(opening: Opening, ...enders: string[]): Statement[] {
    this.#tokens.skip(':');
    this.#tokens.expect('%}');
    return this.statements(enders, opening);
  }

  /** The body up to and with its end tag. `break` can't leave it, unless it is `seeThrough`. */
  #body(opening: Opening, seeThrough = false): Statement[] {
    const wasInLoop = this.#inLoop;
    this.#inLoop &&= seeThrough;
    const body = this.#section(opening, `end${opening.tag}`);
    this.#tokens.next();
    this.#inLoop = wasInLoop;
    return body;
  }

  #otherwise(opening: Opening): Statement[] {
    return this.#tokens.next().text === 'else' ? this.#body(opening, true) : [];
  }

  #if(opening: Opening): Statement {
    const branches: [Expression, Statement[]][] = [];
    do {
      branches.push([parseTuple(this.#tokens), this.#section(opening, 'elif', 'else', 'endif')]);
    } while (this.#tokens.skip('elif'));
    return { type: 'if', branches, otherwise: this.#otherwise(opening), at: opening.at };
  }

  #target(): Target {
    const tokens = this.#tokens;
    const one = (): Target => {
      if (!tokens.skip('(')) {
        const name = tokens.name();
        return tokens.skip('.') ? { namespace: name, name: tokens.name() } : name;
      }
      const inner = tokens.nested(() => this.#target());
      tokens.expect(')');
      return inner;
    };
    const first = one();
    if (!tokens.is(',')) return first;
    const targets = [first];
    while (tokens.skip(',') && !tokens.is('in') && !tokens.is(')')) targets.push(one());
    return targets;
  }

  #for(opening: Opening): Statement {
    const tokens = this.#tokens;
    const target = this.#target();
    tokens.expect('in');
    const items = parseTuple(tokens, parseCondition);
    const condition = tokens.skip('if') ? parseExpression(tokens) : undefined;
    const recursive = tokens.skip('recursive');
    const wasInLoop = this.#inLoop;
    this.#inLoop = true;
    const body = this.#section(opening, 'else', 'endfor');
    this.#inLoop = wasInLoop;
    const otherwise = this.#otherwise(opening);
    return { type: 'for', target, items, condition, recursive, body, otherwise, at: opening.at };
  }

  #jump(type: 'break' | 'continue', at: Origin): Statement {
    if (!this.#inLoop) throw new Fault(`{% ${type} %} is outside a loop`, at);
    return { type, at };
  }

  #set(opening: Opening): Statement {
    const target = this.#target();
    if (!this.#tokens.skip('=')) return this.#capture(opening, target, []);
    return { type: 'set', target, value: parseTuple(this.#tokens), at: opening.at };
  }

  #capture(opening: Opening, target: Target | undefined, filters: Application[]): Statement {
    while (this.#tokens.skip('|')) filters.push(parseApplication(this.#tokens));
    return { type: 'capture', target, filters, body: this.#body(opening), at: opening.at };
  }

  #with(opening: Opening): Statement {
    const tokens = this.#tokens;
    const bindings: [Target, Expression][] = [];
    while (!tokens.is('%}')) {
      if (bindings.length > 0) tokens.expect(',');
      const target = this.#target();
      tokens.expect('=');
      bindings.push([target, parseExpression(tokens)]);
    }
    return { type: 'with', bindings, body: this.#body(opening, true), at: opening.at };
  }

  #parameters(): MacroDefinition['parameters'] {
    const tokens = this.#tokens;
    tokens.expect('(');
    return tokens.separated(')', () => [
      tokens.name(),
      tokens.skip('=') ? parseExpression(tokens) : undefined,
    ]);
  }

  #definition(
    opening: Opening,
    name: string,
    parameters: MacroDefinition['parameters'],
  ): MacroDefinition {
    const start = this.#tokens.index;
    const body = this.#body(opening);
    const takes = (special: string): boolean =>
      this.#tokens.mentioned(special, start) && !parameters.some(([own]) => own === special);
    return { name, parameters, body, takesMore: takes('varargs'), takesMoreNamed: takes('kwargs') };
  }

  #macro(opening: Opening): Statement {
    const macro = this.#definition(opening, this.#tokens.name(), this.#parameters());
    return { type: 'macro', macro, at: opening.at };
  }

  #call(opening: Opening): Statement {
    const parameters = this.#tokens.is('(') ? this.#parameters() : [];
    const call = parseExpression(this.#tokens);
    if (call.type !== 'call') throw new Fault('{% call %} needs the call of a macro', opening.at);
    const caller = this.#definition(opening, 'caller', parameters);
    return { type: 'callBlock', caller, callee: call.callee, args: call.args, at: opening.at };
  }

  #context(): boolean | undefined {
    if (this.#tokens.skip('with', 'context')) return true;
    return this.#tokens.skip('without', 'context') ? false : undefined;
  }

  #include(at: Origin): Statement {
    const template = parseExpression(this.#tokens);
    const optional = this.#tokens.skip('ignore', 'missing');
    return { type: 'include', template, optional, withContext: this.#context() ?? true, at };
  }

  #import(at: Origin, format?: DataFormat): Statement {
    const template = parseExpression(this.#tokens);
    this.#tokens.expect('as');
    const name = this.#tokens.name();
    return { type: 'import', template, name, format, withContext: this.#context() ?? false, at };
  }

  #from(at: Origin): Statement {
    const tokens = this.#tokens;
    const template = parseExpression(tokens);
    tokens.expect('import');
    const names: [string, string][] = [];
    let withContext: boolean | undefined;
    do {
      withContext = this.#context();
      if (withContext !== undefined) break;
      const name = tokens.name();
      names.push([name, tokens.skip('as') ? tokens.name() : name]);
    } while (tokens.skip(','));
    withContext ??= this.#context() ?? false;
    return { type: 'from', template, names, withContext, at };
  }

  #load(at: Origin, format: DataFormat): Statement {
    this.#tokens.expect('as');
    const name = this.#tokens.name();
    return { type: 'load', format, name, body: this.#body({ tag: 'load', at }), at };
  }

  #block(opening: Opening): Statement {
    const name = this.#tokens.name();
    this.#tokens.skip('scoped');
    const body = this.#body(opening);
    this.#tokens.skip(name);
    if (this.blocks.has(name)) throw new Fault(`the block ${name} is defined twice`, opening.at);
    this.blocks.set(name, body);
    return { type: 'block', name, body, at: opening.at };
  }
}

export function parseTemplate(source: string, file: string, trimming: Trimming): Template {
  const parser = new Parser(new Tokens(tokenize(source, file, trimming)));
  return { body: parser.statements([]), blocks: parser.blocks };
}
