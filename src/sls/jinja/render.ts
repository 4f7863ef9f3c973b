// Renders a template of a Salt tree, with Salt's variables.

import paths from 'node:path';
import { hasCode } from '../../base/errors.js';
import type { EmptyValues } from '../empty-values.js';
import { formatOrigin, invalid, type Unsupported } from '../problems.js';
import type { MinionSettings } from '../salt/minion-settings.js';
import type { Secrets } from '../secrets.js';
import { type Source, sourceText } from '../text.js';
import type { Tree, TreeFile } from '../tree.js';
import type { Dict, Value } from '../values.js';
import type { Template } from './ast.js';
import { GLOBALS, suggestion } from './builtins.js';
import { Evaluator } from './evaluate.js';
import { Executor, type LoadedTemplate } from './execute.js';
import type { Trimming } from './lexer.js';
import { Output } from './output.js';
import { parseTemplate } from './parse.js';
import { Fault, limited, spend, undoLastRender } from './run.js';
import { Callable, type Callback, Holder, signature } from './runtime-objects.js';
import { type Question, saltFunctions } from './salt-functions.js';
import { Scope } from './scope.js';

const MAX_LOOKUP_ROUNDS = 100;
/** What reading and parsing a file costs, in steps. */
const STEPS_PER_LOOKUP = 100;

/** What all the templates of one load share. */
export interface Environment {
  pillar: Dict;
  grains: Dict;
  secrets: Secrets;
  emptyValues: EmptyValues;
  /** Receives every call of a function that hoststate lacks. */
  unsupported: Unsupported[];
  /** The templates that were parsed so far. */
  templates: Map<string, Template>;
  dryRun: boolean;
  minion: MinionSettings;
  /** What an error about the pillar adds, if none was given. */
  noPillar: string;
  ask(question: Question, subject: string): Promise<string>;
}

export interface Rendered {
  source: Source;
  /** Whether anything from the pillar was printed. */
  secret: boolean;
  /** An unsupported call whose result was printed. */
  unknown: Unsupported | undefined;
  /** One that may have changed any part of the text. */
  decisive: Unsupported | undefined;
}

function placeVariables({ name, path }: TreeFile): [string, Value][] {
  const directory = paths.dirname(name);
  const slspath = directory === '.' ? '' : directory;
  return Object.entries({
    tplpath: path,
    tplfile: name,
    tpldir: directory,
    tpldot: slspath.replaceAll('/', '.'),
    slspath,
    sls_path: slspath.replaceAll('/', '_'),
    slsdotpath: slspath.replaceAll('/', '.'),
    slscolonpath: slspath.replaceAll('/', ':'),
  });
}

/** Both `salt['pillar.get']` and `salt.pillar.get`. */
function saltObject(functions: ReadonlyMap<string, Callback>, evaluator: Evaluator): Value {
  const callable = (name: string): Callable => {
    const message = (): string =>
      `salt['${name}'] is not supported${suggestion(name, functions.keys())}`;
    return new Callable(name, functions.get(name) ?? (() => evaluator.lacks(name, message())));
  };
  const get = signature('name default?', (name) => callable(String(name)));
  return new Holder('salt object', (name) => {
    if (name === 'get') return new Callable(name, get);
    return name.includes('.')
      ? callable(name)
      : new Holder('module', (own) => callable(`${name}.${own}`));
  });
}

/** One attempt at a render. */
class Render {
  readonly evaluator: Evaluator;
  readonly executor: Executor;
  /** What was asked of the host, and taken to be absent. */
  readonly assumed = new Map<string, [Question, subject: string]>();
  readonly #environment: Environment;
  readonly #globals: Scope;
  readonly #trimming: Trimming;
  #mentionsPillar = false;
  readonly #loaded = new Map<string, LoadedTemplate | Fault>();

  constructor(
    private readonly main: TreeFile,
    variables: Map<string, Value>,
    environment: Environment,
    answers: Map<string, string>,
  ) {
    const { pillar, grains, secrets, emptyValues } = environment;
    this.#environment = environment;
    this.#trimming = environment.minion.trimming(variables.has('sls'));
    this.evaluator = new Evaluator(secrets, emptyValues, { file: main.file, line: 1 });
    this.executor = new Executor(this.evaluator);
    const opts: Dict = new Map([
      ...environment.minion.values,
      ...Object.entries({
        id: grains.get('id') ?? null,
        __cli: 'salt-call',
        test: environment.dryRun,
      }),
    ]);
    let files: string[] | undefined;
    const functions = saltFunctions({
      pillar,
      grains,
      opts,
      ask: (...asked) => answers.get(asked.join()) ?? (this.assumed.set(asked.join(), asked) && ''),
      listFiles: () => {
        files ??= main.tree.list();
        return files;
      },
    });
    const salt = saltObject(functions, this.evaluator);
    const own = Object.entries({ salt, pillar, grains, opts, saltenv: 'base', env: 'base' });
    this.#globals = new Scope(undefined, new Map([...GLOBALS, ...own, ...variables]));
  }

