// How the laws make and judge the states of each kind. A kind has:
//   weight            how often it is drawn
//   draw(draws)       random fields; see Draws in cases.js. Paths are relative to the tree.
//   paths             the fields that are paths. The first is the one that the state manages.
//   role              'entry', 'absent', 'mount' or 'unmount', if it manages a path
//   isOfLink          whether a symlink at that path is not followed
//   readsPath         whether that path is a source too
//   holds(f, host)    whether a snapshot matches the fields
//   allows(f, difference, place, run)   whether the fields declare that difference
//   salt(f)           `[function, arguments]`, if an SLS file can say the same
//   part              `{ reset, read }`, for values that are not on a disk
import { readFileSync, writeFileSync } from 'node:fs';
import { FSTAB, isWithin, ROOT, SYSCTL_CONF } from './snapshot.js';

const USERS = [0, 1, 2];

const hasAttributes = ({ mode, user }, entry) =>
  (mode ?? entry.mode) === entry.mode && (user ?? entry.uid) === entry.uid;

const octal = (mode) => mode?.toString(8).padStart(4, '0');
const isAt = ({ at }, place) => at === place.at || at === place.point;
const isNewParent = ({ what, at, from, to }, { route }) =>
  what === 'entry' && !from && to.entry.type === 'directory' && route.includes(at);
const isKept = ({ from, to }) => !from || from.entry?.type === to?.entry?.type;

/** A line of fstab with this key, or the file itself where there was none. */
export function isLineFor(key, { what, at, from, key: its }, { after }, file = FSTAB) {
  return at === after.resolve(file).at && (what === 'line' ? its === key : !from);
}

function fileAllows(fields, difference, place) {
  if (fields.parents && isNewParent(difference, place)) return true;
  if (!isAt(difference, place) || difference.what === 'mount') return false;
  const { from, to } = difference;
  const hasContents = fields.replace !== false && (fields.contents ?? fields.source) !== undefined;
  if (difference.what === 'line')
    return hasContents || (!from && fields.contents?.trim() === to.value.trim());
  // The contents of fstab are judged line by line.
  const mayWrite = (hasContents && difference.at === place.at) || fields.path === FSTAB;
  return (
    to?.entry?.type === 'file' &&
    isKept(difference) &&
    (!from || mayWrite || from.entry.data === to.entry.data)
  );
}

const directory = {
  weight: 3,
  role: 'entry',
  paths: ['path'],
  draw(d) {
    const parents = d.sometimes(2, true);
    // Salt gives the parents the same mode and owner, and two states may share a parent.
    const attributes = !(parents && d.isSalt) && {
      mode: d.sometimes(2, d.pick([0o755, 0o750, 0o700])),
      user: d.sometimes(4, d.pick(USERS)),
    };
    const recurse = attributes.user === undefined ? undefined : d.sometimes(2, { user: true });
    return { path: d.path('directory'), parents, ...attributes, recurse };
  },
  holds(fields, host) {
    const { entry } = host.resolve(fields.path);
    return entry?.type === 'directory' && hasAttributes(fields, entry);
  },
  allows(fields, difference, place) {
    const { what, at, from, to } = difference;
    if (what !== 'entry' || !to || !isKept(difference)) return false;
    if (isAt(difference, place)) return to.entry.type === 'directory';
    if (fields.parents && isNewParent(difference, place)) return true;
    return fields.recurse && isWithin(at, place.at) && from && from.entry.data === to.entry.data;
  },
  salt: ({ path, parents, mode, user, recurse }) => [
    'file.directory',
    { name: path, makedirs: parents, mode: octal(mode), user, recurse: recurse && ['user'] },
  ],
};

