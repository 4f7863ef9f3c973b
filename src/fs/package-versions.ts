// How dpkg, apk and rpm order versions, and whether one meets a declaration such as `>=2.6` or `2.6.*`.

export type PackageManager = 'dpkg' | 'apk' | 'rpm';

/** By Salt's grain `os_family`. */
export function managerOfFamily(family: unknown): PackageManager {
  if (family === 'RedHat' || family === 'Suse') return 'rpm';
  return family === 'Alpine' ? 'apk' : 'dpkg';
}

function compareNumbers(a = '', b = ''): number {
  const difference = BigInt(a) - BigInt(b);
  return difference < 0n ? -1 : Number(difference > 0n);
}

// deb-version(7): a tilde sorts before the end, the end before letters, letters before the rest.
function weightOf(character: string | undefined): number {
  if (character === undefined) return 0;
  if (character === '~') return -1;
  return character.charCodeAt(0) + (/[a-z]/i.test(character) ? 0 : 0x10000);
}

function compareDpkgPart(a: string, b: string): number {
  const [left, right] = [a.split(/(\d+)/), b.split(/(\d+)/)];
  for (let run = 0; run < Math.max(left.length, right.length); run += 2) {
    const [x = '', y = ''] = [left[run], right[run]];
    for (let index = 0; index < Math.max(x.length, y.length); index++) {
      if (x[index] !== y[index]) return weightOf(x[index]) - weightOf(y[index]);
    }
    const order = compareNumbers(left[run + 1], right[run + 1]);
    if (order !== 0) return order;
  }
  return 0;
}

function splitVersion(version: string): [epoch: string, upstream: string, revision: string] {
  const [, epoch = '', upstream = '', revision = ''] =
    /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/s.exec(version) ?? [];
  return [epoch, upstream, revision];
}

function compareDpkg(a: string, b: string): number {
  const [left, right] = [splitVersion(a), splitVersion(b)];
  return (
    compareNumbers(left[0], right[0]) ||
    compareDpkgPart(left[1], right[1]) ||
    compareDpkgPart(left[2], right[2])
  );
}

// What may come next in an apk version, from the oldest to the newest. The empty one is its end.
const APK_ORDER = '_alpha _beta _pre _rc  -r ~ _cvs _svn _git _hg _p letter .'.split(' ');

function apkTokens(version: string): [rank: number, value: string][] {
  const tokens = `.${version}`.matchAll(/(\.|_[a-z]+|-r)(\d*)|~[\da-f]+|([a-z])/g);
  return [...tokens].map(([, kind = '~', digits = '', letter]) =>
    letter
      ? [APK_ORDER.indexOf('letter'), String(letter.charCodeAt(0))]
      : [APK_ORDER.indexOf(kind), digits],
  );
}

function compareApk(a: string, b: string): number {
  const [left, right] = [apkTokens(a), apkTokens(b)];
  const end = [APK_ORDER.indexOf(''), ''] as const;
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const [[leftRank, x], [rightRank, y]] = [left[index] ?? end, right[index] ?? end];
    if (leftRank !== rightRank) return leftRank - rightRank;
    // After a dot, a leading zero makes it a fraction: 1.05 is older than 1.1.
    const isFraction = index > 0 && APK_ORDER[leftRank] === '.' && (x[0] === '0' || y[0] === '0');
    const order = isFraction ? Number(x > y) - Number(x < y) : compareNumbers(x, y);
    if (order !== 0) return order;
  }
  return 0;
}

// rpm-version(7): a tilde, the end, a caret, letters, digits. Anything else only separates.
function rpmRankOf(segment = ''): number {
  const rank = ['~', '', '^'].indexOf(segment);
  return rank >= 0 ? rank : 3 + Number(/\d/.test(segment));
}

function compareRpmPart(a: string, b: string): number {
  const segments = (part: string): string[] => part.match(/[~^]|\d+|[a-zA-Z]+/g) ?? [];
  const [left, right] = [segments(a), segments(b)];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const [x = '', y = ''] = [left[index], right[index]];
    const order =
      rpmRankOf(x) - rpmRankOf(y) ||
      (/\d/.test(x) ? compareNumbers(x, y) : Number(x > y) - Number(x < y));
    if (order !== 0) return order;
  }
  return 0;
}

function compareRpm(a: string, b: string): number {
  const [left, right] = [splitVersion(a), splitVersion(b)];
  return (
    compareNumbers(left[0], right[0]) ||
    compareRpmPart(left[1], right[1]) ||
    Number(left[2] !== '') - Number(right[2] !== '') ||
    compareRpmPart(left[2], right[2])
  );
}

const COMPARISONS = { dpkg: compareDpkg, apk: compareApk, rpm: compareRpm };

/** Negative if `a` is older than `b`, and 0 if they are the same version. */
export function compareVersions(manager: PackageManager, a: string, b: string): number {
  return Math.sign(COMPARISONS[manager](a, b));
}

const ORDERS: Record<string, number[]> = {
  '<': [-1],
  '<=': [-1, 0],
  '=': [0],
  '==': [0],
  '!=': [-1, 1],
  '>=': [0, 1],
  '>': [1],
};

export interface VersionRule {
  operator: string;
  version: string;
}

/** The rules of a declaration such as `>=2.6, <3`; undefined if it is not one. */
export function parseVersionRules(declared: string): VersionRule[] | undefined {
  const rules = declared.split(',').map((part): VersionRule | undefined => {
    const [, operator = '=', version] =
      /^([<>=]=?|!=)? *(\d[\w.+~^:-]*\*?|\*)$/.exec(part.trim()) ?? [];
    const isOrderedPrefix = version?.endsWith('*') && /[<>]/.test(operator);
    return version === undefined || isOrderedPrefix ? undefined : { operator, version };
  });
  return rules.every((rule) => rule !== undefined) ? rules : undefined;
}

/** An epoch or a revision that the rule leaves out is not compared. */
export function meetsRule(manager: PackageManager, installed: string, rule: VersionRule): boolean {
  const { operator, version } = rule;
  const withEpoch = /^\d+:/.test(version) ? installed : installed.replace(/^\d+:/, '');
  const order = version.endsWith('*')
    ? Number(!withEpoch.startsWith(version.slice(0, -1)))
    : compareVersions(
        manager,
        version.includes('-') ? withEpoch : withEpoch.replace(/-[^-]*$/, ''),
        version,
      );
  return ORDERS[operator]?.includes(order) ?? false;
}