  run(text: string): Output {
    const output = new Output(this.#environment.emptyValues);
    const template = this.#load(this.main, text);
    this.executor.run(template, template.globals(), output);
    // Jinja drops the last newline of every template. Salt puts back that of the main one.
    if (text.endsWith('\n')) output.append('\n', this.evaluator.at, false);
    return output;
  }

  #load(source: TreeFile, text: string): LoadedTemplate {
    const { templates } = this.#environment;
    this.#mentionsPillar ||= this.#environment.noPillar !== '' && text.includes('pillar');
    const key = `${source.file}\0${Object.values(this.#trimming)}\0${text}`;
    const parsed =
      templates.get(key) ?? parseTemplate(text.replace(/\n$/, ''), source.file, this.#trimming);
    templates.set(key, parsed);
    const globals = new Scope(this.#globals, new Map(placeVariables(source)));
    // What a state passes as context wins over these.
    for (const name of globals.variables.keys())
      if (this.#globals.get(name) !== undefined) globals.variables.delete(name);
    const find = (name: string): LoadedTemplate | Fault => {
      const isRelative = /^\.\.?\//.test(name);
      return this.#find(
        source.tree,
        isRelative ? paths.join(paths.dirname(source.name), name) : name,
      );
    };
    return { ...parsed, file: source.file, globals: () => globals, find };
  }

  #find(tree: Tree, name: string): LoadedTemplate | Fault {
    let template = this.#loaded.get(name);
    if (!template) {
      spend(STEPS_PER_LOOKUP);
      const found = tree.find(name);
      template =
        'missing' in found
          ? new Fault(found.missing)
          : this.#load(found, sourceText(tree.read(found), found.file));
      this.#loaded.set(name, template);
    }
    return template;
  }

  explain(error: unknown): unknown {
    const { at, inputs, secrets } = this.evaluator;
    const secret = inputs.some((input) => typeof input === 'string' && secrets.within(input));
    const cause =
      error instanceof Fault ? invalid(error.origin ?? { ...at, secret }, error.message) : error;
    if (!hasCode(cause, 'ERR_INVALID_STATE')) return cause;
    const trail = [...new Set(this.executor.trail.map(formatOrigin).reverse())]
      .filter((step) => !cause.message.startsWith(`${step}:`))
      .slice(0, 10);
    const isOfPillar = this.#mentionsPillar && cause.message.includes(' is undefined');
    const message = cause.message + (isOfPillar ? this.#environment.noPillar : '');
    return cause.explain([message, ...trail].join('\nreached from '));
  }
}

/**
 * `text` is the contents of `file`. A path of the host may hang, so a template can't look at one
 * while it runs: it takes the path to be absent, and runs again if that turns out to be wrong.
 */
export async function renderTemplate(
  file: TreeFile,
  text: string,
  variables: Map<string, Value>,
  environment: Environment,
): Promise<Rendered> {
  const answers = new Map<string, string>();
  for (let round = 0; round < MAX_LOOKUP_ROUNDS; round++) {
    const render = new Render(file, variables, environment, answers);
    let outcome: Output | { error: unknown };
    try {
      outcome = limited(() => render.run(text));
    } catch (error) {
      outcome = { error: render.explain(error) };
    }
    const undo = undoLastRender();
    for (const [key, asked] of render.assumed) answers.set(key, await environment.ask(...asked));
    if ([...render.assumed.keys()].some((key) => answers.get(key) !== '')) {
      undo();
      continue;
    }
    const { unsupported, decisive } = render.evaluator;
    environment.unsupported.push(...unsupported);
    if ('error' in outcome) throw outcome.error;
    const { secret, unknown } = outcome;
    return { source: outcome.toSource({ file: file.file, line: 1 }), secret, unknown, decisive };
  }
  const cause = `more than ${MAX_LOOKUP_ROUNDS} looks at the host each depend on the one before`;
  throw invalid({ file: file.file, line: 1 }, cause);
}
