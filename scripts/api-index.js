// Makes the text of docs/api.md from API Extractor's model of each entry point.
// test/package/api.test.js calls it, and `npm run api` writes the page.

/** The page of the manual for each entry point. */
const PAGES = {
  hoststate: 'states.md',
  'hoststate/mount': 'mounts.md#the-calls',
  'hoststate/block': 'disks.md',
  'hoststate/watch': 'watching.md',
  'hoststate/chokidar': 'watching.md#drop-in-replacements',
  'hoststate/parcel-watcher': 'watching.md#drop-in-replacements',
  'hoststate/systemd': 'systemd.md',
  'hoststate/sls': 'salt.md',
};

// The kinds of state are constants that hold a function, so the model calls them variables.
const GROUPS = {
  Functions: ['Function', 'Variable'],
  Classes: ['Class'],
  Types: ['Interface', 'TypeAlias'],
};

const INTRODUCTION = `# API reference

<!-- Written by \`npm run api\`. To change it, edit the doc comments in src/ or scripts/api-index.js. -->

Every export of each entry point, with its signature and its doc comment. An optional field may also be \`undefined\`.`;

const oneLine = (text) => text.replace(/\s+/g, ' ').trim();
const code = (text) => (text.includes('`') ? `\`\` ${text} \`\`` : `\`${text}\``);
const cell = (text) => oneLine(text).replaceAll('|', '\\|');

/** A doc comment as Markdown, without its tags. */
function proseOf({ docComment = '' }) {
  return docComment
    .replace(/^\/\*\*|\*\/\s*$/g, '')
    .replace(/^ *\* ?/gm, '')
    .split(/^@/m)[0]
    .replace(/\{@link ([^}]+)\}/g, '`$1`')
    .trim();
}

function signatureOf({ kind, excerptTokens, isOptional }) {
  const source = excerptTokens.map(({ text }) => text).join('');
  const signature = oneLine(source.replace(/\/\*.*?\*\//gs, ''))
    .replace(/^(export )?(declare )?(function )?|;$/g, '')
    .replace(/import\([^)]*\)\./g, '')
    .replace(/(\?: [^;{}]*?) \| undefined(?=;)/g, '$1');
  if (kind === 'Variable') return `const ${signature}`;
  return isOptional ? signature.replace(/ \| undefined$/, '') : signature;
}

function memberTable({ members = [] }) {
  const rows = members
    .filter(({ kind, isProtected }) => kind !== 'Constructor' && !isProtected)
    .map((member) => `| ${cell(code(signatureOf(member)))} | ${cell(proseOf(member))} |`);
  return rows.length === 0 ? '' : ['| member | meaning |', '| --- | --- |', ...rows].join('\n');
}

function describe(item) {
  const heading = (item.overloadIndex ?? 1) === 1 ? `#### ${item.name}` : '';
  const parts = [heading, code(signatureOf(item)), proseOf(item), memberTable(item)];
  return parts.filter(Boolean).join('\n\n');
}

/** `shown` has the text of what earlier entry points export, which is only named again. */
function entryPointSection({ specifier, model }, shown) {
  const [{ members }] = model.members;
  const unknown = members.find(({ kind }) => !Object.values(GROUPS).flat().includes(kind));
  if (unknown)
    throw new Error(`scripts/api-index.js has no group for the ${unknown.kind} ${unknown.name}`);
  if (!PAGES[specifier]) throw new Error(`scripts/api-index.js names no page for ${specifier}`);

  const sorted = members.toSorted((a, b) => a.name.localeCompare(b.name, 'en'));
  const fresh = sorted.filter((item) => !shown.has(describe(item)));
  const repeated = sorted.filter((item) => !fresh.includes(item)).map(({ name }) => code(name));
  for (const item of fresh) shown.add(describe(item));

  const groups = Object.entries(GROUPS).flatMap(([heading, kinds]) => {
    const items = fresh.filter(({ kind }) => kinds.includes(kind));
    return items.length === 0 ? [] : [`### ${heading}`, ...items.map(describe)];
  });
  const also = repeated.length === 0 ? '' : ` It also exports ${repeated.join(', ')}, as above.`;
  const manual = `[The manual](${PAGES[specifier]}) shows how to use this entry point.${also}`;
  return [`## ${specifier}`, manual, ...groups].join('\n\n');
}

/** Takes `{ specifier, model }` for each entry point, where `model` is its parsed `.api.json`. */
export function apiIndex(entryPoints) {
  const contents = entryPoints
    .map(({ specifier }) => `[\`${specifier}\`](#${specifier.replace('/', '')})`)
    .join(', ');
  const shown = new Set();
  const sections = entryPoints.map((entryPoint) => entryPointSection(entryPoint, shown));
  return `${[INTRODUCTION, contents, ...sections].join('\n\n')}\n`;
}
