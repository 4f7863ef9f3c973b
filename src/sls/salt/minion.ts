// The id and the grains that a minion's own files give this host.

import { hasCode } from '../../base/errors.js';
import { readFile } from '../../fs/contents.js';
import { listMatching } from '../../fs/text-files.js';
import { exists } from '../../host/kernel-file.js';
import { invalid } from '../problems.js';
import type { Sources } from '../sources.js';
import { MAX_FILE_BYTES, plainSource, sourceText } from '../text.js';
import { type Dict, isDict, isScalar, scalarText } from '../values.js';
import { readYaml } from '../yaml/read.js';

const TOP = '/etc/salt';

async function readText(path: string, sources: Sources): Promise<string> {
  try {
    const file = await readFile(path, sources.onHost, MAX_FILE_BYTES);
    if (!sources.host) sources.paths.add(path);
    if (file && !sources.host) sources.add(file.path, path, file.contents);
    return file ? sourceText(file.contents, path) : '';
  } catch (error) {
    if (!hasCode(error, 'EACCES')) throw error;
    sources.warnings.add(`${path} can't be read, so any grains in it are missing`);
    return '';
  }
}

async function readMap(file: string, sources: Sources): Promise<Dict> {
  const data = readYaml(plainSource(file, await readText(file, sources))).value ?? new Map();
  if (isDict(data)) return data;
  throw invalid({ file, line: 1 }, 'this must be a map of keys and values; is a colon missing?');
}

/** As in Salt, a later file replaces a whole grain, and the configuration wins. */
export async function readMinionGrains(sources: Sources): Promise<Dict> {
  if (!sources.host && !exists(TOP)) return new Map();
  const included = await listMatching(`${TOP}/minion.d`, /\.conf$/, sources.onHost);
  const config: Dict = new Map();
  for (const file of [`${TOP}/minion`, ...included])
    for (const [key, value] of await readMap(file, sources)) config.set(key, value);
  const configured =
    config.get('id') ?? (await readText(`${TOP}/minion_id`, sources)).trim().split('\n')[0];
  const id = configured && isScalar(configured) ? scalarText(configured) : undefined;
  const own = config.get('grains');
  return new Map([
    ...(id ? [['id', id] as const] : []),
    ...(await readMap(`${TOP}/grains`, sources)),
    ...(isDict(own) ? own : []),
  ]);
}
