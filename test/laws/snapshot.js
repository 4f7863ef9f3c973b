// What the host looks like at one moment, underneath its mounts too, and how paths resolve there.
// A location is `LABEL:/path`, a path within one filesystem, whichever mounts show it.
import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';

export const ROOT = '/mnt/laws';
export const FSTAB = `${ROOT}/etc/fstab`;
export const SYSCTL_CONF = `${ROOT}/etc/sysctl.conf`;
export const RUN_DIR = `${ROOT}/run`;

export const isWithin = (path, top) => path === top || path.startsWith(`${top}/`);
export const parentOf = (path) => path.slice(0, path.lastIndexOf('/'));

/** Adds all at and below `path` to `entries`, by location. */
export function readTree(path, location, entries) {
  const status = lstatSync(path);
  const entry = { mode: status.mode & 0o7777, uid: status.uid, gid: status.gid };
  entries.set(location, entry);
  if (status.isDirectory()) {
    entry.type = 'directory';
    for (const name of readdirSync(path))
      readTree(`${path}/${name}`, `${location}/${name}`, entries);
    return;
  }
  entry.type = status.isSymbolicLink() ? 'symlink' : 'file';
  entry.data = entry.type === 'symlink' ? readlinkSync(path) : readFileSync(path, 'utf8');
  entry.inode = status.ino;
  entry.changedAt = status.ctimeMs;
}

export class Snapshot {
  /**
   * `entries` is by location. `labels` names the filesystem of each device. `theirs` has the mounts
   * that the second namespace made, and `values` what is not on a disk, such as sysctls.
   */
  constructor({ entries, table, labels, theirs, values }) {
    Object.assign(this, { entries, table, labels, theirs, values });
    this.mounts = table.all.filter(({ target }) => isWithin(target, ROOT));
    for (const mount of this.mounts)
      mount.shows = `${labels.get(mount.device)}:${mount.root.replace(/^\/$|\/\/deleted$/, '')}`;
    for (const mount of this.mounts) {
      const below = this.mounts.find(({ id }) => id === mount.parent);
      // The copies of a mount that propagation makes all cover the same location.
      mount.covers = below && below.shows + mount.target.slice(below.target.length);
    }
    for (const mount of this.mounts) mount.point = this.#pointOf(mount);
  }

  /** The same host with more symlinks, each `[location, target]`. */
  withLinks(links) {
    if (links.length === 0) return this;
    const added = links.map(([at, data]) => [at, { type: 'symlink', data }]);
    return new Snapshot({ ...this, entries: new Map([...this.entries, ...added]) });
  }

  /** The same host without the top mount at each of these real paths, and without its copies. */
  without(targets) {
    const gone = targets.filter((real) => isWithin(real, ROOT)).map((real) => this.table.at(real));
    const all = this.table.all
      .filter(
        (mount) => !gone.some((one) => one?.device === mount.device && one.covers === mount.covers),
      )
      .map((mount) => ({ ...mount }));
    return new Snapshot({ ...this, table: Object.assign(Object.create(this.table), { all }) });
  }

