import type { Fields } from '../../base/fields.js';
import type { State, StateDefinition, WatchContext } from '../../engine/state.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import { defineState } from '../define.js';
import { claimsOfLine } from '../fstab/claims.js';
import { meaningOfOptions } from '../fstab/find-line.js';
import { filesOfLine, lacksLine } from '../fstab/persist.js';
import { ownershipClaims } from '../ownership.js';
import {
  type Disarm,
  watchAll,
  watchDevices,
  watchEntry,
  watchMountsOver,
  watchPartitions,
} from '../watching/index.js';
import { act } from './act.js';
import { pathsUsedBy } from './check.js';
import { watchDisk } from './disk.js';
import type { Observed } from './found.js';
import { observe } from './observe.js';
import { type MountedStep, plan } from './plan.js';
import {
  createsTarget,
  isOnDevice,
  lineOf,
  type MountedFields,
  rootOwnership,
  validateWanted,
  type Wanted,
  wantedFields,
} from './wanted.js';

function watch(wanted: Wanted, context: WatchContext): Promise<Disarm> {
  const { target, fstype, options } = wanted;
  return watchAll(
    isOnDevice(wanted) && watchDisk(wanted, context),
    !!rootOwnership(fstype, options) && watchEntry(target, context, 'directory'),
    options?.bind === 'rbind' && watchMountsOver(target, context, 'submounts'),
    wanted.grow && watchDevices(context, 'RESIZE=1'),
    wanted.grow && watchPartitions(context),
  );
}

function claims(
  wanted: Wanted,
  run?: { fstab: string },
): Record<string, string | number | boolean | undefined> {
  const { source, fstype, options } = wanted;
  const root = rootOwnership(fstype, options);
  return {
    exists: true,
    mounted: true,
    ...(source !== undefined && {
      [`mounted from ${redactSource(source)}`]: true,
      source: redactSource(source),
    }),
    fstype: fstype === 'auto' || options?.bind ? undefined : fstype,
    options: options && meaningOfOptions(redactWords(options.words), fstype),
    ...(root && ownershipClaims(root)),
    ...(wanted.persist && claimsOfLine(lineOf(wanted), run)),
  };
}

export const mountedKind: StateDefinition<Wanted, Observed, MountedStep> = {
  kind: 'mounted',
  fields: wantedFields as Fields<Wanted>,
  validate: validateWanted,
  name: ({ target }) => target,
  footprint: (wanted, run) => ({
    mounts: [wanted.target],
    reads: pathsUsedBy(wanted),
    edits: wanted.persist ? filesOfLine(lineOf(wanted), run) : [],
    createsParents: createsTarget(wanted),
  }),
  contradicts: (wanted, writer) => lacksLine(lineOf(wanted), writer),
  claims,
  triggers: ({ remountOn }) => remountOn,
  recovers: ({ onStale, removable }) => removable || onStale === 'remount',
  observe,
  plan,
  act,
  watch,
};

/** Declares a mount with this source and these options. One that matches is never touched. */
export const mounted: (fields: MountedFields) => State = defineState<
  Wanted,
  Observed,
  MountedStep,
  MountedFields
>(mountedKind);
