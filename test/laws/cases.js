// Draws a case: a tree, a list of states, and another way to say and run the same list.
//   tree      items for World.build
//   states    each `{ kind, fields, spelling, rank }`. The other way sorts them by `rank`.
//   way       'apply', 'keep', 'sls' or 'host'
//   fault     none, or the errno to inject, or 'SIGKILL'
import { randomFor } from '../interference/random.js';
import { isWithin, parentOf, ROOT } from './snapshot.js';

// Few names, so that states meet. No tree has an `n`, and `e` is empty.
const NAMES = {
  directory: ['d', 'd', 'e', 'n'],
  file: ['f', 'f', 'key', 'new'],
  link: ['l', 'l', 'n'],
};
const HOMES = ['a', 'b', 'a/d', 'b/d'];
const PLACES = [...HOMES, 'a/e', 'b/e', 'a/d/e'];
const isFileName = (path) => /\/(f|key|new)$/.test(path);

function drawTree(random) {
  const { pick, oneIn } = random;
  const tree = oneIn(2) ? [['shared', '']] : [];
  const fill = (home) => {
    tree.push(['file', `${home}/f`, `data ${tree.length}\n`, 0o644]);
    if (oneIn(2)) tree.push(['file', `${home}/key`, `SECRET${100 + tree.length}X\n`, 0o600]);
    if (!oneIn(4)) tree.push(['directory', `${home}/e`]);
  };
  for (const home of HOMES) if (!oneIn(6)) fill(home);
  for (const home of ['a', 'b'])
    if (oneIn(2)) tree.push(['link', `${home}/l`, `../${pick(HOMES)}`]);
  const lines = ['# theirs', '/dev/theirs /theirs ext4 noauto 0 0'];
  for (let left = pick([0, 0, 1, 1, 2]); left > 0; left--) {
    const [target, name] = [pick(PLACES), `old${left}`];
    if (oneIn(3)) {
      tree.push(['bind', target, pick(HOMES)]);
      continue;
    }
    tree.push(['tmpfs', target, name]);
    if (!oneIn(3)) fill(target);
    if (oneIn(2)) lines.push(`${name} ${ROOT}/${target} tmpfs size=8m,mode=755 0 0`);
    if (oneIn(4)) tree.push(['held', target]);
  }
  if (!oneIn(4)) tree.push(['file', 'etc/fstab', `${lines.join('\n')}\n`, 0o644]);
  if (oneIn(4))
    tree.push([oneIn(4) ? 'their bind' : 'their tmpfs', pick(PLACES), pick(['SLAVE', 'PRIVATE'])]);
  if (oneIn(16)) tree.push(['written', `${pick(HOMES)}/f`]);
  return tree;
}

/** What a kind draws its fields from. */
class Draws {
  #used = [];
  #count = 0;

  constructor(random, tree, isSalt) {
    Object.assign(this, random, { tree, isSalt });
    // States often come near what other programs use.
    for (const [what, path] of tree)
      if (/^their|written/.test(what)) this.use(parentOf(`/${path}`).slice(1) || path);
  }

  sometimes(count, value) {
    return this.oneIn(count) ? value : undefined;
  }

  number() {
    return ++this.#count;
  }

  secret() {
    return `SECRET${this.number()}X`;
  }

  tmpfsAt(path) {
    return this.tree.findLast(([what, at]) => what === 'tmpfs' && at === path)?.[2];
  }

  /** A path that is likely to be of this type, and often at, above or below an earlier one. */
  path(type) {
    const mounts = this.tree.filter(([what]) => what === 'tmpfs' || what === 'bind');
    const isMount = type === 'mount' && mounts.length > 0 && !this.oneIn(4);
    return this.use(
      isMount ? this.pick(mounts)[1] : this.#near(type === 'mount' ? 'directory' : type),
    );
  }

  use(path) {
    this.#used.push(path);
    return path;
  }

  #near(type) {
    const isRelated = this.#used.length > 0 && !this.oneIn(3);
    const other = this.pick(isRelated ? this.#used : [...HOMES, ...HOMES, 'a/l', 'b/n']);
    if (type === 'file' && isFileName(other) && this.oneIn(3)) return other;
    const home = isFileName(other) || other.split('/').length > 3 ? parentOf(other) : other;
    if (type === 'directory' && this.oneIn(2))
      return this.oneIn(3) && home.includes('/') ? parentOf(home) : home;
    return `${home}/${this.pick(NAMES[type])}`;
  }
}

// How the directory above a path is reached: by a link that is there, by a chain of two, by a link
// that the list makes, by one that it turns from elsewhere, or with needless dots and slashes.
const STYLES = ['relative', 'relative', 'absolute', 'chain', 'made', 'turned', 'dots'];

export function pathFieldsOf(kind, fields) {
  return kind.paths.filter((name) => fields[name] && (kind.isPath?.(name, fields) ?? true));
}

