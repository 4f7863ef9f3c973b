// The parameters of one run, together. Writing one can reset another, as `ip_forward` does
// `accept_redirects`, and only the kernel knows which. So after each write the others are read again.

import { HostStateError, hasCode } from '../../base/errors.js';
import { pause } from '../../base/limits.js';
import { serialize } from '../../base/serialize.js';
import type { StateContext } from '../../engine/state.js';
import { refuseIfStopped } from '../guard/index.js';
import { fileOf, learnMeaning, readValue, type Shown, WRITE_ONLY, writeValue } from './kernel.js';
import { isInForce, normalize, pathOfName, type Setting } from './settings.js';

export interface Parameter extends Setting {
  /** How the kernel showed the value when it was written. */
  meaning?: Shown | undefined;
  /** What it showed when it was last seen, if it held then. */
  held?: Shown | undefined;
  /** It was seen not to hold, and no write has been tried since. */
  isDue?: boolean;
  /** The paths of the parameters that writing it has reset. */
  resets: Set<string>;
  /** Each of the two resets the other. */
  rival?: Parameter;
}

interface Declared {
  byFile: Map<string, Parameter>;
  writes: number;
}

const MAX_ROUNDS = 4;
const WAITS_FOR_OTHERS = 50;
const WAIT_MS = 20;

export const subjectOf = (setting: Setting): string => `sysctl ${fileOf(setting)}`;

const declaredIn = (context: StateContext): Declared =>
  context.shared('sysctls', () => ({ byFile: new Map(), writes: 0 }));

export function parameterOf(setting: Setting, context: StateContext): Parameter {
  const { name, value } = setting;
  const { byFile } = declaredIn(context);
  const known = byFile.get(fileOf(setting));
  if (known && normalize(known.value) === normalize(value)) return known;
  const parameter = { name, value, resets: new Set<string>() };
  byFile.set(fileOf(setting), parameter);
  return parameter;
}

// Its interface or module may have gone.
function isReset(parameter: Parameter): boolean {
  try {
    return readValue(parameter) !== parameter.held;
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return false;
    throw error;
  }
}

/** A keeper's state may have been removed since, or be paused while someone changes the value. */
function isHolding(parameter: Parameter, context: StateContext): boolean {
  if (parameter.held === undefined) return false;
  if (!context.isKept) return true;
  const isDeclared =
    declaredIn(context).byFile.get(fileOf(parameter)) === parameter &&
    context.statesOf(subjectOf(parameter)).length > 0;
  return isDeclared && !isReset(parameter);
}

function contradiction(own: Parameter, rival: Parameter): HostStateError {
  const message = `${own.name} and ${rival.name} contradict each other: setting either resets the other, so only ${rival.name} holds`;
  return new HostStateError('ERR_INVALID_STATE', message, { path: fileOf(own) });
}

/** It waits for a write that is under way, during which another parameter may be reset. */
export function lookAt(
  own: Parameter,
  context: StateContext,
): Promise<{ shown: Shown; holds: boolean }> {
  return serialize(declaredIn(context), () => {
    own.held = undefined;
    const shown = readValue(own);
    const holds =
      shown !== WRITE_ONLY &&
      (shown === own.meaning || (shown !== null && isInForce(own.value, shown)));
    if (!holds && own.rival && isHolding(own.rival, context)) throw contradiction(own, own.rival);
    own.held = holds ? shown : undefined;
    own.isDue = !holds;
    return { shown, holds };
  });
}

/** Writes the ones that were reset again, and gives them. One of those writes may reset a third. */
async function restore(others: Parameter[]): Promise<Parameter[]> {
  const restored = new Set<Parameter>();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const reset = others.filter(isReset);
    if (reset.length === 0) break;
    for (const other of reset) {
      await writeValue(other);
      restored.add(other);
    }
  }
  return [...restored];
}

async function writeBesideOthers(own: Parameter, context: StateContext): Promise<void> {
  refuseIfStopped(`setting ${own.name}`, context);
  const declared = declaredIn(context);
  const others = [...declared.byFile.values()].filter(
    (other) => other !== own && isHolding(other, context),
  );
  own.isDue = false;
  await writeValue(own);
  declared.writes++;
  own.meaning = await learnMeaning(own);
  own.held = own.meaning === WRITE_ONLY ? undefined : own.meaning;
  const restored = await restore(others);
  for (const { name } of restored) own.resets.add(pathOfName(name));
  const [rival] = restored;
  if (!rival || own.held === undefined || !isReset(own)) return;
  own.held = undefined;
  own.rival = rival;
  throw contradiction(own, rival);
}

/**
 * Sets `own`, and leaves all others that held as they were. The kernel may refuse a value only until
 * another is set, as with a lower and an upper bound, so a refusal waits for those that are due.
 */
export async function setParameter(own: Parameter, context: StateContext): Promise<void> {
  const declared = declaredIn(context);
  const areOthersDue = (): boolean => [...declared.byFile.values()].some(({ isDue }) => isDue);
  for (;;) {
    let writes = 0;
    try {
      return await serialize(declared, () => {
        writes = declared.writes;
        return writeBesideOthers(own, context);
      });
    } catch (error) {
      if (!hasCode(error, 'EINVAL') || error.path !== fileOf(own)) throw error;
      for (let waits = 0; waits < WAITS_FOR_OTHERS && areOthersDue(); waits++)
        await pause(WAIT_MS, context.limits.signal);
      if (await serialize(declared, () => declared.writes === writes)) throw error;
    }
  }
}
