// Turns chunks, in their order, into states that are related as Salt's requisites say.

import { type Relations, relate, type State } from '../../engine/state.js';
import type { Loaded, Settings } from '../loaded.js';
import { flagOf } from '../modules/arguments.js';
import { formatOrigin, formatUnsupported, invalid, located, quote } from '../problems.js';
import { FunctionCall } from './call.js';
import type { Chunk } from './chunks.js';
import type { Faults } from './faults.js';
import { linked } from './requisites.js';
import { findOverwriters } from './skipped-files.js';
import type { Workspace } from './workspace.js';

const CONDITIONS = {
  requiresAny: ['require_any'],
  onChanges: ['onchanges', 'onchanges_any'],
  onFail: ['onfail', 'onfail_any'],
  onFailAll: ['onfail_all'],
};
const ON_FAIL = [...CONDITIONS.onFail, ...CONDITIONS.onFailAll];
const WATCHES = ['watch', 'watch_any'];

function failsHard({ args }: Chunk, byDefault: boolean): boolean {
  const given = args.get('failhard');
  const result = given ? flagOf(given.value ?? false) : byDefault;
  if (given && result === undefined) throw invalid(given.origin, 'failhard must be True or False');
  return result === true;
}

class Builder {
  readonly loaded: Loaded = { states: [], unsupported: [], describe: new Map() };
  readonly #keys = new Map<Chunk, string[]>();
  readonly #taken = new Set<string>();
  /** Chunks that are unsupported, or need one that is. */
  readonly #skipped = new Set<Chunk>();
  readonly #needs = new Map<Chunk, Chunk[]>();
  #lastFailHard: Chunk[] = [];

  constructor(
    private readonly workspace: Workspace,
    private readonly settings: Settings,
  ) {}

  #keysOf(chunks: Chunk[]): string[] {
    return chunks.flatMap((chunk) => this.#keys.get(chunk) ?? []);
  }

  /** The first state of an ID goes by it, so that a JS module can require it. */
  #newKey({ id, kind, name }: State): string {
    let key = this.#taken.has(id) ? `${id} (${kind} ${name})` : id;
    while (this.#taken.has(key)) key += '+';
    this.#taken.add(key);
    return key;
  }

  #emit(
    states: State[],
    chunk: Chunk,
    call: FunctionCall,
    relations: Partial<Relations>,
  ): string[] {
    const [lack] = call.unsupported;
    return states.map((state) => {
      const previous = this.loaded.states.at(-1);
      const key = this.#newKey(state);
      const related = relate(state, {
        key,
        after: previous ? [previous.key] : [],
        origin: formatOrigin(chunk.origin),
        warnings: call.warnings,
        skip: lack && formatUnsupported(lack),
        ...relations,
      });
      this.loaded.states.push(related);
      this.loaded.describe.set(key, () => ({ function: call.label, arguments: call.shown() }));
      return key;
    });
  }

  async add(chunk: Chunk): Promise<void> {
    const call = new FunctionCall(chunk, this.workspace, this.settings.scope);
    const watched = linked(chunk, ...WATCHES);
    if (call.fun?.watches) call.triggers = this.#keysOf(watched);
    if (call.fun && !call.fun.watches && chunk.links.has('listen')) {
      call.warnings.push(located(chunk.origin, `listen has no effect on ${call.label}`));
    }
    const states = await call.declare(chunk.id);
    this.loaded.unsupported.push(...call.unsupported);

    // A state that was skipped has not failed, so it must not set off an `onfail`.
    const undecided = linked(chunk, ...ON_FAIL).filter((one) => this.#skipped.has(one));
    const required = [...linked(chunk, 'require'), ...watched, ...undecided, ...this.#lastFailHard];
    const relations: Partial<Relations> = { requires: this.#keysOf(required) };
    for (const [relation, words] of Object.entries(CONDITIONS)) {
      const targets = linked(chunk, ...words);
      if (targets.length > 0)
        relations[relation as keyof typeof CONDITIONS] = this.#keysOf(targets);
    }
    this.#keys.set(chunk, this.#emit(states, chunk, call, relations));
    const needs = [
      ...required,
      ...linked(chunk, ...CONDITIONS.onChanges, ...CONDITIONS.requiresAny),
    ];
    this.#needs.set(chunk, needs);
    if (call.unsupported.length > 0 || needs.some((one) => this.#skipped.has(one)))
      this.#skipped.add(chunk);
    if (failsHard(chunk, this.workspace.minion.isOn('failhard'))) this.#lastFailHard = [chunk];
  }

  /** Skips what would destroy the files of skipped states, whose dependants may then name more. */
  async protectSkippedFiles(chunks: Chunk[]): Promise<void> {
    const reasons = new Map<string, string>();
    const skip = (chunk: Chunk, reason: string): void => {
      for (const key of this.#keysOf([chunk])) if (!reasons.has(key)) reasons.set(key, reason);
    };
    for (let fresh = [...this.#skipped]; fresh.length > 0; ) {
      const found = await findOverwriters(chunks, fresh, this.workspace.sources);
      const isSkipped = (one: Chunk): boolean => this.#skipped.has(one);
      fresh = [];
      for (const chunk of chunks) {
        const reason = found.get(chunk);
        if (reason) skip(chunk, reason);
        if (isSkipped(chunk)) continue;
        const undecided = linked(chunk, ...ON_FAIL).find(isSkipped);
        if (undecided) skip(chunk, `its onfail names ${quote(undecided.id)}, which was skipped`);
        if (!reason && !undecided && !this.#needs.get(chunk)?.some(isSkipped)) continue;
        this.#skipped.add(chunk);
        fresh.push(chunk);
      }
    }
    if (reasons.size === 0) return;
    this.loaded.states = this.loaded.states.map((state) =>
      relate(state, { skip: state.skip ?? reasons.get(state.key) }),
    );
  }

  /** As in Salt, a `listen` is a state of its own after all others. */
  async addListener(chunk: Chunk): Promise<void> {
    const triggers = this.#keysOf(linked(chunk, 'listen'));
    if (triggers.length === 0) return;
    const call = new FunctionCall(chunk, this.workspace, this.settings.scope);
    if (!call.fun?.watches) return;
    call.triggers = triggers;
    call.listening = true;
    const states = await call.declare(`listener_${chunk.id}`);
    call.warnings.length = 0;
    this.#emit(states, chunk, call, {
      requires: this.#keysOf([chunk, ...this.#lastFailHard]),
      onChanges: triggers,
    });
  }
}

export async function buildStates(
  chunks: Chunk[],
  workspace: Workspace,
  settings: Settings,
  faults: Faults,
): Promise<Loaded> {
  const builder = new Builder(workspace, settings);
  for (const chunk of chunks) await builder.add(chunk).catch((error: unknown) => faults.add(error));
  for (const chunk of chunks)
    await builder.addListener(chunk).catch((error: unknown) => faults.add(error));
  if (settings.skipUnsupported) await builder.protectSkippedFiles(chunks);
  return builder.loaded;
}
