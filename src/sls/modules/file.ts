// file.directory and file.managed.
import { homedir } from 'node:os';
import { expected, invalidField } from '../../base/fields.js';
import { absent } from '../../states/absent.js';
import { directory, type RecurseFields } from '../../states/directory/index.js';
import { file, renderedFrom } from '../../states/file/index.js';
import { symlink } from '../../states/symlink.js';
import {
  type Argument,
  alwaysOn,
  flag,
  mode,
  NOT_NEEDED,
  number,
  type Reader,
  refused,
  type SaltFunction,
  to,
  unchecked,
  word,
  words,
} from './arguments.js';
import { contentsOf } from './file-contents.js';
import { withLateSource } from './late-source.js';

const REMOVES = refused('hoststate removes nothing that is in the way');

const SHARED: Record<string, Argument> = {
  user: to('user'),
  group: to('group'),
  makedirs: to('parents', flag),
  parents_inherit: to('parentsInherit', flag),
  ...Object.fromEntries(
    ['owner', 'perms', 'deny_perms', 'inheritance', 'perms_reset'].map((name) => [
      `win_${name}`,
      NOT_NEEDED,
    ]),
  ),
};

const RECURSE_WORDS = ['user', 'group', 'mode', 'ignore_files', 'ignore_dirs', 'silent'];

function recurseOf(list: string[]): RecurseFields {
  const unknown = list.find((one) => !RECURSE_WORDS.includes(one));
  if (unknown !== undefined)
    throw expected('recurse', `a list of ${RECURSE_WORDS.join(', ')}`, unknown);
  const has = (one: string): boolean => list.includes(one);
  if (has('ignore_files') && has('ignore_dirs')) {
    throw invalidField('recurse', "can't have both ignore_files and ignore_dirs");
  }
  return {
    user: has('user'),
    group: has('group'),
    mode: has('mode'),
    files: !has('ignore_files'),
    directories: !has('ignore_dirs'),
  };
}

export function expandHome(path: unknown): string {
  return String(path).replace(/^~(?=\/|$)/, () => homedir());
}

const directoryFunction: SaltFunction = {
  nameField: 'path',
  arguments: {
    ...SHARED,
    mode: to('mode', mode),
    dir_mode: to('dirMode', mode),
    file_mode: to('fileMode', mode),
    recurse: { ...to('recurse', words), choices: RECURSE_WORDS },
    add_mode: to('addMode', word),
    remove_mode: to('removeMode', word),
    max_depth: to('maxDepth', number),
    children_only: to('childrenOnly', flag),
    follow_symlinks: to('followSymlinks', flag),
    allow_symlink: alwaysOn("a symlink of root's to a directory is always accepted"),
    clean: refused('hoststate deletes no files'),
    exclude_pat: NOT_NEEDED,
    force: REMOVES,
    backupname: REMOVES,
  },
  declare(given, call) {
    const {
      path,
      dirMode,
      fileMode,
      recurse,
      maxDepth,
      addMode,
      removeMode,
      followSymlinks,
      ...rest
    } = given;
    const list = (recurse ?? []) as string[];
    const fields = {
      parentsInherit: true,
      ...rest,
      path: expandHome(path),
      mode: dirMode ?? rest.mode,
    };
    if (list.length === 0 && !addMode && !removeMode) return directory(unchecked(fields));
    call.refuseEmptyComponent();
    if (followSymlinks) call.refuse('follow_symlinks', 'recurse never follows a symlink');
    const below = { ...recurseOf(list), fileMode, maxDepth, addMode, removeMode } as RecurseFields;
    // Salt takes `mode` in the list as nothing to do when no mode is given.
    below.mode &&= (fields.mode ?? fileMode) !== undefined;
    return directory(unchecked({ ...fields, recurse: below }));
  },
};

/** Salt lets whoever may use the file enter the directories that it makes for it. */
function searchable(digits: string): string {
  const fileMode = Number.parseInt(digits, 8);
  return [0o700, 0o070, 0o007]
    .reduce((all, part) => (all & part ? all | (part & 0o111) : all), fileMode & 0o777)
    .toString(8);
}

