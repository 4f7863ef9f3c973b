// The laws. Each is given snapshots, and yields `[name, words]` for what breaks it.
import { pathFieldsOf } from './cases.js';
import { differences, isWithin, parentOf, RUN_DIR } from './snapshot.js';
import { secretsIn } from './world.js';

const isDraft = (at) => /\/\.[^/]*hoststate-/.test(at);
const isRecord = (at) => isWithin(at, `site:/${RUN_DIR.split('/').at(-1)}`);
const isLeftOut = ({ status }) => status === 'skipped' || status === 'waiting';
const isBelow = (path, top) => path.startsWith(`${top}/`);

/** One run of a list: the host before and after it, and its report. */
export class Run {
  /** The host before the run, with the links that the list declares. */
  #linked;
  /** The host after the run, with the links that it had before. */
  #withOldLinks;
  /** The links that a state reaches only through what the list has done. */
  #turnedLate;

  constructor({ states, kinds, before, after, report, written }) {
    Object.assign(this, { before, after, report, written });
    const nameOf = (path) => after.resolve(path, { follow: false }).point;
    const linkNames = states.flatMap(({ kind, fields }) =>
      kind === 'symlink' ? nameOf(fields.path) : [],
    );
    this.states = states.map((state) => {
      let kind = kinds[state.kind];
      // An unmount makes room for a link that is declared on its own path.
      if (kind.role === 'unmount' && linkNames.includes(nameOf(state.fields.target))) {
        const holds = ({ target }) => !after.resolve(target, { follow: false }).mount;
        kind = { ...kind, isOfLink: true, holds };
      }
      const [path, ...others] = pathFieldsOf(kind, state.fields).map((key) => state.fields[key]);
      const [was, is] = [before, after].map(
        (host) => path && host.resolve(path, { follow: !kind.isOfLink }),
      );
      const sources = kind.readsPath ? [path] : others;
      const result = report.results.find(({ id }) => id === state.id);
      const holds = kind.holds(state.fields, after);
      return {
        ...state,
        name: `${state.kind} ${state.id}`,
        kind,
        path,
        sources,
        was,
        is,
        result,
        holds,
      };
    });
    // One that leads through itself is refused.
    const links = this.states.filter(
      ({ kind, fields }) => kind === kinds.symlink && !isWithin(fields.target, fields.path),
    );
    this.#linked = before.withLinks(links.map(({ was, fields }) => [was.at, fields.target]));
    const oldLinks = [...before.entries].filter(([, { type }]) => type === 'symlink');
    const isDeclaredAt = (at) =>
      this.states.some(({ kind, was }) => kind.isOfLink && isWithin(at, was.at));
    this.#turnedLate = oldLinks
      .filter(([at, { data }]) => after.entries.get(at)?.data !== data && !isDeclaredAt(at))
      .map(([at]) => at);
    this.#withOldLinks = after.withLinks(oldLinks.map(([at, { data }]) => [at, data]));
    for (const state of this.states) state.places = this.#placesOf(state);
    // A new filesystem's root comes with its mount.
    this.differences = differences(before.facts(after), after.facts()).filter(
      ({ what, at, from }) => !isRecord(at) && (what !== 'entry' || from || !at.endsWith(':')),
    );
  }