const file = {
  weight: 6,
  role: 'entry',
  paths: ['path', 'source'],
  draw(d) {
    const contents = d.pick([
      () => ({ contents: `text ${d.number()}\n`, mode: d.sometimes(3, d.pick([0o644, 0o600])) }),
      () => ({ contents: `text ${d.number()}\n`, replace: d.sometimes(4, false) }),
      () => ({ contents: `${d.secret()}\n`, mode: 0o600, showChanges: false }),
      () => ({ source: d.path('file') }),
      () => ({ source: d.path('file'), inPlace: d.sometimes(4, true) }),
      () => ({ mode: d.pick([0o640, 0o600]), create: d.sometimes(4, false) }),
    ])();
    const parents = d.sometimes(2, true);
    const user = parents && d.isSalt ? undefined : d.sometimes(6, d.pick(USERS));
    const isFstab = contents.contents?.startsWith('text') && d.oneIn(20);
    return { path: isFstab ? 'etc/fstab' : d.path('file'), ...contents, parents, user };
  },
  holds(fields, host) {
    const { entry } = host.resolve(fields.path);
    if (!entry) return fields.create === false;
    const contents = fields.source ? host.resolve(fields.source).entry?.data : fields.contents;
    const isManaged = fields.replace !== false && (fields.source ?? fields.contents) !== undefined;
    return (
      entry.type === 'file' &&
      hasAttributes(fields, entry) &&
      (!isManaged || entry.data === contents)
    );
  },
  allows: fileAllows,
  salt: ({ path, mode, parents, showChanges, inPlace, ...same }) => [
    'file.managed',
    {
      ...same,
      name: path,
      mode: octal(mode),
      makedirs: parents,
      dir_mode: parents && '0755',
      show_changes: showChanges,
      in_place: inPlace,
    },
  ],
};

/** A user's own kind, which subject.js defines. */
const note = {
  weight: 1,
  role: 'entry',
  paths: ['path', 'from'],
  draw: (d) => ({
    path: d.path('file'),
    text: `note ${d.number()}`,
    from: d.sometimes(3, d.path('file')),
  }),
  holds: ({ path, text, from }, host) =>
    file.holds(from ? { path, source: from } : { path, contents: text }, host),
  allows: ({ text }, difference, place) => fileAllows({ contents: text }, difference, place),
};

const symlink = {
  weight: 3,
  role: 'entry',
  isOfLink: true,
  paths: ['path'],
  draw(d) {
    const type = d.pick(['directory', 'directory', 'file']);
    const path = d.path(d.pick(['link', 'link', type]));
    // More than one `..` could lead out of the tree, where a link is above this one.
    const start = d.oneIn(2) || path.split('/').length !== 2 ? `${ROOT}/` : '../';
    // In one spelling this is plainly the link itself.
    const file = path.replace(/[^/]+$/, 'f');
    if (d.oneIn(8)) return { path: file, target: start + file, replace: true };
    const target = start + d.path(type);
    return { path, target, replace: d.sometimes(2, true), parents: d.sometimes(3, true) };
  },
  holds({ path, target }, host) {
    const { entry } = host.resolve(path, { follow: false });
    return entry?.type === 'symlink' && entry.data === target;
  },
  allows(fields, difference, place, { after }) {
    if (fields.parents && isNewParent(difference, place)) return true;
    const { what, from, to } = difference;
    if (what !== 'entry' || !isAt(difference, place)) return false;
    // No call trades a directory for a link, so a fault may come between the two steps.
    if (!to) return fields.replace && from.entry.type === 'directory';
    if (to.entry.type !== 'symlink') return false;
    // Nobody means to give a file for a link that leads through itself.
    const isLoop = after.resolve(fields.path).links.filter((at) => at === place.at).length > 1;
    return isKept(difference) || (fields.replace && !(isLoop && from.entry.type === 'file'));
  },
  salt: ({ path, target, replace, parents }) => [
    'file.symlink',
    { name: path, target, force: replace, makedirs: parents },
  ],
};

const absent = {
  weight: 4,
  role: 'absent',
  isOfLink: true,
  paths: ['path'],
  draw: (d) => ({
    path: d.path(d.pick(['directory', 'directory', 'file', 'link'])),
    recursive: d.isSalt || !d.oneIn(4) || undefined,
  }),
  holds: ({ path }, host) => !host.resolve(path, { follow: false }).entry,
  allows: ({ recursive }, { what, at, from }, place) =>
    what === 'entry' && from && (recursive ? isWithin(at, place.at) : at === place.at),
  salt: ({ path, recursive }) => recursive && ['file.absent', { name: path }],
};

const isBind = ({ options }) => options?.includes('bind');
const hasLine = (host, target) =>
  host.fstabLines().some(({ key }) => key === host.resolve(target).real);

/** Whether a mount is, or is a copy of, one whose target passes the test. */
const isCopyOf = ({ covers }, test, { before, after }) =>
  [...before.mounts, ...after.mounts].some(
    (mount) => mount.covers === covers && test(mount.target),
  );