function drawState(draws, kinds) {
  const choices = Object.entries(kinds).filter(([, kind]) => !draws.isSalt || kind.salt);
  const name = draws.pick(choices.flatMap(([key, { weight }]) => Array(weight * 5).fill(key)));
  const fields = JSON.parse(JSON.stringify(kinds[name].draw(draws)));
  const spelling = {};
  for (const key of pathFieldsOf(kinds[name], fields)) {
    const depth = draws.below(fields[key].split('/').length);
    if (draws.oneIn(2)) spelling[key] = [draws.pick(STYLES), depth];
  }
  return { kind: name, fields, spelling, rank: draws.below(100) };
}

/** The costly ways are drawn less often, unless one is given. */
export function drawCase(seed, kinds, given = {}) {
  const random = randomFor('laws', seed);
  const share = random.below(100);
  const way =
    given.way ?? (given.otherWays ?? ['keep', 'sls', 'host'])[Math.floor(share / 12)] ?? 'apply';
  const errno = random.pick(['EIO', 'ENOSPC', 'ENOMEM']);
  const drawn = (share >= 94 && errno) || (share === 93 && 'SIGKILL') || undefined;
  const fault = way === 'apply' ? (given.fault ?? drawn) : undefined;
  const tree = drawTree(random).filter(([what]) => what !== given.without);
  const draws = new Draws(random, tree, way === 'sls');
  const length = 2 + random.below(4) + (given.moreStates ?? 0);
  const states = Array.from({ length }, () => drawState(draws, kinds));
  return { tree, states, way, fault };
}

/** Spells a path another way, and notes the links that this takes. */
function spell(path, [style, depth], links) {
  const names = path.split('/');
  const [above, rest] = [names.slice(0, depth).join('/'), names.slice(depth).join('/')];
  if (style === 'dots') return `${above}/.//${rest}`;
  const link = `via/${[style, ...names.slice(0, depth)].join('.')}`;
  const target = style === 'absolute' ? `${ROOT}/${above}` : `../${above}`;
  if (style === 'chain') links.there.set(`${link}.next`, target);
  if (style === 'turned') links.there.set(link, isWithin(above, 'a') ? '../b' : '../a');
  if (style === 'made' || style === 'turned') links.declared.set(link, target);
  else links.there.set(link, style === 'chain' ? `${link.slice(4)}.next` : target);
  return `${link}/${rest}`;
}

/**
 * The tree and the states of a case, with the links that its spellings take. A state's `fields` have
 * the plain paths, which the laws judge by, and `spelled` has the others.
 */
export function expand({ tree, states }, kinds) {
  const links = { there: new Map(), declared: new Map() };
  const expanded = states.map(({ kind, fields: given, spelling, rank }) => {
    const [fields, spelled] = [{ ...given }, { ...given }];
    for (const key of pathFieldsOf(kinds[kind], given)) {
      fields[key] = `${ROOT}/${given[key]}`;
      spelled[key] =
        `${ROOT}/${spelling[key] ? spell(given[key], spelling[key], links) : given[key]}`;
    }
    return { kind, fields, spelled, rank };
  });
  for (const [link, target] of links.declared) {
    const fields = { path: `${ROOT}/${link}`, target };
    expanded.push({ kind: 'symlink', fields, spelled: fields, rank: 50 });
  }
  return {
    tree: [...[...links.there].map((link) => ['link', ...link]), ...tree],
    states: expanded.map((state, index) => ({ ...state, id: `s${index}` })),
  };
}

const without = (object, key) =>
  Object.fromEntries(Object.entries(object).filter(([name]) => name !== key));
const OPTIONAL =
  /^(mode|user|recurs.*|parents|replace|create.*|inPlace|persist|removeTarget|from)$/;

function* simplerStates(state) {
  const { fields, spelling } = state;
  for (const [key, [style, depth]] of Object.entries(spelling)) {
    yield { ...state, spelling: without(spelling, key) };
    if (style !== 'relative')
      yield { ...state, spelling: { ...spelling, [key]: ['relative', depth] } };
  }
  if (state.rank !== 0) yield { ...state, rank: 0 };
  // A secret stays in a file that others can't read.
  const isNeeded = (key) => key === 'mode' && fields.showChanges === false;
  for (const key of Object.keys(fields))
    if (OPTIONAL.test(key) && !isNeeded(key)) yield { ...state, fields: without(fields, key) };
}

function* simplerCases(one) {
  const { tree, states } = one;
  if (one.fault) yield { ...one, fault: undefined };
  if (one.way !== 'apply') yield { ...one, way: 'apply' };
  for (const index of states.length > 1 ? states.keys() : [])
    yield { ...one, states: states.toSpliced(index, 1) };
  // Most of a tree has no part in a failure, so it goes in large pieces first.
  for (const size of [32, 8, 3, 1])
    for (let index = 0; index < tree.length; index += size)
      yield { ...one, tree: tree.toSpliced(index, size) };
  for (const [index, state] of states.entries())
    for (const simpler of simplerStates(state))
      yield { ...one, states: states.with(index, simpler) };
}

/** Takes away all that it can while the case still `fails`. */
export async function shrink(start, fails) {
  let smallest = start;
  for (let previous; previous !== smallest; ) {
    previous = smallest;
    for (let index = 0; ; ) {
      const candidate = [...simplerCases(smallest)][index];
      if (!candidate) break;
      if (await fails(candidate)) smallest = candidate;
      else index++;
    }
  }
  return smallest;
}
