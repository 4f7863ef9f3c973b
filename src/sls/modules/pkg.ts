// pkg.installed, removed and purged, which here only verify.
import { invalidField } from '../../base/fields.js';
import { packageInstalled, packagePurged, packageRemoved } from '../../states/package-installed.js';
import { isDict, type Value } from '../values.js';
import {
  type Argument,
  flag,
  items,
  NOT_NEEDED,
  type Reader,
  refused,
  type SaltFunction,
  to,
  unchecked,
  word,
} from './arguments.js';
import { inert } from './inert.js';

type Wanted = [name: string, version: string | undefined];

/** A list of names, or of `name: version`. */
const packageList: Reader<Wanted[]> = (value, name) =>
  items(value, name)
    .flatMap((item): [Value, Value][] => (isDict(item) ? [...item] : [[item, null]]))
    .map(([key, version]) => [word(key, name), version === null ? undefined : word(version, name)]);

const PKGS: Argument = { ...to('pkgs', packageList), like: items };

// They say how to install, and nothing is installed.
const INSTALL_ONLY =
  `refresh fromrepo runas cache_valid_time skip_verify skip_suggestions install_recommends
  only_upgrade normalize resolve_capabilities update_holds force_yes force_conf_new enablerepo disablerepo
  disableexcludes allow_downgrade reinstall debconf env setopt`.split(/\s+/);

const installedFunction: SaltFunction = {
  nameField: 'name',
  arguments: {
    ...Object.fromEntries(INSTALL_ONLY.map((name) => [name, NOT_NEEDED])),
    version: to('version', word),
    pkgs: PKGS,
    root: to('root', word),
    sources: {
      ...to('sources', (value, name) => packageList(value, name).map(([own]) => [own, undefined])),
      like: items,
    },
    allow_updates: to('allowUpdates', flag),
    hold: to('hold', flag),
    pkg_verify: refused("a package's files are not checked"),
  },
  declare({ name, version, pkgs, sources, allowUpdates, hold, ...common }, call) {
    if (pkgs && sources) throw invalidField('sources', "can't be given together with pkgs");
    if (hold) call.warn('hold', 'whether the package is held is not checked');
    const list = (pkgs ?? sources ?? [[name, version]]) as Wanted[];
    if (list.length === 0)
      return inert('packageInstalled', { id: String(common.id), name: String(name) });
    return list.map(([own, rule]) => {
      if (rule === 'latest')
        call.warn(pkgs ? 'pkgs' : 'version', `whether ${own} is the latest version is not checked`);
      const exact = rule === 'latest' || rule === '' ? undefined : rule;
      const wanted = allowUpdates && exact && /^\w[^*]*$/.test(exact) ? `>=${exact}` : exact;
      return packageInstalled(unchecked({ ...common, name: own, version: wanted }));
    });
  },
};

function removal(verify: typeof packageRemoved, kind: string): SaltFunction {
  return {
    nameField: 'name',
    arguments: {
      version: to('version', word),
      pkgs: PKGS,
      root: to('root', word),
      normalize: NOT_NEEDED,
    },
    declare({ name, version, pkgs, ...common }) {
      const list = (pkgs ?? [[name, version]]) as Wanted[];
      if (list.length === 0) return inert(kind, { id: String(common.id), name: String(name) });
      return list.map(([own, rule]) =>
        verify(unchecked({ ...common, name: own, version: rule || undefined })),
      );
    },
  };
}

export const pkgFunctions: Record<string, SaltFunction> = {
  'pkg.installed': installedFunction,
  'pkg.removed': removal(packageRemoved, 'packageRemoved'),
  'pkg.purged': removal(packagePurged, 'packagePurged'),
};