const managedFunction: SaltFunction = {
  nameField: 'path',
  arguments: {
    ...SHARED,
    // `contentsOf` reads these.
    source: {},
    contents: { keepsNone: true },
    contents_pillar: {},
    contents_grains: {},
    context: {},
    defaults: {},
    mode: {
      ...to('mode', mode),
      refusal: (value) => (value === 'keep' ? 'give the mode in digits' : undefined),
    },
    dir_mode: to('parentsMode', mode),
    replace: to('replace', flag),
    create: to('create', flag),
    show_changes: to('showChanges', flag),
    show_diff: to('showChanges', flag),
    template: refused('only jinja is', 'jinja'),
    contents_newline: to('endsWithNewline', flag),
    contents_delimiter: to('delimiter', word),
    allow_empty: to('allowEmpty', flag),
    follow_symlinks: alwaysOn("a symlink of root's is always followed"),
    encoding: refused('text is written as UTF-8', 'utf-8', 'utf8', 'UTF-8'),
    encoding_errors: NOT_NEEDED,
    source_hash: refused('sources are local, and are not verified'),
    source_hash_name: NOT_NEEDED,
    skip_verify: NOT_NEEDED,
    keep_source: NOT_NEEDED,
    verify_ssl: NOT_NEEDED,
    use_etag: NOT_NEEDED,
    tmp_dir: NOT_NEEDED,
    tmp_ext: NOT_NEEDED,
    backup: refused('hoststate keeps no copies'),
    in_place: to('inPlace', flag),
    attrs: refused('hoststate does not set chattr flags'),
    selinux: refused("a new file gets the policy's label, and a replaced one keeps its own"),
  },
  async declare({ endsWithNewline, delimiter, allowEmpty, ...rest }, call) {
    const path = expandHome(rest.path);
    if (call.workspace.minion.isSet('backup_mode') && !call.args.has('backup'))
      call.refuse('backup', "the minion's backup_mode asks for it; add backup: False");
    const { secret, template, late, contents, source } = await contentsOf(path, call, {
      endsWithNewline: endsWithNewline !== false,
      delimiter: delimiter as string | undefined,
      allowEmpty: allowEmpty !== false,
    });
    const showChanges = (rest.showChanges as boolean | undefined) ?? !secret;
    if (secret || !showChanges) call.hide('contents', 'context', 'defaults');
    const parentsMode = (rest.parentsMode ??
      (typeof rest.mode === 'string' ? searchable(rest.mode) : undefined)) as string | undefined;
    const state = file({
      parentsInherit: true,
      ...rest,
      contents,
      source,
      path,
      showChanges,
      parentsMode,
    });
    const rendered = template ? renderedFrom(state, template.path) : state;
    return late ? withLateSource(rendered, late, rest.showChanges === undefined) : rendered;
  },
};

const absentFunction: SaltFunction = {
  nameField: 'path',
  arguments: { recursive: to('recursive', flag) },
  declare({ path, ...rest }, call) {
    call.refuseEmptyComponent();
    return absent({ recursive: true, ...rest, path: expandHome(path) });
  },
};

// YAML has read 1.10 as 1.1 and 010 as 10, so the digits of a number may name another file.
const linkTarget: Reader<string> = (value, name) => {
  const target = word(value, name);
  if (typeof value !== 'string') throw invalidField(name, 'is read as a number; put it in quotes');
  return target;
};

const symlinkFunction: SaltFunction = {
  nameField: 'path',
  arguments: {
    ...SHARED,
    target: { ...to('target', linkTarget), like: word, required: true },
    force: to('replace', flag),
    backupname: refused('hoststate keeps no copies'),
    mode: to('parentsMode', mode),
    // A link always gets its target in one step.
    atomic: NOT_NEEDED,
    disallow_copy_and_unlink: NOT_NEEDED,
    inherit_user_and_group: NOT_NEEDED,
  },
  declare: ({ path, ...rest }) =>
    symlink(unchecked({ parentsInherit: true, ...rest, path: expandHome(path) })),
};

export const fileFunctions: Record<string, SaltFunction> = {
  'file.directory': directoryFunction,
  'file.managed': managedFunction,
  'file.absent': absentFunction,
  'file.symlink': symlinkFunction,
};