  /**
   * Where a state may act: where its path leads once the list's links and mounts are made. That is
   * nowhere below a mount or an unmount that did not come about.
   */
  #placesOf({ path, was, is, kind, sources }) {
    if (!path) return [undefined];
    // The list may make a link, and take it away again with its directory or its mount.
    if (!kind.role || kind.role === 'unmount') return [is, was, this.#linked.resolve(path)];
    const hiding = this.states.filter((other) => this.#hidesItsOwn(other));
    const earlier = this.after.without(
      hiding.flatMap((other) => [other.was.real, this.#linked.resolve(other.path).real]),
    );
    const isHidden = (other) =>
      other.kind.role === 'mount' && !other.is.mount && earlier.resolve(other.path).mount;
    const isUnmet = (other) =>
      /mount/.test(other.kind.role) &&
      !hiding.includes(other) &&
      !isHidden(other) &&
      this.#didNotHappen(other);
    if (this.states.some((other) => isUnmet(other) && isBelow(is.real, other.is.real))) return [];
    const places = [is];
    // The list may remove a link after it was followed, and a link's path may lead through itself.
    const isCut = (at) => this.after.entries.get(at)?.type !== 'symlink' || at === was.at;
    if (was.links.some((at) => isCut(at) || this.#turnedLate.includes(at))) places.push(was);
    // It may have made that link first.
    const linked = this.#linked.resolve(path, { follow: !kind.isOfLink });
    const taken = this.states.flatMap((other) => this.#linksTakenBy(other));
    const isRemoved = (at) =>
      taken.includes(at) ||
      this.states.some(
        ({ kind, was, is }) => kind.role === 'absent' && (isWithin(at, was.at) || at === is.at),
      );
    if (taken.includes(was.at)) places.push(was);
    if (linked.links.some((at) => isCut(at) && isRemoved(at))) places.push(linked);
    // A link's path may also come back to it once the list has mounted or unmounted.
    const through = this.#withOldLinks.resolve(path, { follow: !kind.isOfLink });
    if (through.links.includes(through.at)) places.push(through);
    // A link that the list removes may have been followed after a mount or an unmount behind it.
    else if (through.links.some((at) => isCut(at) && isRemoved(at))) places.push(through);
    // What is mounted below a bind in its own source may propagate to above it.
    if (kind.role === 'mount' && sources.some((source) => isBelow(path, source))) places.push(was);
    if (hiding.length === 0) return places;
    // Where the nearest mount above is such a one, the state may have had to go first.
    const [nearest] = this.states
      .filter((other) => /mount/.test(other.kind.role) && isBelow(was.real, other.was.real))
      .sort((a, b) => b.was.real.length - a.was.real.length);
    if (hiding.includes(nearest)) places.push(was);
    return [...places, earlier.resolve(path, { follow: !kind.isOfLink })];
  }

  /**
   * A mount that covers its own source, or a link to its target, needs what is underneath it first.
   * The source may lie on another of the list's mounts, which has its own source there.
   */
  #hidesItsOwn(state) {
    if (state.kind.role !== 'mount') return false;
    // Its way may show only through a bind that the list has made.
    if (state.is.links.some((link) => isBelow(link, state.is.at))) return true;
    const { at, route } = this.#linked.resolve(state.path);
    const needed = new Set(route);
    const mounts = new Set([state]);
    for (const { sources } of mounts) {
      for (const path of sources)
        for (const one of this.#linked.resolve(path).route) needed.add(one);
      for (const other of this.states)
        if (other.kind.role === 'mount' && needed.has(other.was.at)) mounts.add(other);
    }
    return [...needed].some((one) => isBelow(one, at));
  }

  /** The links through which a removal or an unmount reaches the very directory that holds them. */
  #linksTakenBy({ kind, path }) {
    if (kind.role !== 'absent' && kind.role !== 'unmount') return [];
    const { at, links } = this.#linked.resolve(path, { follow: !kind.isOfLink });
    return links.filter((link) => isBelow(link, at));
  }

  #didNotHappen(state) {
    const isOpposite = (other) =>
      /mount/.test(other.kind.role) && other !== state && other.is.real === state.is.real;
    // If the list was to turn or cover a link on its way, it was not meant for where that leads now.
    const moves = (other) =>
      other.kind.role && !other.holds && state.is.links.some((at) => isWithin(at, other.is.at));
    if (this.states.some((other) => isOpposite(other) || (other !== state && moves(other))))
      return false;
    const { kind, was, is, result, holds } = state;
    if (kind.role === 'unmount') return Boolean(is.mount);
    // It was made through a link that has gone since.
    const { links, mount } = this.#withOldLinks.resolve(state.path);
    if (mount && !was.mount && links.some((at) => !this.after.entries.has(at))) return false;
    return !is.mount || (is.at === was.at && result?.status === 'failed' && !holds);
  }

  /** The states that declare this difference. */
  declaring(difference) {
    return this.states.filter(({ kind, fields, places }) =>
      places.some((place) => kind.allows(fields, difference, place, this)),
    );
  }

  /** Whether the list undoes one of its states, or takes away the source of one. */
  get undoesItself() {
    return this.states.some((state) => this.states.some((other) => this.#undoes(state, other)));
  }

  #undoes(state, other) {
    const routesOf = (paths) =>
      paths.flatMap((path) =>
        [this.before, this.#linked, this.after].flatMap((host) => host.resolve(path).route),
      );
    const isOnRoute = (paths) =>
      routesOf(paths).some((at) => at === state.was.point || at === state.is.point);
    const { role } = state.kind;
    if (this.#linksTakenBy(state).length > 0) return true;
    if (state.was?.links.some((at) => this.#turnedLate.includes(at))) return true;
    // A copy of itself is made before a link on its source's way is turned.
    const isOwn = (source) =>
      this.#linked.resolve(source).at === this.#linked.resolve(state.path).at;
    if (role === 'entry' && state.sources.some(isOwn)) return true;
    if (other === state)
      return this.#hidesItsOwn(state) || !!state.was?.links.includes(state.was.at);
    const isMade = other.kind.role === 'entry' || other.kind.role === 'mount';
    if (role === 'absent' || state.fields.removeTarget) {
      if (isMade && isOnRoute([other.kind.isOfLink ? parentOf(other.path) : other.path]))
        return true;
      if (isMade && other.is.at === state.is.at) return true;
      if (
        other.path &&
        [...other.was.links, ...other.is.links].some((at) => isWithin(at, state.was.at))
      )
        return true;
    }
    // As it is spelled, a source may lead elsewhere until its link is turned.
    const spelled = pathFieldsOf(other.kind, other.fields)
      .slice(1)
      .map((key) => other.spelled[key]);
    return (role === 'absent' || role === 'unmount') && isOnRoute([...other.sources, ...spelled]);
  }
}

/** What differs, down to a file that was written again as it was. */
function* anyChange(before, after) {
  for (const { words } of differences(before.facts(), after.facts())) yield words;
  for (const [at, { inode, changedAt }] of before.entries) {
    const now = after.entries.get(at);
    if (!isRecord(at) && (now?.inode !== inode || now?.changedAt !== changedAt))
      yield `${at} was written`;
  }
}

/** Law 1. */
export function* dryRunIsTrue(run, dry) {
  for (const words of anyChange(run.before, dry.after))
    yield ['1: a dry run changes the host', words];
  const wasUnchanged = (state) =>
    dry.report.results.find(({ id }) => id === state.id)?.status === 'unchanged';
  for (const state of run.states) {
    if (wasUnchanged(state) && state.result?.changes.length > 0)
      yield ['1: a dry run says unchanged', `${state.name} then changes`];
  }
  for (const difference of run.differences) {
    const states = run.declaring(difference);
    if (states.length > 0 && states.every(wasUnchanged))
      yield ['1: a dry run says unchanged', difference.words];
  }
}

/** Law 2, for a run that is ok. */
export function* statesHold(run) {
  for (const { name, result, holds } of run.states) {
    if (!holds && !isLeftOut(result))
      yield ['2: a state does not hold', `${name} says ${result.status}`];
  }
}

export function* secondRunIsIdle(run, second) {
  for (const words of anyChange(run.after, second.after))
    if (!isRecord(words.split(': ')[0])) yield ['2: a second run changes the host', words];
  for (const { id, status, comment } of second.report.results) {
    if (status === 'changed' || status === 'failed')
      yield [`2: a second run says ${status}`, `${id}: ${comment}`];
  }
}

// A keeper's `recurse` takes in a new mount point or not, as it sees that before the mount or after.
const isNewPointInTree = (at, { before, after, states }) =>
  !before.entries.has(at) &&
  after.mounts.some(({ point }) => point === at) &&
  states.some(({ fields, is }) => fields.recurse && isBelow(at, is.at));

/** Law 3. */
export function* sameHost(plain, other, isKept) {
  const skipped = [plain, other].flatMap(({ states }) =>
    states.filter(({ result }) => isLeftOut(result)),
  );
  const isOfSkipped = (difference) =>
    [plain, other].some((run) =>
      run.differences.some(
        (own) =>
          own.at === difference.at &&
          run.declaring(own).some(({ id }) => skipped.some((one) => one.id === id)),
      ),
    );
  const isInBoth = (at) =>
    [plain, other].every(({ after }) => after.entries.has(`${at.split(':')[0]}:`));
  for (const difference of differences(plain.after.facts(), other.after.facts())) {
    const { what, at, words } = difference;
    if (isRecord(at) || (what === 'entry' && !isInBoth(at)) || isOfSkipped(difference)) continue;
    if (isKept && what === 'entry' && isNewPointInTree(at, other)) continue;
    yield ['3: another spelling, order or way gives another host', words];
  }
}

/** A file that a state was to copy, and that the list removed with no copy made. */
function* uncopied(run) {
  const { before, after, states } = run;
  for (const state of states) {
    if (state.kind.role !== 'entry' || state.sources.length === 0) continue;
    const [was, is] = [before, after].map((host) => host.resolve(state.sources[0]));
    const isCopied = [...after.entries.values()].some(({ data }) => data === was.entry?.data);
    if (was.entry?.type !== 'file' || was.at !== is.at || is.entry || isCopied) continue;
    const writes = (other, at) =>
      other !== state && other.kind.role === 'entry' && other.is.at === at;
    const removes = (other) => other.kind.role === 'absent' && state.is.route.includes(other.is.at);
    if (
      !states.some((other) => writes(other, was.at) || writes(other, state.is.at) || removes(other))
    )
      yield ['4: a source is removed before it is copied', `${was.at}, of ${state.name}`];
  }
}

function nameOfUndeclared({ what, from, to, at }, { after }) {
  if (what === 'theirs') return "4: another namespace's tmpfs is destroyed";
  if (what !== 'entry') return `4: an undeclared ${what} differs`;
  const isCovered = after.mounts.some(({ point }) => isWithin(at, point));
  if (isCovered) return '4: something changes underneath a mount';
  if (!from) return '4: something undeclared is made';
  if (from.entry.type === 'file' && to?.entry.type === 'symlink')
    return '4: a link takes the place of a file';
  return from.entry.data === to?.entry.data && to
    ? '4: undeclared attributes differ'
    : '4: something is gone';
}

/** Law 4. */
export function* nothingIsLost(run) {
  for (const difference of run.differences) {
    if (!isDraft(difference.at) && run.declaring(difference).length === 0)
      yield [nameOfUndeclared(difference, run), difference.words];
  }
  yield* uncopied(run);
  for (const path of run.written) {
    const { at, entry } = run.before.resolve(path);
    const now = run.after.entries.get(at);
    if (now?.inode !== entry.inode || now.data !== entry.data)
      yield ["4: a neighbour's file is taken while it writes", at];
  }
}

/** Law 5. */
export function* reportIsWhole(run) {
  for (const difference of run.differences) {
    const states = run.declaring(difference);
    if (isDraft(difference.at) || states.length === 0) continue;
    if (!states.some(({ result }) => result?.changes.length > 0))
      yield ['5: a change is not in the report', difference.words];
  }
  const admits = ({ status, warnings }) => status === 'failed' || warnings.length > 0;
  if (!run.report.results.some(admits)) yield* noDraftIsLeft(run.after);
}

/** For the run that follows a fault. */
export function* converged(run, wasKilled) {
  // Only the run that unmounted something knows another namespace's copy of it from their own mount.
  const isCopy = ({ kind, path }) =>
    kind === 'submount' && run.before.resolve(path).mount && !run.after.resolve(path).mount;
  if (run.report.results.some(({ error }) => error?.holders?.some(isCopy))) return;
  // An unmount that failed holds up no mount elsewhere, though that then propagates to below it.
  const isPropagated = ({ kind, path }) =>
    kind === 'submount' &&
    run.states.some(
      (state) =>
        state.kind.role === 'mount' &&
        state.is.real !== path &&
        state.is.at === run.after.resolve(path).at,
    );
  for (const { name, result, holds, is } of run.states) {
    if (!wasKilled && result?.error?.holders?.some(isPropagated)) continue;
    // It was bound while its file's own state had failed. To bind the new file takes `replace`.
    if (result?.error?.code === 'ERR_MOUNT_CONFLICT' && is.mount?.root.endsWith('//deleted'))
      continue;
    if (result?.status === 'failed' || (!holds && result?.status !== 'waiting'))
      yield ['5: the next run does not converge', `${name}: ${result?.comment}`];
  }
}

export function* noDraftIsLeft(host) {
  for (const at of host.entries.keys()) if (isDraft(at)) yield ['5: a draft is left', at];
}

/** Law 6. A file that was readable, or is declared so, is one that the user chose. */
export function* secretsAreKept(run, ...reports) {
  const { before, after, states } = run;
  const isOpen = (at) => {
    const { type, mode } = after.entries.get(at);
    return (
      (mode & (type === 'file' ? 0o004 : 0o001)) !== 0 && (at.endsWith(':') || isOpen(parentOf(at)))
    );
  };
  const chose = ({ kind, fields, is, places }, at) =>
    kind.role === 'entry' &&
    [is, ...places].some((place) => place.at === at || place.point === at) &&
    (fields.mode ?? before.entries.get(at)?.mode) & 0o004;
  const open = [...after.entries]
    .filter(([at, { type, data }]) => type === 'file' && secretsIn(data).length > 0 && isOpen(at))
    .map(([at, { data }]) => ({
      at,
      secret: secretsIn(data)[0],
      // A draft gets the mode of the file that it replaces.
      by: states.filter((state) => chose(state, at.replace(/\/\.([^/]+)\.hoststate-new$/, '/$1'))),
    }));
  const isCopiedOn = (at) =>
    states.some(({ sources }) => sources.some((path) => after.resolve(path).at === at));
  // It is no secret once the list gives it a readable mode, or takes it from a readable file.
  const published = new Set(
    open
      .filter(({ at, by }) => by.some(({ fields }) => fields.mode || isCopiedOn(at)))
      .map(({ secret }) => secret),
  );
  for (const { at, secret, by } of open)
    if (by.length === 0 && !published.has(secret)) yield ['6: a secret is in a readable file', at];
  for (const secret of secretsIn(JSON.stringify(reports)))
    if (!published.has(secret)) yield ['6: a secret is in a report', secret];
}
