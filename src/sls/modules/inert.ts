import type { State } from '../../engine/state.js';
import { defineState } from '../../states/define.js';

const declarers = new Map<string, (fields: { id: string; name: string }) => State>();

/** A state that has its place in the order and the report, and never does anything. */
export function inert(kind: string, fields: { id: string; name: string }): State {
  // One definition for a kind, so that a file which is loaded again declares the same.
  const declare =
    declarers.get(kind) ??
    defineState<{ name: string }, undefined>({
      kind,
      observe: () => undefined,
      plan: () => [],
      act: () => undefined,
    });
  declarers.set(kind, declare);
  return declare(fields);
}
