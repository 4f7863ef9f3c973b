// What other namespaces, loop devices and swap use. Reading that costs as much as the host is
// large, so the acts of one batch share a reading.

import { type CallOptions, Deadline, now, within } from '../../base/limits.js';
import { listSwapAreas } from '../../block/swap.js';
import { deviceNamed, loopImageOf } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { exists, listKernelDirectory } from '../../host/kernel-file.js';
import { type ForeignMount, findForeignMounts } from '../../mount/foreign.js';
import { LAYERED_TYPES } from '../../mount/types/traits.js';
import type { View } from './mounts-on.js';

// A batch ends once no act has been under way for this long.
const IDLE_MS = 5;
// Within a batch a reading is renewed after this, unless that would take over a tenth of the time.
const LONGEST_AGE_MS = 250;
const LONGEST_AGE_IN_READINGS = 10;

export interface Loop {
  /** Its node, and its `major:minor`. */
  node: string;
  device: string;
  /** As whoever attached it saw it. */
  file: string;
}

export interface Survey {
  startedAt: number;
  foreign: View<ForeignMount>[];
  loops: Loop[];
  swapFiles: string[];
  foreignOverlays: ForeignMount[];
}

interface Reading {
  startedAt: number;
  expiresAt: number;
  survey: Promise<Survey>;
}

interface Batch {
  acts: number;
  idleSince: number;
  /** By the `major:minor` of the filesystem. */
  readings: Map<string, Reading>;
}

const batchOf = (context: StateContext): Batch =>
  context.shared('guard batch', () => ({ acts: 0, idleSince: 0, readings: new Map() }));

function viewsOf(mounts: ForeignMount[], device: string): View<ForeignMount>[] {
  const views = new Map<number, View<ForeignMount>>();
  for (const mount of mounts) {
    if (mount.device === device) views.set(mount.id, { mount, parent: undefined, children: [] });
  }
  for (const mount of mounts) {
    const parent = mount.parentId === mount.id ? undefined : views.get(mount.parentId);
    parent?.children.push(mount);
    const own = views.get(mount.id);
    if (own) own.parent = parent?.mount;
  }
  return [...views.values()];
}

function listLoops(limits: CallOptions): Loop[] {
  return listKernelDirectory('/sys/block').flatMap((name) => {
    if (!name.startsWith('loop') || !exists(`/sys/block/${name}/loop`)) return [];
    const { path: node, device = '' } = deviceNamed(name);
    const file = loopImageOf(device, limits)?.path;
    return file === undefined ? [] : { node, device, file };
  });
}

function startReading(device: string, on: CallOptions): Reading {
  // Not the limits of one state, since others wait for it too.
  const limits = new Deadline({}, on);
  const startedAt = now();
  const read = async (): Promise<Survey> => {
    const scan = findForeignMounts(
      { devices: [device], types: LAYERED_TYPES, withChildren: true },
      limits,
    );
    const inKernel = async (): Promise<Pick<Survey, 'loops' | 'swapFiles'>> => ({
      loops: listLoops(limits),
      swapFiles: listSwapAreas(limits).flatMap(({ path, isFile }) => (isFile ? path : [])),
    });
    const [mounts, files] = await Promise.all([scan, inKernel()]);
    const lifeMs = Math.max(LONGEST_AGE_MS, (now() - startedAt) * LONGEST_AGE_IN_READINGS);
    reading.expiresAt = startedAt + lifeMs;
    const foreignOverlays = mounts.filter(({ fstype }) => LAYERED_TYPES.includes(fstype));
    return { startedAt, foreign: viewsOf(mounts, device), foreignOverlays, ...files };
  };
  const reading = { startedAt, expiresAt: Number.POSITIVE_INFINITY, survey: read() };
  reading.survey.catch(() => {
    reading.expiresAt = 0;
  });
  return reading;
}

/** A reading for the filesystem `device` that began at `since` or later. Call it inside `inBatch`. */
export function survey(device: string, since: number, context: StateContext): Promise<Survey> {
  const { readings } = batchOf(context);
  let reading = readings.get(device);
  if (!reading || reading.startedAt < since || reading.expiresAt < now()) {
    reading = startReading(device, context.limits);
    readings.set(device, reading);
  }
  return within(reading.survey, 'reading other mount namespaces', context.limits);
}

/** Runs a check and its act as a part of the batch that is under way, or else of a new one. */
export async function inBatch<T>(context: StateContext, work: () => Promise<T>): Promise<T> {
  const batch = batchOf(context);
  if (batch.acts++ === 0 && now() - batch.idleSince > IDLE_MS) batch.readings.clear();
  try {
    return await work();
  } finally {
    batch.acts--;
    batch.idleSince = now();
  }
}
