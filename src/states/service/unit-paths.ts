// Which paths are a unit's files, judged by their names alone.
import { hasCode } from '../../base/errors.js';
import { type Field, invalidField, text } from '../../base/fields.js';
import type { Forecast, StateContext } from '../../engine/state.js';
import { isUnitName, type Scope, templateOf, unitName } from '../../systemd/unit-name.js';

export function unitField(templates: boolean): Field<string> {
  return (value, name) => {
    try {
      return unitName(text(value, name), { templates });
    } catch (error) {
      throw hasCode(error, 'ERR_INVALID_UNIT_NAME') ? invalidField(name, error.message) : error;
    }
  };
}

// The directories of systemd.unit(5) all end in one of these, whatever they start with.
const UNIT_DIRECTORY = {
  system: /\/systemd\/system(?:\.control|\.attached)?\/(.+)$/s,
  user: /\/systemd\/user(?:\.control)?\/(.+)$/s,
};

export function isInUnitDirectory(path: string, scope: Scope): boolean {
  return UNIT_DIRECTORY[scope].test(path);
}

export function belowUnitDirectory(path: string, scope: Scope): string {
  return UNIT_DIRECTORY[scope].exec(path)?.[1] ?? '';
}

/** Matches the units that read this file. `a-.service.d` and `service.d` hold drop-ins of many. */
export function unitPatternOf(path: string, scope: Scope): string | undefined {
  const name = belowUnitDirectory(path, scope).replace(
    /\.d(\/[^/]+\.conf)?$|\.(wants|requires|upholds)\/[^/]+$/s,
    '',
  );
  if (isUnitName(name)) return name.replace(/([@-])(\.\w+)$/, '$1*$2');
  return /^[a-z]+$/.test(name) && isUnitName(`a.${name}`) ? `*.${name}` : undefined;
}

/** The unit files that this run has changed, and those of them that no reload has followed. */
export function writtenUnitFiles(
  scope: Scope,
  context: Pick<StateContext, 'shared'>,
): Record<'all' | 'unread', Set<string>> {
  return context.shared(`written ${scope} unit files`, () => ({
    all: new Set(),
    unread: new Set(),
  }));
}

/** In a dry run: whether earlier states would write the unit's file, and any drop-in of it. */
export function predictFiles(
  names: string[],
  scope: Scope,
  forecast: Forecast,
): { unitFile: boolean; dropIn: boolean } {
  const own = new Set([...names, ...names.map(templateOf)]);
  const predicted = { unitFile: forecast.covers(`/etc/systemd/${scope}`), dropIn: false };
  for (const path of forecast.paths) {
    const below = belowUnitDirectory(path, scope);
    predicted.unitFile ||= own.has(below);
    predicted.dropIn ||= own.has(/^(.+)\.d\/[^/]+\.conf$/s.exec(below)?.[1] ?? '');
  }
  return predicted;
}
