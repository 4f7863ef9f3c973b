// Names and values of sysctls, and their lines in a file of sysctl.d(5).

export interface Setting {
  name: string;
  value: string;
}

/** The path below /proc/sys. In a name that starts with dots, a slash stands for a dot. */
export function pathOfName(name: string): string {
  if (/^[^.]*\//.test(name)) return name.replace(/^\/+/, '');
  return name.replace(/[./]/g, (mark) => (mark === '.' ? '/' : '.'));
}

const wordsOf = (value: string): string[] => value.split(/\s+/).filter(Boolean);

export const tidy = (value: string): string => wordsOf(value).join(' ');

function numberOf(word: string): bigint | undefined {
  const [, minus, digits] = /^(-?)(0x[\da-f]+|0[0-7]*|[1-9]\d*)$/i.exec(word) ?? [];
  return digits === undefined
    ? undefined
    : BigInt(digits.replace(/^0(?=\d)/, '0o')) * (minus ? -1n : 1n);
}

/** Sorts and joins the ranges of a list such as `82,80-81`. Other text stays as it is. */
function mergeRanges(list: string): string {
  if (!/^[1-9]\d{0,4}(-[1-9]\d{0,4})?(,[1-9]\d{0,4}(-[1-9]\d{0,4})?)*$/.test(list)) return list;
  const ranges = list.split(',').map((range): [number, number] => {
    const [first = 0, last = first] = range.split('-').map(Number);
    return [first, last];
  });
  if (ranges.some(([first, last]) => first > last)) return list;
  const merged: [number, number][] = [];
  for (const [first, last] of ranges.sort(([a], [b]) => a - b)) {
    const previous = merged.at(-1);
    if (previous && first <= previous[1] + 1) previous[1] = Math.max(previous[1], last);
    else merged.push([first, last]);
  }
  return merged.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join();
}

/** One spelling for the values that mean the same. */
export const normalize = (value: string): string => mergeRanges(tidy(value));

/** Whether its value is a cryptographic key, which no report may show. */
export function isSecret(name: string): boolean {
  return /\/(tcp_fastopen_key|stable_secret)$/.test(pathOfName(name));
}

export const reported = (name: string, value: string): string =>
  isSecret(name) ? '(hidden)' : value;

/** Whether the text alone says that `wanted` is what the kernel shows. Of a row of numbers, it sets the first ones. */
export function isInForce(wanted: string, shown: string): boolean {
  if (tidy(wanted) === tidy(shown) || normalize(wanted) === tidy(shown)) return true;
  const [ours, theirs] = [wordsOf(wanted).map(numberOf), wordsOf(shown).map(numberOf)];
  const isRow = ours.length === theirs.length || (ours.length > 0 && shown.includes('\t'));
  return isRow && ours.every((number, index) => number !== undefined && number === theirs[index]);
}

/** A row of numbers, cut to as many as the kernel shows. Other text stays as it is. */
export function withoutSurplus(value: string, shown: string): string {
  const [ours, theirs] = [wordsOf(value), wordsOf(shown)];
  const areNumbers = [...ours, ...theirs].every((word) => numberOf(word) !== undefined);
  return areNumbers && theirs.length > 0 ? ours.slice(0, theirs.length).join(' ') : value;
}

const SETTING = /^(\s*-?\s*([^#;=\s][^=]*?)\s*=[ \t]*)(.*?)(\s*)$/s;

/** The value that a file gives each parameter, by its path. */
export function settingsIn(text: string): Map<string, string> {
  const lines = text.split('\n').map((line) => SETTING.exec(line));
  return new Map(
    lines.flatMap((line) => (line ? [[pathOfName(line[2] ?? ''), line[3] ?? '']] : [])),
  );
}

/** Whether the first parameter is known to stand for many, of which the second is one. */
export function isBroaderThan(path: string, other: string): boolean {
  const [, family, leaf] = /^(net\/\w+\/conf\/)(?:all|default)(\/\w+)$/.exec(path) ?? [];
  if (family && leaf) return other !== path && other.startsWith(family) && other.endsWith(leaf);
  return path === 'net/ipv4/ip_forward' && other.startsWith('net/ipv4/conf/');
}

/**
 * The file with that setting, and the value that it had. The last line for a name counts. A file is
 * applied from the top, so a line that is written goes before those of the parameters that it `resets`.
 */
export function withSetting(
  text: string,
  name: string,
  value: string,
  resets: (path: string) => boolean = () => false,
): { text: string; from: string | null } {
  const lines = text.split('\n');
  const path = pathOfName(name);
  const paths = lines.map((line) => pathOfName(SETTING.exec(line)?.[2] ?? ''));
  const index = paths.lastIndexOf(path);
  const [, start = `${name} = `, , from = null, end = ''] = SETTING.exec(lines[index] ?? '') ?? [];
  if (from !== null && tidy(from) === tidy(value)) return { text, from };
  const line = `${start}${value}${end}`;
  const first = paths.findIndex(resets);
  if (first >= 0 && (index < 0 || first < index)) {
    const rest = lines.filter((_, at) => at >= first && paths[at] !== path);
    return { text: [...lines.slice(0, first), line, ...rest].join('\n'), from };
  }
  if (index >= 0) return { text: lines.with(index, line).join('\n'), from };
  return { text: `${text.replace(/(?<=[^\n])$/, '\n')}${line}\n`, from };
}
