import type { Deadline } from '../base/limits.js';
import type { Bus } from './bus.js';
import { loadError } from './errors.js';
import { readKnownProperties } from './properties.js';

/** What a unit's processes use. What systemd does not count is undefined. */
export interface UnitUsage {
  memoryBytes: number | undefined;
  /** It needs systemd 255. */
  memoryPeakBytes: number | undefined;
  cpuMs: number | undefined;
  /** Processes and threads. */
  tasks: number | undefined;
  ioReadBytes: number | undefined;
  ioWriteBytes: number | undefined;
}

const COUNTERS = [
  'MemoryCurrent',
  'MemoryPeak',
  'CPUUsageNSec',
  'TasksCurrent',
  'IOReadBytes',
  'IOWriteBytes',
];

export async function readUsage(bus: Bus, unit: string, deadline: Deadline): Promise<UnitUsage> {
  const read = await readKnownProperties(
    bus,
    unit,
    ['LoadState', 'ActiveState', ...COUNTERS],
    deadline,
  );
  if (read.LoadState === 'not-found' && read.ActiveState === 'inactive')
    throw loadError('not-found', { what: `measuring ${unit}`, scope: bus.scope, unit });
  const [memoryBytes, memoryPeakBytes, cpuNs, tasks, ioReadBytes, ioWriteBytes] = COUNTERS.map(
    (name) => read[name] as number | undefined,
  );
  return {
    memoryBytes,
    memoryPeakBytes,
    cpuMs: cpuNs && cpuNs / 1e6,
    tasks,
    ioReadBytes,
    ioWriteBytes,
  };
}