  /** The location that a mount, or the stack that it is part of, covers. */
  #pointOf({ parent, target, covers }) {
    const below = this.mounts.find(({ id }) => id === parent);
    return below?.target === target ? this.#pointOf(below) : (covers ?? target);
  }

  #locate(real) {
    if (!isWithin(real, ROOT)) return real;
    const { shows, target } = this.table.containing(real);
    return shows + real.slice(target.length);
  }

  /**
   * Walks a path as the kernel does, and on through what is missing. `at` is the location that it
   * ends on, and `point` the one that a mount there covers. `route` has each location on the way,
   * covered ones too, and `links` those of the symlinks that were followed.
   */
  resolve(path, { follow = true } = {}) {
    const [route, links] = [[], []];
    let real = '';
    const names = path.split('/');
    while (names.length > 0) {
      const name = names.shift();
      if (name === '..') real = parentOf(real);
      if (['', '.', '..'].includes(name)) continue;
      const at = this.#locate(`${real}/${name}`);
      const entry = this.entries.get(at);
      route.push(`${this.#locate(real)}/${name}`, at);
      if (entry?.type !== 'symlink' || (!follow && !names.some(Boolean))) real += `/${name}`;
      else if (links.push(at) > 20)
        return { real: 'loop', at: 'loop', point: 'loop', route, links };
      else {
        if (entry.data.startsWith('/')) real = '';
        names.unshift(...entry.data.split('/'));
      }
    }
    const at = this.#locate(real);
    const mount = isWithin(real, ROOT) ? this.table.at(real) : undefined;
    return {
      real,
      at,
      point: mount?.point ?? at,
      route,
      links,
      mount,
      entry: this.entries.get(at),
    };
  }

  /** The lines of fstab, with their paths as they resolve in `reference`. */
  fstabLines(reference = this) {
    const real = (path) => (path?.startsWith(ROOT) ? reference.resolve(path).real : path);
    return this.#linesOf(FSTAB).map((line) => {
      const withContents = line.replace(/(?<=credentials=)[^,\s]+/, (path) =>
        JSON.stringify(this.resolve(path).entry?.data),
      );
      // Only a path that is spelled through a link needs this, since systemd does not follow it.
      const plain = withContents.replace(/,x-systemd\.requires-mounts-for=[^,\s]+/g, '');
      const [source, target, ...rest] = plain.split(/\s+/);
      const key = rest[0] === 'swap' ? real(source) : real(target);
      return { key, source: real(source), text: [real(source), real(target), ...rest].join(' ') };
    });
  }

  sysctlLines() {
    return this.#linesOf(SYSCTL_CONF).map((text) => ({ key: text.split(/[\s=]/)[0], text }));
  }

  #linesOf(path) {
    return (this.resolve(path).entry?.data ?? '').split('\n').filter(Boolean);
  }

  /** All that the laws compare, as a map from a name to `{ what, at, key?, value }`. */
  facts(reference = this) {
    const facts = new Map();
    const add = (name, fact) => {
      const other = facts.get(name);
      const values = [...(other?.values ?? []), fact.value].sort();
      facts.set(name, { ...fact, values, value: values.join(' + ') });
    };
    const [fstab, conf] = [FSTAB, SYSCTL_CONF].map((path) => this.resolve(path).at);
    for (const [at, entry] of this.entries) {
      const { type, mode, uid, gid, data } = entry;
      const shown = at === fstab || at === conf || data === undefined ? '' : data.slice(0, 200);
      // As its line is, a credentials file is named after the path as it was spelled.
      add(at.replace(/(?<=fstab\.credentials\/)[^.].*/, 'FILE'), {
        what: 'entry',
        at,
        entry,
        value: `${type} ${mode.toString(8)} ${uid}:${gid} ${shown}`,
      });
    }
    for (const { key, text } of this.fstabLines(reference))
      add(`fstab's line for ${key}`, { what: 'line', at: fstab, key, value: text });
    for (const { key, text } of this.sysctlLines())
      add(`the line for ${key}`, { what: 'line', at: conf, key, value: text });
    for (const mount of this.mounts) {
      const fact = { what: 'mount', at: mount.point, mount, value: mount.options.join() };
      add(`the mount of ${mount.shows} on ${mount.target}`, fact);
    }
    for (const { source } of this.theirs)
      add(`the other namespace's tmpfs ${source}`, {
        what: 'theirs',
        at: source,
        value: 'mounted',
      });
    for (const [key, value] of Object.entries(this.values))
      add(key, { what: 'value', at: key, key, value });
    return facts;
  }
}

/** The facts that differ, each as it was or else as it is, with `from` and `to`. */
export function differences(before, after) {
  const found = [];
  for (const name of new Set([...before.keys(), ...after.keys()])) {
    const [from, to] = [before.get(name), after.get(name)];
    if (from?.value === to?.value) continue;
    const words = `${name}: ${from?.value.trim() ?? 'none'} -> ${to?.value.trim() ?? 'none'}`;
    found.push({ ...(from ?? to), from, to, words });
  }
  return found;
}
