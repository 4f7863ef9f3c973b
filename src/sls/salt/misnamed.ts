// Arguments that a state function lacks, but whose meaning is plain: typos, and other tools' names.
import { editDistance } from '../../base/fields.js';
import type { SaltFunction } from '../modules/arguments.js';
import { COMMON_ARGUMENTS, FUNCTIONS } from '../modules/table.js';
import { REQUISITES } from './declarations.js';

/** What Ansible, Puppet, Chef, systemd or another of Salt's functions call an argument. */
const OTHER_NAMES: Record<string, string> = {
  name: 'path dest destination mountpoint where unit service package',
  user: 'owner uid username',
  group: 'gid groupname',
  mode: 'perms permissions chmod filemode',
  makedirs: 'mkdir mkdirs createdirs createparents recursive',
  recurse: 'recursive',
  source: 'src',
  contents: 'content text',
  context: 'vars variables',
  target: 'src source to',
  device: 'src what dev',
  fstype: 'type fsvfstype filesystem',
  opts: 'mountoptions mountopts fsmntops',
  mkmnt: 'makedirs mkdir mkdirs',
  pass_num: 'passno fspassno',
  dump: 'freq fsfreq',
  fs_file: 'mountpoint path where',
  fs_vfstype: 'type',
  fs_mntops: 'opts',
  fs_passno: 'passno passnum',
  persist: 'persistent permanent',
  enable: 'enabled onboot',
  pkgs: 'packages',
  config: 'sysctlfile',
  value: 'val',
  require: 'after depends dependson needs',
  require_in: 'before',
  watch: 'subscribe subscribes restarton reloadon remounton',
  watch_in: 'notify notifies',
  onlyif: 'when',
  unless: 'notif',
  check_cmd: 'validate validatecmd',
};

const bare = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, '');

function isOfSibling(name: string, label: string): boolean {
  const module = label.replace(/\..*/, '.');
  return [...FUNCTIONS].some(
    ([other, fun]) => other.startsWith(module) && Object.hasOwn(fun.arguments, name),
  );
}

/** The argument or requisite of `fun` that `name` stands for, if that is beyond doubt. */
export function meantArgument(name: string, label: string, fun: SaltFunction): string | undefined {
  const all = { ...COMMON_ARGUMENTS, ...fun.arguments };
  // `use` is one letter from `user`, which real files give to every function.
  const known = [...Object.keys(all), ...REQUISITES].filter((one) => one !== 'use');
  const word = bare(name);
  const renamed =
    known.find((one) => bare(one) === word) ??
    known.find((one) => bare(all[one]?.field ?? '') === word) ??
    known.findLast((one) => OTHER_NAMES[one]?.split(' ').includes(word));
  if (renamed || word.length > 40 || isOfSibling(name, label)) return renamed;
  const within = (slips: number): string | undefined =>
    known.find((one) => editDistance(word, bare(one)) <= slips);
  return within(1) ?? (word.length >= 8 ? within(2) : undefined);
}
