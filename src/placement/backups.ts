// A backup is a copy that is required by a state which changes its source. It saves what was there before.
import type { Hindrance, Peek } from '../engine/plugin.js';
import type { Step } from '../engine/state.js';
import type { Layout } from './context.js';
import {
  changesField,
  creates,
  isCopied,
  linksOf,
  NONE,
  type Placed,
  type Touch,
} from './footprint.js';
import { requiringOf } from './mount-points.js';

// The changes after which a path has other contents.
const SWITCHES = ['contents', 'exists', 'target', 'type', 'mounted'];

/** The states that require it, and that overwrite its source or switch the way there. */
export function savesFrom({ main, node, touches }: Placed, { tree }: Layout): readonly Touch[] {
  if (main?.use !== 'write' || node.after.size === 0) return NONE;
  const changes = ({ use, path, owner }: Touch): boolean => {
    const { definition, wanted } = owner.node.state;
    if (use === 'write') return definition.claims?.(wanted).contents !== undefined;
    return use === 'link' || (use === 'mount' && path !== '/');
  };
  const ways = touches.filter(isCopied).flatMap((source) => [source.path, ...linksOf(source)]);
  return requiringOf(node, ways.flatMap((path) => tree.actsOver(path)).filter(changes));
}

/** Once those have had their way, the source is no longer what the backup was for. */
export function whyBackupStays(
  placed: Placed,
  steps: readonly Step[],
  layout: Layout,
  peek: Peek,
): Promise<Hindrance | undefined> | undefined {
  const later =
    changesField(steps, 'contents') && !creates(steps) ? savesFrom(placed, layout) : NONE;
  if (later.length === 0) return undefined;
  const nodes = [...new Set(later.map(({ owner }) => owner.node))];
  return Promise.all(nodes.map(peek)).then((plans) => {
    const isAtRest = (plan: readonly Step[] | undefined): boolean =>
      !!plan && !SWITCHES.some((field) => changesField(plan, field));
    if (!plans.every(isAtRest)) return undefined;
    return { comment: `not run: it keeps what was there before ${nodes[0]?.label}` };
  });
}
