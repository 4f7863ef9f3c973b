// What a unit's [Install] section asks for, as systemd.unit(5) describes it. Pure.
import { hostname, release } from 'node:os';
import { instanceOf, isTemplate, isUnitName, typeOf, withInstance } from './unit-name.js';

// The folder that each setting makes a link in, and the first systemd that knows the setting.
const DEPENDENCIES = {
  WantedBy: ['wants', 0],
  RequiredBy: ['requires', 0],
  UpheldBy: ['upholds', 254],
} as const;
const WITHOUT_ALIASES = /^(mount|automount|swap|slice|scope)$/;
const OLD_STYLE = /^[^/]+\.(?:wants|requires)\/(.+)$/;
const WORD = /(?:"[^"]*"|'[^']*'|\S)+/g;

/** Links are relative to the directory that they are made in. */
export interface Install {
  /** Such as `multi-user.target.wants/a.service`. */
  dependencies: string[];
  aliases: string[];
  also: string[];
  /** It is a template, and some of its links can be made only for an instance. */
  needsInstance: boolean;
  /** The words with a specifier that is not known here, which are left out of the above. */
  unresolved: string[];
}

function* assignments(text: string): Generator<[key: string, value: string]> {
  let section = '';
  let pending = '';
  // The empty line ends a continuation that the file leaves open.
  for (const physical of [...text.split(/\r\n?|\n/), '']) {
    if (/^\s*[#;]/.test(physical)) continue;
    pending += physical;
    let backslashes = 0;
    while (physical.at(-1 - backslashes) === '\\') backslashes++;
    if (backslashes % 2 === 1) {
      pending = `${pending.slice(0, -1)} `;
      continue;
    }
    const line = pending.trim();
    pending = '';
    const equals = line.indexOf('=');
    if (line.startsWith('[')) section = line;
    else if (section === '[Install]' && equals > 0) {
      yield [line.slice(0, equals).trim(), line.slice(equals + 1).trim()];
    }
  }
}

function settingsOf(texts: readonly string[]): Map<string, string[]> {
  const settings = new Map<string, string[]>();
  for (const text of texts) {
    for (const [key, value] of assignments(text)) {
      const words = (value.match(WORD) ?? []).map((word) => word.replace(/["']/g, ''));
      const resets = key === 'DefaultInstance' || (value === '' && key !== 'Also');
      settings.set(key, resets ? words : [...(settings.get(key) ?? []), ...words]);
    }
  }
  return settings;
}

const SPECIFIERS: Record<string, (unit: string) => string> = {
  '%': () => '%',
  n: (unit) => unit,
  N: (unit) => unit.slice(0, unit.lastIndexOf('.')),
  p: prefixOf,
  j: (unit) => prefixOf(unit).replace(/.*-/, ''),
  i: instanceOf,
  H: () => hostname(),
  l: () => hostname().replace(/\..*/, ''),
  v: () => release(),
};

function prefixOf(unit: string): string {
  return unit.replace(/@.*|\.[^.]*$/, '');
}

/** The name that systemd gives the alias, unless it does not allow it for this unit. */
function aliasFor(unit: string, word: string): string | undefined {
  const instance = instanceOf(unit);
  const alias = instance && isTemplate(word) ? withInstance(word, instance) : word;
  const isSameKind = unit.includes('@') === alias.includes('@') && typeOf(alias) === typeOf(unit);
  const suits = isSameKind && (isTemplate(unit) || instanceOf(alias) === instance);
  return suits && alias !== unit && !WITHOUT_ALIASES.test(typeOf(unit)) ? alias : undefined;
}

/** `texts` are the unit's file and then its drop-ins, and `version` is that of systemd. */
export function readInstall(unit: string, texts: readonly string[], version: number): Install {
  const settings = settingsOf(texts);
  const unresolved: string[] = [];
  const expand = (key: string, name: string): string[] =>
    (settings.get(key) ?? []).flatMap((word) => {
      let isKnown = true;
      const expanded = word.replace(/%(.)/g, (_, letter: string) => {
        isKnown &&= letter in SPECIFIERS;
        return SPECIFIERS[letter]?.(name) ?? '';
      });
      if (!isKnown) unresolved.push(`${key}=${word}`);
      return isKnown && expanded ? expanded : [];
    });

  const [instance = ''] = isTemplate(unit) ? expand('DefaultInstance', unit) : [];
  const byDefault = withInstance(unit, instance);
  const name = isUnitName(byDefault) ? byDefault : unit;
  const dependencies: string[] = [];
  let needsInstance = false;
  for (const [key, [folder, since]] of Object.entries(DEPENDENCIES)) {
    if (version < since) continue;
    for (const other of expand(key, name).filter(isUnitName)) {
      // Since version 249 a template can be linked to another, which passes its instance on.
      if (!isTemplate(name) || (other.includes('@') && version >= 249)) {
        dependencies.push(`${other}.${folder}/${name}`);
      } else needsInstance ||= unresolved.length === 0;
    }
  }
  const named = expand('Alias', name);
  // Before WantedBy= there was Alias=some.target.wants/a.service, which still works.
  dependencies.push(...named.filter((word) => OLD_STYLE.exec(word)?.[1] === name));
  const aliases = named.flatMap((word) => (isUnitName(word) && aliasFor(unit, word)) || []);
  return { dependencies, aliases, also: expand('Also', name), needsInstance, unresolved };
}
