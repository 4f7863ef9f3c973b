// Salt lets a quoted string or a [list] go on at any indentation, which YAML forbids, and
// templates that print several lines rely on it. Indenting those lines changes no value.

const QUOTED = String.raw`"(?:[^"\\]|\\[^])*"|'(?:[^']|'')*'`;
// Indentation and dashes, then perhaps a key, then perhaps an anchor or a tag.
const LINE_HEAD =
  /( *(?:[-?:] +)*)((?:"[^"\n]*" *|'[^'\n]*' *|[^\s"'[{#|>](?:(?!: | #)[^\n])*):(?: +|$))?(?:[&!]\S* +)*/my;
const FLOW_TOKEN = new RegExp(
  String.raw`${QUOTED}|#.*|[^\s,:[\]{}](?:[^\n,:[\]{}#]|:(?![\s,[\]{}])|(?<!\s)#)*|[^]`,
  'y',
);

function endOfFlow(text: string, start: number): number | undefined {
  let depth = 0;
  FLOW_TOKEN.lastIndex = start;
  for (let match = FLOW_TOKEN.exec(text); match; match = FLOW_TOKEN.exec(text)) {
    if (match[0] === '[' || match[0] === '{') depth++;
    if (match[0] === ']' || match[0] === '}') depth--;
    if (depth === 0) return FLOW_TOKEN.lastIndex;
  }
  return undefined;
}

function endOfLine(text: string, offset: number): number {
  return text.indexOf('\n', offset) + 1 || text.length;
}

/** The same YAML, on the same lines, with every such continuation indented enough. */
export function reindent(text: string): string {
  const parts: string[] = [];
  // Lines indented deeper than this belong to a block scalar or a plain one.
  let scalarIndent = Infinity;
  let parentIndent = -1;
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = endOfLine(text, start);
    const line = text.slice(start, end);
    const indent = line.search(/[^ ]/);
    if (indent > scalarIndent || /^\s*(#|$)/.test(line)) {
      parts.push(line);
      continue;
    }
    LINE_HEAD.lastIndex = start;
    const [head = '', lead = '', key] = LINE_HEAD.exec(text) ?? [];
    if (key) parentIndent = lead.length;
    else if (lead.trim()) parentIndent = lead.trimEnd().length - 1;
    const first = text[start + head.length] ?? '\n';
    const isFlow = '"\'[{'.includes(first);
    scalarIndent =
      isFlow || '#\n'.includes(first) || /^(-|---)\s*$/.test(line) ? Infinity : parentIndent;
    const close = isFlow ? endOfFlow(text, start + head.length) : start;
    if (close === undefined) return parts.join('') + text.slice(start);
    end = endOfLine(text, close);
    const padding = `\n${' '.repeat(parentIndent + 1)}`;
    parts.push(text.slice(start, close).replaceAll('\n', padding), text.slice(close, end));
  }
  return parts.join('');
}
