// What one load shares: the pillar, the grains, and the way from a file to its data.

import { HostStateError, hasCode } from '../../base/errors.js';
import { anyPath } from '../../base/fields.js';
import { inspect } from '../../fs/entries.js';
import {
  installedVersion,
  type PackageDatabase,
  readPackageDatabase,
} from '../../fs/package-db.js';
import { redactLine } from '../../mount/secrets.js';
import { keepOrder, merged } from '../data.js';
import { EmptyValues } from '../empty-values.js';
import type { Environment, Rendered } from '../jinja/render.js';
import type { Question } from '../jinja/salt-functions.js';
import { formatOrigin, quote, type Unsupported, UnsupportedError } from '../problems.js';
import { Secrets } from '../secrets.js';
import type { Sources } from '../sources.js';
import { plainSource, type Source, sourceText } from '../text.js';
import type { TreeFile } from '../tree.js';
import { type Dict, fromPlain, type Value } from '../values.js';
import { readYaml, type YamlDocument } from '../yaml/read.js';
import { hostGrains } from './grains.js';
import { MinionSettings } from './minion-settings.js';

export interface Document extends Pick<Rendered, 'decisive'> {
  yaml: YamlDocument;
}

/** Whether the first line leaves Jinja on. Throws for a renderer that we lack, such as `#!py`. */
function usesJinja(text: string, file: string, minion: MinionSettings): boolean {
  const own = /^#!([^/\n].*)/.exec(text)?.[1];
  if (own === undefined && file.endsWith('.json')) return false;
  const line = own ?? String(minion.values.get('renderer') ?? 'jinja|yaml');
  const renderers = line.trim().split(/\s*\|\s*|_/);
  const name = renderers.find((one) => !['jinja', 'yaml', 'json'].includes(one));
  if (name === undefined) return renderers.includes('jinja');
  if (own === undefined) throw minion.refusal('renderer');
  const message = `the renderer ${quote(name)} is not supported; jinja, yaml and json are`;
  throw new UnsupportedError([{ file, line: 1, name, kind: 'renderer', message }]);
}

/** The line of a template says little of an error in what it printed, so that is shown too. */
function readRendered(source: Source): YamlDocument {
  try {
    return readYaml(source);
  } catch (error) {
    if (!hasCode(error, 'ERR_INVALID_STATE') || !source.withoutSecrets) throw error;
    // Reading it again tells which rendered line the message was made from.
    let number = 0;
    const originOf: Source['originOf'] = (line, lastLine) => {
      const origin = source.originOf(line, lastLine);
      if (error.message.startsWith(`${formatOrigin(origin)}:`)) number = Math.max(number, line);
      return origin;
    };
    try {
      readYaml({ ...source, originOf });
    } catch {}
    const line = source.withoutSecrets().split('\n')[number - 1];
    if (!line?.trim()) throw error;
    throw error.explain(
      `${error.message}\nrendered as line ${number}: ${redactLine(line).slice(0, 200)}`,
    );
  }
}

export class Workspace implements Environment {
  pillar: Dict = new Map();
  noPillar = '; no pillar was given, as with --pillar';
  minion = new MinionSettings();
  readonly secrets = new Secrets();
  readonly emptyValues = new EmptyValues();
  readonly unsupported: Unsupported[] = [];
  readonly templates: Environment['templates'] = new Map();
  readonly #overrides: Dict[] = [];
  #grains: Dict | undefined;

  #packages: Promise<PackageDatabase | undefined> | undefined;

  constructor(
    readonly sources: Sources,
    readonly dryRun = false,
  ) {}

  get grains(): Dict {
    this.#grains ??= this.#overrides.reduce(
      (all, more) => merged(all, more),
      fromPlain(hostGrains(), 'grains') as Dict,
    );
    return this.#grains;
  }

  overrideGrains(grains: Dict): void {
    this.#overrides.push(grains);
    this.#grains = undefined;
  }

  addPillar(pillar: Dict): void {
    this.pillar = this.minion.mergePillars(this.pillar, pillar);
    for (const item of this.pillar.values()) keepOrder(item);
    this.noPillar = '';
    this.secrets.add(pillar);
  }

  async typeAt(path: string): Promise<string> {
    try {
      return (await inspect(anyPath(path, 'path', this.sources), { host: this.sources.host })).type;
    } catch (error) {
      if (hasCode(error, 'ENOTDIR', 'EACCES', 'ELOOP', 'ENAMETOOLONG', 'ERR_INVALID_ARGUMENT'))
        return 'absent';
      throw error;
    }
  }

  async ask(question: Question, subject: string): Promise<string> {
    if (question === 'type') return (await this.typeAt(subject)).replace(/^absent$/, '');
    this.#packages ??= readPackageDatabase('/', this.sources.onHost);
    const database = await this.#packages;
    if (database) return installedVersion(database, subject);
    throw new HostStateError(
      'ERR_INVALID_STATE',
      "salt['pkg.version'] needs the database of dpkg, apk or rpm, and this host has none",
    );
  }

  /** Jinja is loaded only for a text that has its marks. */
  async render(file: TreeFile, text: string, variables: Map<string, Value>): Promise<Rendered> {
    // Other marks may be set, which is refused.
    this.minion.trimming(variables.has('sls'));
    if (/\{[{%#]/.test(text)) {
      return (await import('../jinja/render.js')).renderTemplate(file, text, variables, this);
    }
    return {
      source: plainSource(file.file, text),
      secret: false,
      unknown: undefined,
      decisive: undefined,
    };
  }

  /** The text of a state, pillar or top file, after any template. */
  async renderFile(
    file: TreeFile,
    variables: Map<string, Value>,
  ): Promise<Pick<Rendered, 'source'> & Partial<Rendered>> {
    const text = sourceText(file.tree.read(file), file.file);
    return usesJinja(text, file.file, this.minion)
      ? this.render(file, text, variables)
      : { source: plainSource(file.file, text) };
  }

  /** Renders and parses one. An error cites no line of a file that `isSecret`. */
  async read(
    file: TreeFile,
    variables: Map<string, Value> = new Map(),
    isSecret = false,
  ): Promise<Document> {
    const { source, decisive } = await this.renderFile(file, variables);
    return { yaml: isSecret ? readYaml(source) : readRendered(source), decisive };
  }
}
