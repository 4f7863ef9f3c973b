// The states that a word on the command line stands for.
import { nearestWord } from '../../base/fields.js';
import { cleanPath } from '../../base/paths.js';
import type { KeptStatus } from '../../engine/record.js';

/** Those with this id or, if none has it, this name: a path or a unit. */
export function statesNamed<One extends KeptStatus>(word: string, states: One[]): One[] {
  const byId = states.filter(({ id }) => id === word);
  if (byId.length > 0) return byId;
  const names = word.startsWith('/') ? [cleanPath(word)] : [word, `${word}.service`];
  return states.filter(({ name }) => names.includes(name));
}

export function noSuchState(word: string, states: KeptStatus[]): string {
  const nearest = nearestWord(
    word,
    states.flatMap(({ id, name }) => [id, name]),
  );
  return `"${word}" is not among the states${nearest ? `; did you mean "${nearest}"?` : ''}`;
}