/** Whether the last mount of a tmpfs with files is gone. */
function losesFiles({ mount, to }, { before, after }) {
  const isShown = (at) => after.mounts.some(({ shows }) => isWithin(at, shows));
  const isLost = ([at, { type }]) => type === 'file' && isWithin(at, mount.shows) && !isShown(at);
  return !to && [...before.entries].some(isLost);
}

const mounted = {
  weight: 6,
  role: 'mount',
  paths: ['target', 'source'],
  draw(d) {
    const type = d.oneIn(8) ? 'file' : 'directory';
    const target = d.path(type);
    const flags = d.pick([[], [], [], ['noexec'], ['nosuid', 'nodev']]);
    const tmpfs = (source, ...more) => ({ source, fstype: 'tmpfs', options: [...flags, ...more] });
    const bind = () => ({ source: d.path(type), fstype: 'none', options: ['bind', ...flags] });
    const ways = [
      bind,
      bind,
      () => tmpfs(`new${d.number()}`, 'size=1024k'),
      () => tmpfs(`new${d.number()}`, 'size=1024k'),
      () => tmpfs(d.tmpfsAt(target) ?? `new${d.number()}`, 'size=4096k'),
      // The kernel refuses these.
      () => tmpfs(`new${d.number()}`, d.pick(['size=much', `password=${d.secret()}`])),
    ];
    const waiting = () => ({
      source: '/dev/unplugged',
      fstype: 'auto',
      options: ['nofail'],
      removable: true,
    });
    const way = type === 'file' ? bind() : (d.oneIn(12) ? waiting : d.pick(ways))();
    return {
      target,
      ...way,
      // None of these filesystems takes its owner from an option.
      owner: isBind(way) ? undefined : d.sometimes(6, { user: d.pick(USERS) }),
      createTarget: d.oneIn(4) ? undefined : true,
      replace: d.sometimes(3, true),
      persist: d.sometimes(3, true),
    };
  },
  isPath: (name, fields) => name === 'target' || isBind(fields),
  holds(fields, host) {
    const { mount } = host.resolve(fields.target);
    if (!mount || (fields.persist && !hasLine(host, fields.target))) return false;
    const hasOptions = fields.options.every(
      (word) => word === 'bind' || mount.options.includes(word),
    );
    if (isBind(fields)) return hasOptions && mount.shows === host.resolve(fields.source).at;
    return hasOptions && mount.source === fields.source;
  },
  allows(fields, difference, place, run) {
    const { what, at, from, to, mount } = difference;
    if (fields.persist && isLineFor(place.real, difference, run)) return true;
    if (what === 'entry') {
      // Where binds cover their own sources, it is mounted once more on top of each.
      const isEarlier = ({ source, target, covers }) =>
        source === fields.source && target === place.real && isWithin(covers, at);
      const isPoint = at === place.point || run.after.mounts.some(isEarlier);
      const isTarget = isPoint && !from && !to.entry.data;
      return fields.createTarget && (isTarget || isNewParent(difference, place));
    }
    if (what !== 'mount') return false;
    const isOnTarget = isCopyOf(mount, (target) => target === place.real, run);
    // A size is the filesystem's, so every mount of it shows the new one.
    if (from && to) return isOnTarget || mount.device === place.mount?.device;
    if (!from && isOnTarget) return true;
    // A mount is replaced together with its submounts, if all is still shown elsewhere.
    const isBelow = isCopyOf(mount, (target) => isWithin(target, place.real), run);
    return from && fields.replace && isBelow && !losesFiles(difference, run);
  },
  salt: ({
    target,
    source,
    fstype,
    options,
    createTarget,
    replace,
    persist = false,
    removable,
    owner,
  }) => [
    'mount.mounted',
    {
      name: target,
      device: source,
      fstype,
      opts: options,
      mkmnt: createTarget,
      replace,
      persist,
      removable,
      owner,
    },
  ],
};

