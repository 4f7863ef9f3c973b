// Runs the statements of a template.
import type { Origin } from '../problems.js';
import { isDict, type Value } from '../values.js';
import { readYaml, type YamlDocument } from '../yaml/read.js';
import type {
  DataFormat,
  Expression,
  MacroDefinition,
  Node,
  Statement,
  Target,
  Template,
} from './ast.js';
import { asString, defined, itemsOf, toText, truthy, wrongType } from './convert.js';
import type { Evaluator } from './evaluate.js';
import { Loop } from './loop.js';
import { Output } from './output.js';
import { Fault, spend } from './run.js';
import {
  Holder,
  Macro,
  type Named,
  Namespace,
  signature,
  tuple,
  Undefined,
  Unknown,
} from './runtime-objects.js';
import { Scope } from './scope.js';

const MAX_CALL_DEPTH = 100;

/** A parsed template and its place in the tree. */
export interface LoadedTemplate extends Template {
  file: string;
  /** What it sees when it is imported without context: `salt`, `pillar`, its own `tpldir`. */
  globals(): Scope;
  /** The template that this one means by `name`; a `Fault` says why there is none. */
  find(name: string): LoadedTemplate | Fault;
}

/** What the statements at hand belong to, and where they print. */
interface Frame {
  template: LoadedTemplate;
  output: Output;
  /** Each block's versions, from the child template's to the base's. */
  blocks: Map<string, Statement[][]>;
  base?: LoadedTemplate;
}

type Jump = 'break' | 'continue' | undefined;

function isInline([first]: Statement[] = []): boolean {
  return first?.type === 'text' ? /^\S/.test(first.text) : first?.type === 'print';
}

export class Executor {
  /** The imports, includes and macro calls that are under way, outermost first. */
  readonly trail: Origin[] = [];
  readonly #evaluator: Evaluator;
  readonly #modules = new Map<LoadedTemplate, [Scope, Output]>();

  constructor(evaluator: Evaluator) {
    this.#evaluator = evaluator;
  }

  /** Gives the variables that the template set. */
  run(template: LoadedTemplate, outer: Scope, output: Output): Scope {
    const scope = new Scope(outer);
    this.#runExtending(template, scope, output, new Map());
    return scope;
  }

