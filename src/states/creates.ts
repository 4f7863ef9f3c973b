// Salt's `creates`: a state that is not run while some paths exist.

import { ignoring } from '../base/errors.js';
import type { State, StateContext } from '../engine/state.js';
import { inspect } from '../fs/entries.js';
import { withDefinition } from './define.js';
import { expectedSourceMountId } from './expected-mount.js';

const pathsOf = (wanted: unknown): string[] => (wanted as { creates: string[] }).creates;
const PRESENT = Symbol('present');

async function exists(path: string, context: StateContext): Promise<boolean> {
  const { forecast, limits } = context;
  if (forecast.supplies(path)) return true;
  if (forecast.removalOver(path) || forecast.covers(path)) return false;
  await expectedSourceMountId(path, context);
  const entry = await inspect(path, limits).catch(ignoring('ENOTDIR'));
  return !!entry && entry.type !== 'absent';
}

function reasonFor(paths: string[]): string {
  // As in Salt, all of no paths exist.
  if (paths.length === 0) return 'creates is an empty list';
  return `${paths.join(', ')} ${paths.length === 1 ? 'exists' : 'exist'}`;
}

const guarded = withDefinition((kind) => {
  const hooks: Partial<State['definition']> = {
    async observe(wanted, context) {
      const isDone =
        context.done.length === 0 &&
        (await Promise.all(pathsOf(wanted).map((path) => exists(path, context)))).every(Boolean);
      return isDone ? PRESENT : kind.observe(wanted, context);
    },
    plan: (wanted, observed, context) =>
      observed === PRESENT
        ? { steps: [], comment: `not run: ${reasonFor(pathsOf(wanted))}` }
        : kind.plan(wanted, observed, context),
    // It may well differ from another state of its subject, as a first version does.
    claims: () => ({}),
    footprint(wanted, run) {
      const footprint = kind.footprint?.(wanted, run);
      // No path is resolved through a link that may never be made.
      const links = footprint?.links?.map(({ path }) => ({ path }));
      return { ...footprint, ...(links && { links }), tests: pathsOf(wanted) };
    },
  };
  return Object.assign(Object.create(kind), hooks);
});

export function unlessPresent(state: State, creates: string[]): State {
  Object.assign(state.wanted as object, { creates });
  return guarded(state);
}
