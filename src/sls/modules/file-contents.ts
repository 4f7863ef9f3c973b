// Where the contents of a file.managed come from.
import { messageOf } from '../../base/errors.js';
import { absolutePath, invalidField } from '../../base/fields.js';
import { readFile } from '../../fs/contents.js';
import { keepOrder, traverse } from '../data.js';
import { quote } from '../problems.js';
import { MAX_FILE_BYTES, sourceText } from '../text.js';
import type { NotFound, TreeFile } from '../tree.js';
import { type Dict, isDict, isScalar, LackingGrain, scalarText, type Value } from '../values.js';
import { type Call, word, words } from './arguments.js';
import { type Candidate, type Contents, LateSource } from './late-source.js';

interface Options {
  endsWithNewline: boolean;
  delimiter: string | undefined;
  allowEmpty: boolean;
}

/** The file to write and, of a list of sources, the one that was found. */
interface Choice {
  name: string;
  source?: string;
}

export const CONTENT_ARGUMENTS = ['source', 'contents', 'contents_pillar', 'contents_grains'];

function dictArgument(name: string, call: Call): Dict {
  const given = call.args.get(name);
  if (!given) return new Map();
  if (!isDict(given.value))
    throw invalidField(name, 'must be a map; indent its keys by four spaces');
  for (const [key, item] of given.value) {
    if (given.yaml.originOf(given.value, key).secret) call.workspace.secrets.add(item);
  }
  if (given.origin.secret) call.hide(name);
  return given.value;
}

/** Salt also gives a template the state's own arguments, such as `name` and `user`. */
async function render(
  template: TreeFile,
  text: string,
  choice: Choice,
  call: Call,
): Promise<Contents> {
  const variables = new Map<string, Value>([
    ['source', null],
    ['user', null],
    ['group', null],
    ['mode', null],
  ]);
  call.renders(text);
  for (const [name, { value, origin }] of call.args) {
    variables.set(name, value);
    if (origin.secret && isScalar(value)) call.workspace.secrets.add(value);
  }
  for (const [name, value] of Object.entries(choice)) variables.set(name, value);
  for (const [key, value] of [
    ...dictArgument('defaults', call),
    ...dictArgument('context', call),
  ]) {
    variables.set(String(key), keepOrder(value));
  }
  const {
    source,
    secret,
    unknown,
    decisive = unknown,
  } = await call.workspace.render(template, text, variables);
  if (decisive) call.dependsOn(decisive);
  return { contents: source.text, secret, isUnsupported: !!decisive };
}

async function fromLocal(source: string, choice: Choice, call: Call): Promise<Contents> {
  if (!call.args.has('template')) return { source, secret: false };
  const { sources } = call.workspace;
  const found = await readFile(source, sources.onHost, MAX_FILE_BYTES).catch((error: unknown) => {
    throw invalidField('source', `can't be read: ${messageOf(error)}`);
  });
  if (!found) throw invalidField('source', `is missing: there is no ${quote(source)}`);
  const template = { ...call.file, file: source, path: found.path };
  const rendered = await render(
    template,
    sourceText(
      sources.host ? found.contents : sources.add(found.path, source, found.contents),
      source,
    ),
    choice,
    call,
  );
  return { ...rendered, template: { path: source, bytes: found.contents } };
}

async function fromTree(found: TreeFile, choice: Choice, call: Call): Promise<Contents> {
  const bytes = found.tree.read(found);
  if (!call.args.has('template')) return { contents: bytes, secret: false };
  return render(found, sourceText(bytes, found.file), choice, call);
}

/** Undefined for a source that is not supported, and `missing` for one that the tree lacks. */
function locate(source: string, call: Call): { path: string } | TreeFile | NotFound | undefined {
  const [, scheme = 'file', rest = source] = /^(\w+):\/\/(.*)/s.exec(source) ?? [];
  if (scheme === 'file') return { path: absolutePath(rest, 'source') };
  if (scheme !== 'salt' || /\?saltenv=(?!base$)/.test(rest)) return undefined;
  return call.file.tree.find(rest.replace(/\?saltenv=base$/, ''));
}