  #runExtending(
    template: LoadedTemplate,
    scope: Scope,
    output: Output,
    blocks: Frame['blocks'],
  ): void {
    for (const [name, body] of template.blocks)
      blocks.set(name, [...(blocks.get(name) ?? []), body]);
    const frame: Frame = { template, output, blocks };
    this.#all(template.body, scope, frame);
    const { base } = frame;
    if (base) this.#deeper(() => this.#runExtending(base, scope, output, blocks));
  }

  #deeper<T>(work: () => T): T {
    const { at } = this.#evaluator;
    if (this.trail.push(at) > MAX_CALL_DEPTH) {
      const cause = `macros, imports and includes nest deeper than the limit of ${MAX_CALL_DEPTH}; is there a cycle?`;
      throw new Fault(cause);
    }
    const result = work();
    this.trail.pop();
    this.#evaluator.at = at;
    return result;
  }

  #all(body: Statement[], scope: Scope, frame: Frame): Jump {
    for (const statement of body) {
      spend(1);
      this.#evaluator.at = statement.at;
      const jump = this.#one(statement, scope, frame);
      if (jump) return jump;
    }
    return undefined;
  }

  #one(node: Statement, scope: Scope, frame: Frame): Jump {
    const of = (expression: Expression): Value => this.#evaluator.evaluate(expression, scope);
    switch (node.type) {
      case 'break':
      case 'continue':
        return node.type;
      case 'if': {
        const taken = node.branches.find(([condition]) => truthy(of(condition)));
        const body = taken?.[1] ?? node.otherwise;
        // One that prints nothing in the middle of a line is an empty value too.
        if (body.length === 0 && isInline(node.branches[0]?.[1]))
          frame.output.write('', node.at, false);
        return this.#all(body, scope, frame);
      }
      case 'for':
        return this.#loop(node, of(node.items), 0, scope, frame);
      case 'with': {
        const inner = new Scope(scope);
        for (const [target, value] of node.bindings) this.#assign(target, of(value), inner);
        return this.#all(node.body, inner, frame);
      }
      case 'text':
        frame.output.write(node.text, node.at, true);
        break;
      case 'print':
        this.#print(of(node.value), node.at, frame);
        break;
      case 'do': {
        // A call that is made for its effect may have changed any value.
        const result = of(node.value);
        if (result instanceof Unknown) result.decides();
        break;
      }
      case 'set':
        this.#assign(node.target, of(node.value), scope);
        break;
      case 'capture': {
        const value = node.filters.reduce(
          (subject: Value, filter) => this.#evaluator.apply('filter', filter, subject, scope),
          this.#captureText(frame, (inner) => this.#all(node.body, new Scope(scope), inner)),
        );
        if (node.target) this.#assign(node.target, value, scope);
        else this.#print(value, node.at, frame);
        break;
      }
      case 'macro':
        scope.set(node.macro.name, this.#macro(node.macro, scope, frame));
        break;
      case 'callBlock': {
        const [args, named] = this.#evaluator.arguments(node.args, scope);
        const all = new Map(named).set('caller', this.#macro(node.caller, scope, frame));
        this.#print(this.#evaluator.call(node.at, of(node.callee), args, all), node.at, frame);
        break;
      }
      case 'load': {
        const output = new Output(this.#evaluator.emptyValues);
        this.#all(node.body, new Scope(scope), { ...frame, output });
        scope.set(node.name, this.#data(node.format, output, node.at));
        break;
      }
      case 'include':
        this.#include(node, of(node.template), scope, frame);
        break;
      case 'import':
      case 'from':
        this.#import(node, this.#find(of(node.template), node.at, frame), scope);
        break;
      case 'extends':
        frame.base = this.#find(of(node.template), node.at, frame);
        frame.output = new Output(this.#evaluator.emptyValues);
        break;
      case 'block':
        if (!frame.base) this.#block(frame.blocks.get(node.name) ?? [], scope, frame);
        break;
    }
    return undefined;
  }

  #print(value: Value, at: Origin, { output }: Frame): void {
    this.#evaluator.at = at;
    if (value instanceof Unknown)
      output.write(String(value), { ...at, unknown: value.cause }, false);
    else
      output.write(
        toText(value),
        this.#evaluator.secrets.within(value) ? { ...at, secret: true } : at,
        false,
      );
  }

  #textOf(output: Output): string {
    const { text, secret, unknown } = output;
    if (secret) this.#evaluator.secrets.add(text);
    this.#evaluator.decisive ??= unknown;
    return text;
  }

  #captureText(frame: Frame, work: (inner: Frame) => unknown): string {
    const output = new Output(this.#evaluator.emptyValues);
    work({ ...frame, output });
    return this.#textOf(output);
  }

  /** The characters of a secret are secrets too. */
  #itemsOf(value: Value): Value[] {
    return this.#evaluator.secrets.derive(itemsOf(value), [value]);
  }

  #assign(target: Target, value: Value, scope: Scope): void {
    if (typeof target === 'string') {
      scope.set(target, value);
    } else if (Array.isArray(target)) {
      const items = value instanceof Unknown ? target.map(() => value) : this.#itemsOf(value);
      if (items.length !== target.length) {
        throw new Fault(`expected ${target.length} values to unpack but found ${items.length}`);
      }
      for (const [index, part] of target.entries()) this.#assign(part, items[index] ?? null, scope);
    } else {
      const namespace = scope.get(target.namespace) ?? null;
      if (!(namespace instanceof Namespace))
        throw wrongType('a namespace() to assign to', namespace);
      namespace.entries.set(target.name, value);
    }
  }

  #loop(node: Node<'for'>, source: Value, depth: number, scope: Scope, frame: Frame): Jump {
    const { target, condition } = node;
    const scopeOf = (item: Value): Scope => {
      const inner = new Scope(scope);
      spend(1);
      this.#evaluator.at = node.at;
      this.#assign(target, item, inner);
      return inner;
    };
    this.#evaluator.at = node.at;
    const all = this.#itemsOf(source);
    const items = condition
      ? all.filter((item) => truthy(this.#evaluator.evaluate(condition, scopeOf(item))))
      : all;
    if (items.length === 0) return this.#all(node.otherwise, new Scope(scope), frame);
    const recurse = signature('items', (more) =>
      this.#deeper(() =>
        this.#captureText(frame, (inner) => this.#loop(node, more, depth + 1, scope, inner)),
      ),
    );
    const loop = new Loop(items, depth, node.recursive ? recurse : undefined);
    for (; loop.index < items.length; loop.index++) {
      const inner = scopeOf(items[loop.index] ?? null);
      inner.set('loop', loop);
      if (this.#all(node.body, inner, frame) === 'break') break;
    }
    return undefined;
  }

  #bind(macro: MacroDefinition, args: Value[], named: Named, scope: Scope): void {
    const rest = new Map<Value, Value>(named);
    for (const [index, [name, fallback]] of macro.parameters.entries()) {
      let value = args[index];
      if (value === undefined) {
        value = named.get(name);
        rest.delete(name);
      }
      if (value === undefined && fallback) value = this.#evaluator.evaluate(fallback, scope);
      scope.set(
        name,
        value === undefined
          ? new Undefined(`the macro ${macro.name} was not given its ${name}`)
          : value,
      );
    }
    if (rest.delete('caller')) scope.set('caller', named.get('caller') ?? null);
    const more = args.slice(macro.parameters.length);
    if (macro.takesMore) scope.set('varargs', tuple(more));
    else if (more.length > 0)
      throw new Fault(`the macro ${macro.name} is given too many arguments`);
    if (macro.takesMoreNamed) scope.set('kwargs', rest);
    else if (rest.size > 0)
      throw new Fault(
        `the macro ${macro.name} takes no further argument named ${[...rest.keys()][0]}`,
      );
  }

  #macro(macro: MacroDefinition, outer: Scope, frame: Frame): Macro {
    return new Macro(macro.name, (args, named) =>
      this.#deeper(() => {
        const scope = new Scope(outer);
        this.#bind(macro, args, named, scope);
        return this.#captureText(frame, (inner) => this.#all(macro.body, scope, inner));
      }),
    );
  }

  #block([body = [], ...inherited]: Statement[][], outer: Scope, frame: Frame): void {
    const scope = new Scope(outer);
    const renderInherited = (): string =>
      this.#captureText(frame, (inner) => this.#block(inherited, outer, inner));
    if (inherited.length > 0) scope.set('super', new Macro('super', renderInherited));
    this.#all(body, scope, frame);
  }

  #find(name: Value, at: Origin, frame: Frame): LoadedTemplate {
    this.#evaluator.at = at;
    this.#evaluator.inputs = [name];
    const found = frame.template.find(asString(name));
    if (found instanceof Fault) throw found;
    return found;
  }

  #include(node: Node<'include'>, names: Value, scope: Scope, frame: Frame): void {
    this.#evaluator.at = node.at;
    const choices = Array.isArray(names) ? names : [defined(names)];
    const name = choices.find((one) => !(frame.template.find(asString(one)) instanceof Fault));
    if (name === undefined && node.optional) return;
    const template = this.#find(name ?? choices[0] ?? null, node.at, frame);
    this.#deeper(() =>
      this.run(template, node.withContext ? scope : template.globals(), frame.output),
    );
  }

  #import(node: Node<'import' | 'from'>, template: LoadedTemplate, scope: Scope): void {
    let module = node.withContext ? undefined : this.#modules.get(template);
    if (!module) {
      const output = new Output(this.#evaluator.emptyValues);
      // The importer's variables as they are now: a macro must not see what is set later.
      const outer = node.withContext ? scope.snapshot() : template.globals();
      module = [this.#deeper(() => this.run(template, outer, output)), output];
      if (!node.withContext) this.#modules.set(template, module);
    }
    const [{ variables }, output] = module;
    if (node.type === 'from') {
      for (const [name, alias] of node.names) {
        const value = variables.get(name);
        scope.set(
          alias,
          value === undefined
            ? new Undefined(`${template.file} does not define ${name}`, node.at)
            : value,
        );
      }
    } else if (node.format) {
      scope.set(node.name, this.#data(node.format, output, { file: template.file, line: 1 }));
    } else {
      scope.set(
        node.name,
        new Holder(
          'template',
          (name) => variables.get(name),
          () => this.#textOf(output),
        ),
      );
    }
  }

  #data(format: DataFormat, output: Output, start: Origin): Value {
    const text = this.#textOf(output);
    if (format === 'text') return text;
    spend(text.length / 4);
    const document = readYaml(output.toSource(start));
    if (output.secret) this.#keepSecrets(document, document.value);
    return document.value;
  }

  /** Parsing makes new strings of what was printed, and those on a secret line are secrets too. */
  #keepSecrets(document: YamlDocument, value: Value): void {
    if (!Array.isArray(value) && !isDict(value)) {
      this.#evaluator.secrets.add(value);
      return;
    }
    for (const [key, item] of value.entries()) {
      if (document.originOf(value, key).secret) this.#keepSecrets(document, item);
    }
  }
}
