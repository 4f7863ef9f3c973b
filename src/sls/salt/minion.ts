// The settings, id and grains that a minion's own files give this host.

import paths from 'node:path';
import { hasCode } from '../../base/errors.js';
import { readFile } from '../../fs/contents.js';
import { listMatching } from '../../fs/text-files.js';
import { exists } from '../../host/kernel-file.js';
import { merged } from '../data.js';
import { globMatcher } from '../patterns.js';
import { invalid } from '../problems.js';
import type { Sources } from '../sources.js';
import { MAX_FILE_BYTES, plainSource, sourceText } from '../text.js';
import { type Dict, isDict, isScalar, scalarText, type Value } from '../values.js';
import { readYaml, type YamlDocument } from '../yaml/read.js';
import { MinionSettings } from './minion-settings.js';

const TOP = '/etc/salt';

async function readText(path: string, sources: Sources): Promise<string> {
  try {
    const file = await readFile(path, sources.onHost, MAX_FILE_BYTES);
    if (!sources.host) sources.paths.add(path);
    if (file && !sources.host) sources.add(file.path, path, file.contents);
    return file ? sourceText(file.contents, path) : '';
  } catch (error) {
    if (!hasCode(error, 'EACCES')) throw error;
    sources.warnings.add(`${path} can't be read, so any settings or grains in it are missing`);
    return '';
  }
}

async function readMap(file: string, sources: Sources): Promise<[Dict, YamlDocument]> {
  const yaml = readYaml(plainSource(file, await readText(file, sources)));
  const data = yaml.value ?? new Map();
  if (isDict(data)) return [data, yaml];
  throw invalid({ file, line: 1 }, 'this must be a map of keys and values; is a colon missing?');
}

/** The files that `include` names: paths, each of which may end in a glob. */
async function includedBy(patterns: Value, sources: Sources): Promise<string[]> {
  const lists = [patterns].flat().map(async (pattern) => {
    if (typeof pattern !== 'string' || pattern === '') return [];
    const path = paths.resolve(TOP, pattern);
    const files = await listMatching(paths.dirname(path), /^[^.]/, sources.onHost);
    return files.filter((file) => globMatcher(paths.basename(path))(paths.basename(file)));
  });
  return (await Promise.all(lists)).flat();
}

/** As in Salt, the included files are merged with each other, and replace keys of the main one. */
async function readSettings(sources: Sources): Promise<MinionSettings> {
  const settings = new MinionSettings();
  const [main, mainYaml] = await readMap(`${TOP}/minion`, sources);
  for (const [key, value] of main) settings.set(key, value, mainYaml.originOf(main, key));
  for (const patterns of [main.get('default_include') ?? 'minion.d/*.conf', main.get('include')]) {
    let all: Dict = new Map();
    for (const file of await includedBy(patterns ?? null, sources)) {
      const [own, yaml] = await readMap(file, sources);
      all = merged(all, own, true);
      for (const key of own.keys())
        settings.set(key, all.get(key) ?? null, yaml.originOf(own, key));
    }
  }
  return settings;
}

/** The configuration's grains win over those of the file `grains`. */
export async function readMinion(
  sources: Sources,
): Promise<{ settings: MinionSettings; grains: Dict }> {
  if (!sources.host && !exists(TOP)) return { settings: new MinionSettings(), grains: new Map() };
  const settings = await readSettings(sources);
  const configured =
    settings.values.get('id') ??
    (await readText(`${TOP}/minion_id`, sources)).trim().split('\n')[0];
  const id = configured && isScalar(configured) ? scalarText(configured) : undefined;
  const own = settings.values.get('grains');
  const [stored] = await readMap(`${TOP}/grains`, sources);
  const grains: Dict = new Map([
    ...(id ? [['id', id] as const] : []),
    ...stored,
    ...(isDict(own) ? own : []),
  ]);
  return { settings, grains };
}
