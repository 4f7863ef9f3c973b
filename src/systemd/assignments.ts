// Turns settings, spelled as for `systemd-run -p`, into D-Bus properties. systemd says which
// properties a unit has and of what type; the rules here are for those that are spelled otherwise.
import { expected, invalidField, nearestWord } from '../base/fields.js';
import { busString, checkVariant, isPlainObject } from './dbus/encode.js';
import type { Variant } from './dbus/signature.js';
import { SystemdError } from './errors.js';
import {
  isModeSetting,
  parseBoolean,
  parseInteger,
  parsePercent,
  parseSignal,
  parseSize,
  parseTime,
  settingText,
  splitWords,
  UNLIMITED,
} from './unit-settings.js';

/** A number is in the setting's own unit, such as seconds or bytes. */
export type SettingValue = string | number | bigint | boolean;

/** Settings by name, or a list of `Name=value`. `{ signature, value }` is sent as it is. */
export type UnitProperties =
  | Readonly<
      Record<
        string,
        | SettingValue
        | readonly SettingValue[]
        | Readonly<Record<string, string>>
        | Variant
        | undefined
      >
    >
  | readonly string[];

/** The signature of each property of a type of unit. */
export type PropertyTypes = ReadonlyMap<string, string>;
export type Assignment = [name: string, value: Variant];

type Rule = (name: string, text: string, types: PropertyTypes) => Assignment[] | undefined;

const assign = (name: string, signature: string, value: unknown): Assignment[] => [
  [name, { signature, value }],
];

const CAPABILITIES = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
  LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE
  SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME
  SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG
  WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`.split(/\s+/);
const LEVELS = ['emerg', 'alert', 'crit', 'err', 'warning', 'notice', 'info', 'debug'];
// The index of a word is its number.
const ENUMERATIONS: Record<string, string[]> = {
  IOSchedulingClass: ['none', 'realtime', 'best-effort', 'idle'],
  CPUSchedulingPolicy: ['other', 'fifo', 'rr', 'batch', '', 'idle'],
  SyslogLevel: LEVELS,
  LogLevelMax: LEVELS,
};
const ADDRESS_GROUPS: Record<string, string> = {
  any: '0.0.0.0/0 ::/0',
  localhost: '127.0.0.0/8 ::1/128',
  'link-local': '169.254.0.0/16 fe80::/64',
  multicast: '224.0.0.0/4 ff00::/8',
};
const COMMAND_FLAGS: Record<string, string> = {
  '-': 'ignore-failure',
  '+': 'privileged',
  '!': 'no-setuid',
  ':': 'no-env-expand',
};

function indexIn(words: readonly string[], word: string, name: string): number {
  const index = word ? words.indexOf(word) : -1;
  if (index < 0) throw expected(name, `one of ${words.filter(Boolean).join(', ')}`, word);
  return index;
}

/** The parts before and after the first `separator`. */
function cut(text: string, separator: string): [string, string] {
  const at = text.indexOf(separator);
  return at < 0 ? [text, ''] : [text.slice(0, at), text.slice(at + 1)];
}

/** Whether the text starts with this mark, and the rest. */
function marked(text: string, mark: string): [boolean, string] {
  return text[0] === mark ? [true, text.slice(1)] : [false, text];
}

/** A command whose arguments arrive as they are. */
export function commandAssignment(
  name: string,
  argv: string[],
  types: PropertyTypes,
): Assignment[] {
  if (types.has(`${name}Ex`))
    return assign(`${name}Ex`, 'a(sasas)', [[argv[0], argv, ['no-env-expand']]]);
  const escaped = argv.map((word) => word.replaceAll('$', '$$$$'));
  return assign(name, 'a(sasb)', [[argv[0], escaped, false]]);
}

const commandLine: Rule = (name, text) => {
  const marks = /^[-+!:]*/.exec(text)?.[0] ?? '';
  const argv = splitWords(text.slice(marks.length), name);
  if (/^-?$/.test(marks))
    return assign(name, 'a(sasb)', text ? [[argv[0], argv, marks === '-']] : []);
  const flags = Array.from(marks, (mark) => COMMAND_FLAGS[mark]);
  return assign(`${name}Ex`, 'a(sasas)', [[argv[0], argv, flags]]);
};

const resourceLimit: Rule = (name, text) => {
  const parse = (part: string): bigint => {
    if (part === 'infinity') return UNLIMITED;
    if (name === 'LimitCPU') return (parseTime(part, name) + 999_999n) / 1_000_000n;
    if (name === 'LimitNICE' && /^[-+]\d+$/.test(part)) return 20n - BigInt(part);
    return name === 'LimitRTTIME' && /\D/.test(part)
      ? parseTime(part, name)
      : parseSize(part, name);
  };
  const [soft, hard] = cut(text, ':');
  return [...assign(name, 't', parse(hard || soft)), ...assign(`${name}Soft`, 't', parse(soft))];
};

const capabilities: Rule = (name, text) => {
  const [isInverted, rest] = marked(text, '~');
  let mask = 0n;
  for (const word of splitWords(rest, name)) {
    mask |= 1n << BigInt(indexIn(CAPABILITIES, word.toUpperCase().replace(/^CAP_/, ''), name));
  }
  return assign(name, 't', isInverted ? UNLIMITED ^ mask : mask);
};

function addressOf(word: string, name: string): [family: number, bytes: number[], prefix: number] {
  const [address, prefix] = cut(word, '/');
  const version = process.getBuiltinModule('node:net').isIP(address);
  if (version === 0 || address.includes('%'))
    throw expected(name, 'IP addresses or networks', word);
  const length = prefix ? parseInteger(prefix, name) : version === 4 ? 32 : 128;
  if (version === 4) return [2, address.split('.').map(Number), length];
  const [head = [], tail = []] = new URL(`http://[${address}]`).hostname
    .slice(1, -1)
    .split('::')
    .map((part) => (part ? part.split(':') : []));
  const groups = [...head, ...Array(8 - head.length - tail.length).fill('0'), ...tail];
  return [
    10,
    [...Buffer.from(groups.map((group) => group.padStart(4, '0')).join(''), 'hex')],
    length,
  ];
}

