// Salt's `mount_by`: a line that names its device in another way than the state does.

import { predictedError } from '../../base/errors.js';
import { findVolume, parseTag, readSignature, TAGS } from '../../block/volumes.js';
import type { State, StateContext } from '../../engine/state.js';
import { NO_OPTIONS } from '../../mount/options.js';
import { withDefinition } from '../define.js';

export type MountBy = 'device' | 'uuid' | 'label' | 'partuuid' | 'partlabel';
type Wanted = { source: string; mountBy: MountBy };
type Look = { converted: Wanted; observed: unknown };

async function convert({ source, mountBy }: Wanted, { limits }: StateContext): Promise<string> {
  const tag = mountBy.toUpperCase() as Uppercase<MountBy>;
  if ((parseTag(source)?.name ?? 'DEVICE') === tag) return source;
  const volume = await findVolume(source, NO_OPTIONS, limits);
  const cannot = (cause: string): Error =>
    predictedError('ENOENT', 'open', source, `can't name ${source} by ${mountBy}: ${cause}`, {
      retryable: true,
    });
  if (typeof volume !== 'object') throw cannot('there is no such device');
  if (tag === 'DEVICE') return volume.path;
  const value = (await readSignature(volume, limits))[TAGS[tag]];
  if (value) return `${tag}=${value}`;
  throw cannot('it has none');
}

const converting = withDefinition((kind) => {
  const hooks: Partial<State['definition']> = {
    async observe(wanted, context): Promise<Look> {
      const converted = { ...(wanted as Wanted), source: await convert(wanted as Wanted, context) };
      return { converted, observed: await kind.observe(converted, context) };
    },
    plan: (_, look, context) =>
      kind.plan((look as Look).converted, (look as Look).observed, context),
  };
  return Object.assign(Object.create(kind), hooks);
});

export function namingBy(state: State, mountBy: MountBy | undefined): State {
  if (!mountBy) return state;
  Object.assign(state.wanted as object, { mountBy });
  return converting(state);
}