const unmounted = {
  weight: 2,
  role: 'unmount',
  paths: ['target'],
  draw: (d) => ({
    target: d.path('mount'),
    recursive: d.sometimes(3, true),
    persist: d.sometimes(3, true),
    removeTarget: d.sometimes(4, true),
  }),
  holds: ({ target, persist }, host) =>
    !host.resolve(target).mount && !(persist && hasLine(host, target)),
  allows(fields, difference, place, run) {
    const { what, at, from, to } = difference;
    if (what === 'line') return fields.persist && !to && isLineFor(place.real, difference, run);
    if (what === 'entry')
      return fields.removeTarget && at === place.point && from && !from.entry.data;
    const isIts = (target) =>
      fields.recursive ? isWithin(target, place.real) : target === place.real;
    return what === 'mount' && from && isCopyOf(difference.mount, isIts, run);
  },
  salt: ({ target, removeTarget, ...same }) => [
    'mount.unmounted',
    { ...same, name: target, remove_target: removeTarget },
  ],
};

/** Only an SLS file can declare these two. Nothing is mounted, so no server is asked. */
const fstabPresent = {
  weight: 1,
  isSaltOnly: true,
  paths: ['target'],
  draw: (d) => ({
    target: d.path('directory'),
    ...d.pick([
      { source: `line${d.number()}`, fstype: 'tmpfs', options: 'size=1m' },
      { source: '//127.0.0.1/share', fstype: 'cifs', options: `user=ann,password=${d.secret()}` },
    ]),
  }),
  holds: ({ target }, host) => hasLine(host, target),
  allows: ({ fstype }, difference, place, run) =>
    isLineFor(place.real, difference, run) ||
    // The password has to go somewhere.
    (fstype === 'cifs' && difference.what === 'entry' && difference.at.startsWith('site:/etc/')),
  salt: ({ target, source, fstype, options }) => [
    'mount.fstab_present',
    { name: source, fs_file: target, fs_vfstype: fstype, fs_mntops: options, mount: false },
  ],
};

const fstabAbsent = {
  weight: 1,
  isSaltOnly: true,
  paths: ['target'],
  draw(d) {
    const target = d.path('mount');
    return { target, source: d.tmpfsAt(target) ?? 'none' };
  },
  holds: ({ target, source }, host) =>
    !host
      .fstabLines()
      .some((line) => line.key === host.resolve(target).real && line.source === source),
  // The lines of other sources for that target stay.
  allows: ({ source }, difference, place, run) =>
    !`${JSON.stringify(difference.to)}`.includes(`${source} `) &&
    isLineFor(place.real, difference, run),
  salt: ({ target, source }) => ['mount.fstab_absent', { name: source, fs_file: target }],
};

// Each network namespace has its own.
const KEY = 'net.ipv4.tcp_fastopen_key';
const SYSCTLS = { 'net.ipv4.ip_default_ttl': '64', [KEY]: '00000001-00000002-00000003-00000004' };
const procPath = (name) => `/proc/sys/${name.replaceAll('.', '/')}`;

const sysctl = {
  weight: 1,
  paths: [],
  draw(d) {
    const name = d.pick(Object.keys(SYSCTLS));
    const value =
      name === KEY ? `5ec2e7a${d.below(2)}-11111111-22222222-33333333` : d.pick(['64', '65']);
    return { name, value, persist: d.isSalt || d.oneIn(2), config: SYSCTL_CONF };
  },
  part: {
    reset() {
      for (const [name, value] of Object.entries(SYSCTLS)) writeFileSync(procPath(name), value);
    },
    read: () =>
      Object.fromEntries(
        Object.keys(SYSCTLS).map((name) => [name, readFileSync(procPath(name), 'utf8').trim()]),
      ),
  },
  holds: ({ name, value, persist }, host) =>
    host.values[name] === value &&
    (!persist || host.sysctlLines().some(({ key, text }) => key === name && text.endsWith(value))),
  allows: ({ name, persist }, difference, _, run) =>
    difference.at === name ||
    (persist && isLineFor(name, difference, run, SYSCTL_CONF)) ||
    (persist &&
      name === KEY &&
      difference.what === 'entry' &&
      difference.at === run.after.resolve(SYSCTL_CONF).at),
  salt: ({ persist, ...same }) => persist && ['sysctl.present', same],
};

const packageInstalled = {
  weight: 0.2,
  paths: [],
  draw: (d) => ({ name: d.pick(['bash', 'no-such-package']) }),
  holds: ({ name }) => readFileSync('/var/lib/dpkg/status', 'utf8').includes(`Package: ${name}\n`),
  allows: () => false,
  salt: (same) => ['pkg.installed', same],
};

export const kinds = {
  ...{ directory, file, note, symlink, absent, mounted, unmounted },
  ...{ fstabPresent, fstabAbsent, sysctl, packageInstalled },
};
