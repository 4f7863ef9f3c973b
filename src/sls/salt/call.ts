// Calls the state function of one chunk, and says at which line whatever is wrong with it.

import { hasCode } from '../../base/errors.js';
import { invalidField } from '../../base/fields.js';
import { declaresSame } from '../../engine/declaration.js';
import type { State } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { unlessPresent } from '../../states/creates.js';
import { type Argument, type Call, flagOf, type SaltFunction } from '../modules/arguments.js';
import { inert } from '../modules/inert.js';
import { COMMON_ARGUMENTS, FUNCTIONS, suggestFunction } from '../modules/table.js';
import {
  invalid,
  located,
  type Origin,
  publicOrigin,
  quote,
  quoteName,
  type Unsupported,
} from '../problems.js';
import { HIDDEN } from '../secrets.js';
import type { TreeFile } from '../tree.js';
import { toPlain } from '../values.js';
import type { Chunk } from './chunks.js';
import { type Given, REQUISITES } from './declarations.js';
import { meantArgument } from './misnamed.js';
import type { Workspace } from './workspace.js';

function argumentOf(fun: SaltFunction | undefined, name: string): Argument | undefined {
  const table = fun && Object.hasOwn(fun.arguments, name) ? fun.arguments : COMMON_ARGUMENTS;
  return Object.hasOwn(table, name) ? table[name] : undefined;
}

function isUnset({ value }: Given, argument: Argument | undefined): boolean {
  return value === null || (value === 'None' && !argument?.keepsNone);
}

export class FunctionCall implements Call {
  readonly args: ReadonlyMap<string, Given>;
  readonly file: TreeFile;
  readonly label: string;
  readonly fun: SaltFunction | undefined;
  readonly warnings: string[];
  readonly unsupported: Unsupported[] = [];
  triggers: string[] = [];
  listening = false;
  #hidden: string[] = [];
  readonly #templates: string[] = [];

  constructor(
    private readonly chunk: Chunk,
    readonly workspace: Workspace,
    readonly scope: Call['scope'],
  ) {
    this.file = chunk.file;
    this.label = `${chunk.module}.${chunk.fun}`;
    this.fun = FUNCTIONS.get(this.label);
    const unset = [...chunk.args].filter(([name, given]) =>
      isUnset(given, argumentOf(this.fun, name)),
    );
    const args = unset.length > 0 ? new Map(chunk.args) : chunk.args;
    for (const [name] of unset) args.delete(name);
    this.args = args;
    this.warnings = [...chunk.warnings];
  }