const cpuSet: Rule = (name, text) => {
  const mask: number[] = [];
  for (const range of text.split(/[\s,]+/).filter(Boolean)) {
    const [, first, last = first] = /^(\d{1,4})(?:-(\d{1,4}))?$/.exec(range) ?? [];
    if (!(Number(first) <= Number(last))) throw expected(name, 'numbers such as "0-3,6"', text);
    for (let cpu = Number(first); cpu <= Number(last); cpu++)
      mask[cpu >> 3] = (mask[cpu >> 3] ?? 0) | (1 << (cpu & 7));
  }
  return assign(
    name,
    'ay',
    Array.from(mask, (byte) => byte ?? 0),
  );
};

const stream: Rule = (name, text) => {
  const [kind, rest] = cut(text, ':');
  const suffixes = {
    file: 'File',
    append: 'FileToAppend',
    truncate: 'FileToTruncate',
    fd: 'FileDescriptorName',
  };
  return rest && Object.hasOwn(suffixes, kind)
    ? assign(name + suffixes[kind as 'file'], 's', rest)
    : undefined;
};

/** A list with an item for each word. */
const perWord =
  (signature: string, item: (word: string, name: string) => unknown): Rule =>
  (name, text) =>
    assign(
      name,
      signature,
      splitWords(text, name).map((word) => item(word, name)),
    );

/** A list with one item, or with none to reset it. */
const perLine =
  (signature: string, item: (text: string, name: string) => unknown, property?: string): Rule =>
  (name, text) =>
    assign(property ?? name, signature, text ? [item(text, name)] : []);

function condition(text: string, name: string): unknown {
  const [isTrigger, rest] = marked(text, '|');
  return [name, isTrigger, ...marked(rest, '!')];
}

function bindPath(word: string): unknown {
  const [isOptional, rest] = marked(word, '-');
  const [source, target = source, options] = rest.split(':');
  return [source, target, isOptional, options === 'norbind' ? 0 : 0x4000];
}

