// A keeper's status in Prometheus's text format.
import type { KeeperStatus } from './keeper.js';
import type { KeptStatus } from './record.js';

const STATUSES = ['ok', 'waiting', 'drifted', 'failed', 'skipped', 'pending'] as const;

function statusOf({ status }: KeptStatus): (typeof STATUSES)[number] {
  if (status === 'changed' || status === 'unchanged') return 'ok';
  return status === 'would-change' ? 'drifted' : status;
}

function labelsOf({ id, kind, name }: KeptStatus): string {
  // One byte that is not UTF-8 would make the collector drop the whole file.
  const quoted = (value: string): string =>
    `"${value
      .replace(/\p{Cs}/gu, (half) => `\\x${(half.charCodeAt(0) & 0xff).toString(16)}`)
      .replace(/["\\]/g, '\\$&')
      .replaceAll('\n', '\\n')}"`;
  return `id=${quoted(id)},kind=${quoted(kind)},name=${quoted(name)}`;
}

/**
 * Formats a keeper's `status()` as Prometheus text. `filesAreValid` adds the gauge of that name.
 */
export function formatMetrics(
  { converged, states }: KeeperStatus,
  filesAreValid?: boolean,
): string {
  // A series may stand only once.
  const labelled = [...new Map(states.map((state) => [labelsOf(state), state]))];
  const each = (name: string, value: (state: KeptStatus) => number | boolean): string[] =>
    labelled.map(([labels, state]) => `hoststate_${name}{${labels}} ${Number(value(state))}`);
  const family = (name: string, type: string, help: string, samples: string[]): string[] => [
    `# HELP hoststate_${name} ${help}`,
    `# TYPE hoststate_${name} ${type}`,
    ...samples,
  ];
  const perState = (
    name: string,
    type: string,
    help: string,
    value: (state: KeptStatus) => number | boolean,
  ): string[] => family(name, type, help, each(name, value));
  const single = (name: string, help: string, value: boolean | number): string[] =>
    family(name, 'gauge', help, [`hoststate_${name} ${Number(value)}`]);

  return [
    ...single('converged', 'Whether every state was as declared at its last look.', converged),
    ...(filesAreValid === undefined
      ? []
      : single(
          'files_valid',
          'Whether the state files could be loaded the last time.',
          filesAreValid,
        )),
    ...family(
      'state_status',
      'gauge',
      'How the last look at a state ended.',
      labelled.flatMap(([labels, state]) =>
        STATUSES.map(
          (status) =>
            `hoststate_state_status{${labels},status="${status}"} ${Number(status === statusOf(state))}`,
        ),
      ),
    ),
    ...perState(
      'state_flapping',
      'gauge',
      'Whether something keeps undoing a state.',
      (state) => state.flapping,
    ),
    ...perState('state_paused', 'gauge', 'Whether a state is paused.', (state) => state.paused),
    ...perState('repairs_total', 'counter', 'Drifts that were repaired.', (state) => state.repairs),
    ...perState(
      'failures_total',
      'counter',
      'Looks and repairs that failed.',
      (state) => state.failures,
    ),
    ...single(
      'unsupported_states',
      'States that are skipped as unsupported, or need one that is.',
      states.filter((state) => state.unsupported).length,
    ),
    ...family('repair_seconds', 'summary', 'Time from noticing a drift to its repair.', [
      ...each('repair_seconds_sum', (state) => state.totalRepairMs / 1000),
      ...each('repair_seconds_count', (state) => state.repairs),
    ]),
    '',
  ].join('\n');
}