  #originOf(argument: string | undefined): Origin {
    const { args, origin, functionOrigin } = this.chunk;
    return args.get(argument ?? '')?.origin ?? (argument === 'name' ? origin : functionOrigin);
  }

  #lack(kind: Unsupported['kind'], name: string, { file, line }: Origin, reason: string): void {
    const { id } = this.chunk;
    const message = `${name} is not supported (in ${quote(id)})${reason && `: ${reason}`}`;
    this.unsupported.push({ file, line, name, kind, id, message });
  }

  warn(argument: string, message: string): void {
    this.warnings.push(located(this.#originOf(argument), message));
  }

  refuse(argument: string, reason: string): void {
    this.#lack('argument', argument, this.#originOf(argument), reason);
  }

  dependsOn(call: Unsupported): void {
    this.unsupported.push(call);
  }

  refuseEmptyComponent(): void {
    const start = this.workspace.emptyValues.find(this.chunk.name);
    if (start === undefined) return;
    const message = `${this.label}: a template put an empty value after ${quote(start)}, so the state would act on another path than was meant`;
    throw invalid(publicOrigin(this.#originOf('name')), message);
  }

  renders(template: string): void {
    this.#templates.push(template);
  }

  hide(...names: string[]): void {
    this.#hidden = this.#hidden.concat(names);
  }

  /** The arguments that it acts on, fit to be printed. */
  shown(): Record<string, unknown> {
    const entries = [...this.args].flatMap(([name, { value }]) => {
      const argument = this.fun && argumentOf(this.fun, name);
      if (!argument || name === 'name' || name === 'names' || this.unsupported.length > 0)
        return [];
      return [[name, this.#hidden.includes(name) ? HIDDEN : (argument.show ?? toPlain)(value)]];
    });
    return Object.fromEntries(entries);
  }

  /** Notes all that is unsupported or unknown, and gives the arguments that are neither. */
  #screen(): [string, Given, Argument][] {
    const { fun, chunk } = this;
    if (!fun) {
      const meant = suggestFunction(chunk.module, chunk.fun);
      if (meant)
        throw invalid(
          publicOrigin(chunk.functionOrigin),
          `there is no ${this.label}; did you mean ${meant}?`,
        );
      this.#lack('state', this.label, chunk.functionOrigin, '');
    }
    for (const { word, origin } of chunk.requisites) {
      if (word.startsWith('prereq'))
        this.#lack('argument', word, origin, 'use require or onchanges');
    }
    const usable: [string, Given, Argument][] = [];
    for (const [name, given] of chunk.args) {
      const argument = argumentOf(fun, name);
      if (!argument || !this.args.has(name)) continue;
      const reason = argument.refusal?.(given.value);
      if (reason === undefined) usable.push([name, given, argument]);
      else this.refuse(name, reason);
    }
    return usable;
  }

  #usedByTemplate(name: string): boolean {
    if (!/^\w+$/.test(name)) return false;
    const use = new RegExp(`\\b(${name}|include|extends|import)\\b`);
    return this.#templates.some((text) =>
      text.match(/\{[{%].*?[%}]\}/gs)?.some((tag) => use.test(tag)),
    );
  }

  /** Whether the states would be the same if `given` were the argument `meant`. */
  async #changesNothing(
    meant: string,
    given: Given,
    id: string,
    states: State[],
  ): Promise<boolean> {
    const { chunk } = this;
    const { value } = given;
    if (isUnset(given, undefined)) return true;
    if (REQUISITES.has(meant)) return Array.isArray(value) && value.length === 0;
    if (meant === 'name') return value === chunk.name;
    if (meant === 'failhard') return flagOf(value) === false;
    if (meant === 'names' || meant === 'order') return false;
    if (await this.#isOwnedByRootAnyway(meant, given)) return true;
    const known = [...chunk.args].filter(
      ([name]) => argumentOf(this.fun, name) || this.#usedByTemplate(name),
    );
    const obeyed = new FunctionCall(
      { ...chunk, args: new Map(known).set(meant, given) },
      this.workspace,
      this.scope,
    );
    Object.assign(obeyed, { triggers: this.triggers, listening: this.listening });
    const others = await obeyed.#declare(id).catch(() => []);
    return (
      obeyed.unsupported.length === 0 &&
      others.length === states.length &&
      states.every((state, at) => declaresSame(state, others[at] as State))
    );
  }

  // Formulas are full of `owner: root`, which Salt ignores without harm.
  async #isOwnedByRootAnyway(meant: string, { value }: Given): Promise<boolean> {
    const key = meant === 'user' ? 'uid' : meant === 'group' ? 'gid' : undefined;
    if (!key || this.args.has(meant) || (value !== 'root' && value !== 0)) return false;
    const entry = await inspect(this.chunk.name, this.workspace.sources.onHost).catch(
      () => undefined,
    );
    return !entry || entry.type === 'absent' || entry[key] === 0;
  }

  /** An argument that it lacks is an error if it is plain what was meant, and else a warning. */
  async #judgeUnknown(fun: SaltFunction, id: string, states: State[]): Promise<void> {
    for (const [name, given] of this.chunk.args) {
      if (argumentOf(fun, name)) continue;
      const lack = `${this.label} has no argument ${quoteName(name)}`;
      if (this.#usedByTemplate(name)) {
        this.warn(name, `${lack}, so only its template sees it`);
        continue;
      }
      const meant = meantArgument(name, this.label, fun);
      const help = meant ? `; did you mean ${meant}?` : '';
      const isRun = this.unsupported.length === 0;
      if (meant && isRun && !(await this.#changesNothing(meant, given, id, states)))
        throw invalid(given.origin, lack + help);
      this.warn(name, `${lack}, so it is ignored${help}`);
    }
  }

  #requireArguments(fun: SaltFunction): void {
    for (const name in fun.arguments) {
      if (!fun.arguments[name]?.required || this.args.has(name)) continue;
      const misnamed = [...this.args.keys()].find(
        (one) => !argumentOf(fun, one) && meantArgument(one, this.label, fun) === name,
      );
      const help = misnamed ? `; there is no argument ${quoteName(misnamed)}` : '';
      throw invalidField(name, `is required${help}`);
    }
  }

  /** Rewrites a state's error with the file's argument names and lines. */
  #explain(error: unknown, fun: SaltFunction): unknown {
    if (!hasCode(error, 'ERR_INVALID_ARGUMENT', 'ERR_INVALID_STATE') || !error.field) return error;
    const { field } = error;
    const candidates = Object.entries({ ...COMMON_ARGUMENTS, ...fun.arguments })
      .filter(([, argument]) => argument.field === field)
      .map(([name]) => name);
    const name =
      field === fun.nameField
        ? 'name'
        : (candidates.find((one) => this.args.has(one)) ?? candidates[0] ?? field);
    const problem = error.message.slice(error.message.indexOf(field) + field.length);
    const cause = error.message.includes(field) ? name + problem : error.message;
    const origin = this.#originOf(name);
    return invalid(
      name === 'name' || name === 'source' ? publicOrigin(origin) : origin,
      `${this.label}: ${cause}`,
    );
  }

  /** The states of this chunk, as yet without requisites. */
  async declare(id: string): Promise<State[]> {
    const states = await this.#declare(id);
    if (this.fun) await this.#judgeUnknown(this.fun, id, states);
    return states;
  }

  async #declare(id: string): Promise<State[]> {
    const { fun, chunk } = this;
    const usable = this.#screen();
    const unknown = [chunk, ...chunk.args.values()].find(({ origin }) => origin.unknown)?.origin
      .unknown;
    if (unknown) this.dependsOn(unknown);
    if (fun) {
      try {
        this.#requireArguments(fun);
        const fields: Record<string, unknown> = { id, [fun.nameField]: chunk.name };
        for (const [name, { value }, { field, read }] of usable) {
          if (field && read) fields[field] = read(value, name);
        }
        // Even a state that is skipped is made if it can be: what lies below its path must wait.
        const { creates, ...own } = fields;
        const states = [await fun.declare(own, this)].flat();
        return creates ? states.map((state) => unlessPresent(state, creates as string[])) : states;
      } catch (error) {
        if (this.unsupported.length === 0) throw this.#explain(error, fun);
      }
    }
    // Not its name: that of a cmd.run is a command line, which may hold a password.
    return [inert('unsupported', { id, name: id })];
  }
}