const COMMANDS = /^Exec(Condition|Start|StartPre|StartPost|Reload|Stop|StopPost)$/;

// The first that matches and gives something counts.
const RULES: [RegExp, Rule][] = [
  [COMMANDS, commandLine],
  [
    /^CPUQuota$/,
    (name, text) => {
      const share = parsePercent(text);
      if (text && !share) throw expected(name, 'a percentage such as "20%"', text);
      return assign('CPUQuotaPerSecUSec', 't', share ? share * 100 : UNLIMITED);
    },
  ],
  [
    /^(Memory(Min|Low|High|Max|SwapMax|Limit)|TasksMax)$/,
    (name, text) => {
      const share = parsePercent(text);
      if (share) return assign(`${name}Scale`, 'u', Math.round((share * (2 ** 32 - 1)) / 10_000));
      return text ? undefined : assign(name, 't', /Min|Low/.test(name) ? 0 : UNLIMITED);
    },
  ],
  [/CPUWeight$/, (name, text) => (text === 'idle' ? assign(name, 't', 0) : undefined)],
  [
    /Weight$/,
    (name, text) => (text || /Device/.test(name) ? undefined : assign(name, 't', UNLIMITED)),
  ],
  [
    /^TimeoutSec$/,
    (name, text) =>
      ['Start', 'Stop'].flatMap((phase) =>
        assign(`Timeout${phase}USec`, 't', parseTime(text, name)),
      ),
  ],
  [/^Limit[A-Z]+$/, resourceLimit],
  [/^(CapabilityBoundingSet|AmbientCapabilities)$/, capabilities],
  [/^Standard(Input|Output|Error)$/, stream],
  [/^StandardInputText$/, (_, text) => assign('StandardInputData', 'ay', Buffer.from(`${text}\n`))],
  [/^(CPUAffinity|(Startup)?Allowed(CPUs|MemoryNodes))$/, cpuSet],
  [
    /^EnvironmentFile$/,
    perLine('a(sb)', (text) => marked(text, '-').reverse(), 'EnvironmentFiles'),
  ],
  [/^Condition[A-Z]/, perLine('a(sbbs)', condition, 'Conditions')],
  [/^Assert[A-Z]/, perLine('a(sbbs)', condition, 'Asserts')],
  [/^DeviceAllow$/, perLine('a(ss)', (text) => cut(text, ' '))],
  [
    /^LoadCredential$/,
    perLine('a(ss)', (text) => cut(text.includes(':') ? text : `${text}:${text}`, ':')),
  ],
  [
    /^SetCredential$/,
    perLine('a(say)', (text) => [cut(text, ':')[0], Buffer.from(cut(text, ':')[1])]),
  ],
  [
    /^IO(DeviceWeight|(Read|Write)(Bandwidth|IOPS)Max)$/,
    perLine('a(st)', (text, name) => [cut(text, ' ')[0], parseSize(cut(text, ' ')[1], name, 1000)]),
  ],
  [/^Bind(ReadOnly)?Paths$/, perWord('a(ssbt)', bindPath)],
  [/^TemporaryFileSystem$/, perWord('a(ss)', (word) => cut(word, ':'))],
  [
    /^IPAddress(Allow|Deny)$/,
    (name, text, types) =>
      perWord('a(iayu)', addressOf)(
        name,
        text.replace(/\S+/g, (word) => ADDRESS_GROUPS[word] ?? word),
        types,
      ),
  ],
  [
    /ExitStatus$/,
    (name, text, types) => {
      if (types.get(name) !== '(aiai)') return undefined;
      const words = splitWords(text, name);
      const statuses = words.filter((word) => /^\d+$/.test(word));
      const signals = words.filter((word) => !statuses.includes(word));
      return assign(name, '(aiai)', [
        statuses.map(Number),
        signals.map((one) => parseSignal(one, name)),
      ]);
    },
  ],
  [
    /^RestrictNamespaces$/,
    (name, text) => assign(name, 't', parseBoolean(text, name) ? 0 : 0x7e020080),
  ],
];