/** Of a list of sources, the first that exists. */
async function fromSource(
  sources: string[],
  path: string,
  call: Call,
): Promise<{ source: string; contents: Contents }> {
  let reason = 'the list is empty';
  for (const [index, source] of sources.entries()) {
    const found = locate(source, call);
    const choice = { name: path, source };
    if (!found) {
      call.refuse('source', 'only a local path or salt:// in the base environment is');
      return { source, contents: { secret: false } };
    }
    if ('missing' in found) reason = found.missing;
    else if ('tree' in found) return { source, contents: await fromTree(found, choice, call) };
    else if (index === sources.length - 1 || (await call.workspace.typeAt(found.path)) === 'file')
      return { source, contents: await fromLocal(found.path, choice, call) };
  }
  throw invalidField('source', `is missing: ${reason}`);
}

/** Up to the first that the tree has, since that one is always there. */
function candidatesOf(sources: string[], call: Call): Candidate[] {
  const candidates: Candidate[] = [];
  for (const source of sources) {
    const found = locate(source, call);
    if (!found) break;
    if ('tree' in found) return [...candidates, { source }];
    if ('path' in found) candidates.push({ source, path: found.path });
  }
  return candidates;
}

async function fromSources(sources: string[], path: string, call: Call): Promise<Contents> {
  const loaded = await fromSource(sources, path, call);
  const candidates =
    sources.length > 1 || loaded.contents.template ? candidatesOf(sources, call) : [];
  if (candidates.length < 2 && !loaded.contents.template) return loaded.contents;
  const load = async (source: string): Promise<Contents> => {
    const { contents } = await fromSource([source], path, call);
    if (!contents.isUnsupported) return contents;
    throw invalidField(
      'source',
      `has come to be ${quote(source)}, which uses what is not supported`,
    );
  };
  return { ...loaded.contents, late: new LateSource(candidates, loaded, load) };
}

function linesOf(value: Value, name: string): string[] {
  return (Array.isArray(value) ? value : [value]).map((line) => {
    if (isScalar(line)) return scalarText(line);
    throw invalidField(
      name,
      'must be text or a list of lines; write text with a colon as a | block',
    );
  });
}

/** As Salt does it: every line ends with a newline, and an empty item gives no line. */
function joinLines(parts: string[], endsWithNewline: boolean): string {
  const text = parts
    .map((part) => part.replace(/\r\n?/g, '\n').replace(/(?<=[^\n])$/, '\n'))
    .join('');
  return endsWithNewline ? text : text.replace(/(?<!\n)\n+$/, '');
}

function lookUpAll(
  { workspace }: Call,
  keys: Value,
  name: string,
  delimiter: string | undefined,
): string[] {
  const [data, note] =
    name === 'contents_pillar' ? [workspace.pillar, workspace.noPillar] : [workspace.grains, ''];
  return words(keys, name).flatMap((key) => {
    const found = traverse(data, key, delimiter);
    if (found instanceof LackingGrain) throw invalidField(name, `can't be used: ${found.message}`);
    if (found === undefined)
      throw invalidField(name, `names ${quote(key)}, which is not set${note}`);
    return found === null ? [] : linesOf(found, name);
  });
}

export async function contentsOf(path: string, call: Call, options: Options): Promise<Contents> {
  const [way, rival] = CONTENT_ARGUMENTS.filter((name) => call.args.has(name));
  const given = way && call.args.get(way);
  if (!given) return { secret: false };
  if (rival) throw invalidField(rival, `can't be given together with ${way}`);
  if (way === 'source') {
    const entries = Array.isArray(given.value) ? given.value : [given.value];
    if (entries.some(isDict)) call.refuse('source', 'sources with a hash are not');
    return fromSources(
      entries.map((entry) => word(isDict(entry) ? ([...entry.keys()][0] ?? null) : entry, way)),
      path,
      call,
    );
  }

  const lines =
    way === 'contents'
      ? linesOf(given.value, way)
      : lookUpAll(call, given.value, way, options.delimiter);
  if (lines.join('') === '' && !options.allowEmpty)
    throw invalidField(way, 'is empty, and allow_empty is False');
  const isBinary = lines.some((line) => /[\0\udc80-\udcff]/u.test(line));
  const text = isBinary ? lines.join('') : joinLines(lines, options.endsWithNewline);
  const secret = way === 'contents_pillar' || (way === 'contents' && given.origin.secret === true);
  if (!call.args.has('template') || isBinary) return { contents: text, secret };
  const { file, line } = given.origin;
  const rendered = await render(
    { ...call.file, file: `${file}:${line}: ${way}` },
    text,
    { name: path },
    call,
  );
  return { contents: rendered.contents, secret: secret || rendered.secret };
}
