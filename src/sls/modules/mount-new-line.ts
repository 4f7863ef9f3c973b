// Salt's mount.fstab_present mounts a line that it has just added, and no other.
import { ensure } from '../../apply.js';
import type { Plan, State } from '../../engine/state.js';
import { withDefinition } from '../../states/define.js';
import type { FstabLine } from '../../states/fstab/line.js';
import { pathsUsedBy } from '../../states/fstab/order.js';
import { mounted } from '../../states/mounted/index.js';
import type { MountedFields } from '../../states/mounted/wanted.js';

const fieldsOf = (wanted: unknown): MountedFields => (wanted as { mount: MountedFields }).mount;

const mounting = withDefinition((kind) => {
  const hooks: Partial<State['definition']> = {
    plan(wanted, observed, context) {
      const planned = kind.plan(wanted, observed, context) as Plan;
      const changes = planned.steps.flatMap((step) => step.changes ?? []);
      const { target } = fieldsOf(wanted);
      const isUnmounted = context
        .statesWithin(target)
        .some(({ state, place }) => place.role === 'unmount' && state.name === target);
      for (const step of planned.steps) step.effects = { ...step.effects, mountChanged: false };
      if (!isUnmounted && changes.some(({ field, from }) => field === 'fstab' && from === null))
        planned.steps.push({
          action: 'mount',
          changes: [{ field: 'mounted', from: false, to: true }],
        });
      return planned;
    },
    footprint(wanted, run) {
      const { source, target, fstype, options } = wanted as FstabLine;
      return {
        ...kind.footprint?.(wanted, run),
        mounts: [target],
        reads: pathsUsedBy({ source, fstype, options: options?.words ?? [] }),
      };
    },
    async act(wanted, step, context) {
      if (step.action !== 'mount') return kind.act(wanted, step, context);
      const { limits, runDir, preflight } = context;
      const { results } = await ensure([mounted(fieldsOf(wanted))], {
        ...limits,
        runDir,
        preflight,
      });
      step.changes = results.flatMap(({ changes }) => changes);
      step.changedNothing = step.changes.length === 0;
      for (const warning of results.flatMap(({ warnings }) => warnings)) context.warn(warning);
    },
  };
  return Object.assign(Object.create(kind), hooks);
});

export function mountingNewLine(line: State, mount: MountedFields): State {
  Object.assign(line.wanted as object, { mount });
  return mounting(line);
}