function parseNumber(name: string, text: string): number {
  if (name.endsWith('Signal')) return parseSignal(text, name);
  if (name === 'SystemCallErrorNumber' && text[0] === 'E') {
    const errnos: Record<string, number> = process.getBuiltinModule('node:os').constants.errno;
    if (errnos[text]) return errnos[text];
  }
  const words = ENUMERATIONS[name];
  if (words && !/^\d+$/.test(text)) return indexIn(words, text, name);
  return parseInteger(text, name, isModeSetting(name) ? 8 : 10);
}

function byType(name: string, text: string, types: PropertyTypes): Assignment[] {
  const inMicroseconds = name.replace(/Sec$/, 'USec');
  if (inMicroseconds !== name && types.has(inMicroseconds))
    return assign(inMicroseconds, 't', parseTime(text, name));
  const signature = types.get(name);
  switch (signature) {
    case 's':
      return assign(name, 's', text);
    case 'as':
      return assign(name, 'as', splitWords(text, name));
    case 'b':
      return assign(name, 'b', parseBoolean(text, name));
    case 't':
      return assign(name, 't', parseSize(text, name));
    case 'i':
    case 'u':
    case 'q':
      return assign(name, signature, parseNumber(name, text));
    case '(bas)': {
      const [isDenied, rest] = marked(text, '~');
      return assign(name, signature, [!isDenied, text === 'none' ? [] : splitWords(rest, name)]);
    }
    case undefined: {
      const known = [...types.keys(), 'CPUQuota'].map((one) => one.replace(/USec$/, 'Sec'));
      const nearest = nearestWord(name, known);
      const message = `this type of unit has no property ${name}${nearest ? `; did you mean ${nearest}?` : ''}`;
      throw new SystemdError('ERR_UNKNOWN_PROPERTY', message, { field: name });
    }
    default:
      throw invalidField(name, `must be given as { signature: '${signature}', value }`);
  }
}

function textOf(name: string, value: unknown): string {
  const text = settingText(name, value);
  if (text === undefined) throw expected(name, 'a string, number or boolean', value);
  return busString(text, name);
}

function assignmentsOf(name: string, value: unknown, types: PropertyTypes): Assignment[] {
  if (isPlainObject(value)) {
    if (name !== 'Environment') return [[name, value as unknown as Variant]];
    return assignmentsOf(
      name,
      Object.entries(value).map(([key, one]) => `${key}=${textOf(name, one)}`),
      types,
    );
  }
  if (!Array.isArray(value)) {
    const text = textOf(name, value);
    for (const [names, rule] of RULES) {
      const assignments = names.test(name) && rule(name, text, types);
      if (assignments) return assignments;
    }
    return byType(name, text, types);
  }
  const words = value.map((one) => textOf(name, one));
  if (words.length === 0) return assignmentsOf(name, '', types);
  if (COMMANDS.test(name)) return commandAssignment(name, words, types);
  if (types.get(name) === 'as') return assign(name, 'as', words);
  // systemd replaces these at each assignment, where it adds to the others.
  const isOneValue = /Capabilit|CPUs$|Nodes$/.test(name);
  return (isOneValue ? [words.join(' ')] : words).flatMap((one) => assignmentsOf(name, one, types));
}

/** The settings as pairs, before anything is known of their types. */
export function settingsField(given: unknown, field: string): [name: string, value: unknown][] {
  if (isPlainObject(given)) return Object.entries(given).filter(([, value]) => value !== undefined);
  const isList =
    Array.isArray(given) && given.every((one) => typeof one === 'string' && one.includes('='));
  if (isList) return given.map((one: string) => cut(one, '='));
  throw expected(field, 'an object, or a list of Name=value', given);
}

export function toAssignments(settings: [string, unknown][], types: PropertyTypes): Assignment[] {
  return settings.flatMap(([name, value]) => {
    const assignments = assignmentsOf(name, value, types);
    for (const [, variant] of assignments) checkVariant(variant, name);
    return assignments;
  });
}
