import { HostStateError } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { type BlockDevice, listDevices } from '../block/devices.js';
import { type Identification, identify } from '../block/identify.js';
import { type Command, callOptions, EXIT, hostFlags } from './command.js';
import { printJson, printTable } from './output.js';

type Contents = Identification | { error: { code: string; message: string } };

function formatSize(bytes: number): string {
  const power = Math.floor(Math.log2(bytes || 1) / 10);
  return `${Number((bytes / 1024 ** power).toFixed(1))}${'BKMGTPE'[power]}`;
}

function contentsOf({ path }: BlockDevice, options: CallOptions): Promise<Contents> {
  return identify(path, options).catch((error: unknown) => {
    if (!(error instanceof HostStateError)) throw error;
    return { error: { code: error.code, message: error.message } };
  });
}

function describe(contents: Contents): string {
  if ('error' in contents) return `unknown (${contents.error.code})`;
  const { state, fstype, partitionTable, label } = contents;
  const kind = state === 'ambiguous' ? state : (fstype ?? partitionTable ?? state);
  return label ? `${kind} "${label}"` : kind;
}

function describeDetails({ filesystem, readError, mounts = [] }: BlockDevice): string[] {
  const usage = mounts.find((one) => one.usage)?.usage;
  return [
    readError ? `unknown (${readError})` : (filesystem?.type ?? ''),
    filesystem?.label ?? '',
    usage ? formatSize(usage.availableBytes) : '',
    mounts.map(({ target }) => target).join(','),
  ];
}

export const command: Command = {
  operands: '',
  arity: [0, 0],
  flags: {
    all: { help: 'also loop devices that are not attached, and RAM disks' },
    details: { help: 'also the filesystem of each, and where it is mounted' },
    identify: { help: 'read each device, and say what it holds' },
    timeout: { value: 'TIME', help: 'how long to look (30s)' },
    ...hostFlags,
  },
  async run(invocation) {
    const options = callOptions(invocation);
    const reads = invocation.has('identify');
    const details = invocation.has('details');
    const devices = await Promise.all(
      (await listDevices({ ...options, all: invocation.has('all'), details })).map(
        async (device) => ({
          ...device,
          contents: reads ? await contentsOf(device, options) : undefined,
        }),
      ),
    );
    if (invocation.json) {
      printJson(devices);
      return EXIT.ok;
    }
    const rows = devices.map((one) => [
      one.path,
      one.device,
      one.type,
      formatSize(one.sizeBytes),
      one.readOnly ? 'ro' : 'rw',
      ...(details ? describeDetails(one) : []),
      ...(one.contents ? [describe(one.contents)] : []),
      one.backingFile ??
        one.parent ??
        (one.slaves.join(',') || [one.transport, one.model].filter(Boolean).join(' ')),
    ]);
    printTable([
      [
        'PATH',
        'DEVICE',
        'TYPE',
        'SIZE',
        'MODE',
        ...(details ? ['FSTYPE', 'LABEL', 'FREE', 'MOUNTED'] : []),
        ...(reads ? ['HOLDS'] : []),
        'ON',
      ],
      ...rows,
    ]);
    return EXIT.ok;
  },
};
