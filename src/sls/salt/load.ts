// From SLS files to states: render, collect, link, sort, build.
import { dirname, join } from 'node:path';
import { HostStateError, hasCode } from '../../base/errors.js';
import type { Loaded, Settings } from '../loaded.js';
import { formatUnsupported, UnsupportedError } from '../problems.js';
import type { Sources } from '../sources.js';
import { Tree, type TreeFile, typeAt } from '../tree.js';
import { type Dict, fromPlain } from '../values.js';
import { buildStates } from './build.js';
import { chunksOf } from './chunks.js';
import { Collection } from './collect.js';
import { Faults } from './faults.js';
import { grainsOfOther } from './grains.js';
import { readMinion } from './minion.js';
import { readData } from './pillar.js';
import { inRunOrder, linkChunks } from './requisites.js';
import { Workspace } from './workspace.js';

const NO_ROOT = '; name the top of the Salt tree with --root';

/** An operand is a file, a dotted name below the root, or a directory with a top or init file. */
export function findOperand(operand: string, { root }: Settings, sources: Sources): TreeFile {
  const treeFor = (fallback: string): Tree =>
    root.length > 0 ? new Tree(root, sources) : new Tree([fallback], sources, NO_ROOT);
  const type = typeAt(operand);
  const isPath = /\/|\.(sls|ya?ml|json)$/.test(operand);
  const named = isPath || operand === '.' ? undefined : treeFor('.').findSls(operand);
  if (named && !('missing' in named)) return named;
  if (type === 'directory') {
    const top = join(operand, 'top.sls');
    if (typeAt(top)) return treeFor(operand).open(top);
    return treeFor(join(operand, '..')).open(join(operand, 'init.sls'));
  }
  if (type) return treeFor(dirname(operand)).open(operand);
  const found = named ?? (root.length > 0 ? treeFor('.').find(operand) : undefined);
  if (found && !('missing' in found)) return found;
  throw new HostStateError(
    'ERR_INVALID_STATE',
    `can't read ${operand}: ${named?.missing ?? 'no such file or directory'}`,
  );
}

async function compile(
  operands: string[],
  settings: Settings,
  workspace: Workspace,
): Promise<Loaded> {
  const { minion } = workspace;
  minion.check('states');
  if (minion.isOn('test') && !settings.dryRun)
    throw minion.refusal('test', 'test', '; use --dry-run');
  const faults = new Faults();
  const collection = new Collection(workspace, faults);
  for (const operand of operands)
    await collection.add(findOperand(operand, settings, workspace.sources));
  faults.throwIfAny();
  if (minion.isSet('pillar_roots') && settings.pillar.length === 0)
    workspace.sources.warnings.add(
      "the minion's pillar_roots are not read; name them with --pillar",
    );
  const chunks = chunksOf(collection.finish(), faults);
  faults.throwIfAny();
  linkChunks(chunks, collection.includes, faults);
  const starts = settings.id === undefined ? chunks : chunks.filter(({ id }) => id === settings.id);
  const loaded = await buildStates(inRunOrder(starts), workspace, settings, faults);
  faults.throwIfAny(loaded.unsupported.map(formatUnsupported));
  // With --id, a call that only other states rest on does not matter.
  const calls = settings.id === undefined ? workspace.unsupported : [];
  const unsupported = [...new Set([...calls, ...loaded.unsupported])].sort(
    (a, b) => Number(a.file > b.file) - Number(a.file < b.file) || a.line - b.line,
  );
  return { ...loaded, unsupported };
}

/** With its grains and its pillar. */
export async function openWorkspace(settings: Settings, sources: Sources): Promise<Workspace> {
  const workspace = new Workspace(sources, settings.dryRun);
  if (sources.host)
    workspace.overrideGrains(fromPlain(await grainsOfOther(sources.onHost), 'grains') as Dict);
  const minion = await readMinion(sources);
  workspace.minion = minion.settings;
  workspace.secrets.addPasswords(minion.settings.values);
  workspace.overrideGrains(minion.grains);
  await reportingUnsupportedFirst(workspace, async () => {
    await readData(settings.grains, 'grains', workspace, (data) => workspace.overrideGrains(data));
    await readData(settings.pillar, 'pillar', workspace, (data) => workspace.addPillar(data));
  });
  return workspace;
}

/** The files are one run of Salt's: they share IDs, requisites and `order`. */
export async function loadSalt(
  operands: string[],
  settings: Settings,
  sources: Sources,
): Promise<Loaded> {
  const workspace = await openWorkspace(settings, sources);
  return reportingUnsupportedFirst(workspace, () => compile(operands, settings, workspace));
}

export async function reportingUnsupportedFirst<T>(
  workspace: Workspace,
  work: () => Promise<T>,
): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (workspace.unsupported.length === 0 || !hasCode(error, 'ERR_INVALID_STATE')) throw error;
    // The stand-in for an unsupported call's result is the likeliest cause.
    throw new UnsupportedError(
      workspace.unsupported,
      `without that, the files can't be read: ${error.message}`,
    );
  }
}
