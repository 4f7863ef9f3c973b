// chmod(1)'s symbolic bits, such as `g+rwX`.
import { expected, type Field } from '../../base/fields.js';
import type { Entry, ModeChange } from '../../fs/entries.js';

/** `ifExecutable` are the bits of `X`. */
export interface ModeBits {
  always: number;
  ifExecutable: number;
}

const WHO: Record<string, number> = { u: 0o4700, g: 0o2070, o: 0o1007, a: 0o7777 };
const WHAT: Record<string, number> = { r: 0o444, w: 0o222, x: 0o111, s: 0o6000, t: 0o1000 };

function union(letters: string, table: Record<string, number>): number {
  return [...letters].reduce((bits, letter) => bits | (table[letter] ?? 0), 0);
}

/** Clauses with commas between them, whose operator is one of `signs`. A bare `+w` would depend on the umask. */
export function modeBitsField(signs: string, example: string): Field<ModeBits> {
  const clause = new RegExp(`^([ugoa]+)[${signs}]([rwxXst]+)$`);
  return (value, name) => {
    const bits = { always: 0, ifExecutable: 0 };
    for (const one of typeof value === 'string' ? value.split(',') : ['']) {
      const [, who = '', what] = clause.exec(one) ?? [];
      if (what === undefined) throw expected(name, `symbolic bits such as '${example}'`, value);
      const mask = union(who, WHO);
      bits.always |= union(what, WHAT) & mask;
      if (what.includes('X')) bits.ifExecutable |= 0o111 & mask;
    }
    return bits;
  };
}

export function toModeChange(add: ModeBits | undefined, remove: ModeBits | undefined): ModeChange {
  return {
    add: add?.always ?? 0,
    addIfExecutable: add?.ifExecutable ?? 0,
    remove: remove ? remove.always | remove.ifExecutable : 0,
  };
}

export function changeDirectoryMode({ mode }: Pick<Entry, 'mode'>, change: ModeChange): number {
  return (mode | change.add | change.addIfExecutable) & ~change.remove;
}
