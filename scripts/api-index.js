// Makes the text of docs/api.md from API Extractor's model of each entry point.
// test/package/api.test.js calls it, and `npm run api` writes the page.

/** The section of the manual for each exported function. A new function must be added here. */
const SECTIONS = {
  'agent.md#keep': ['keep'],
  'agent.md#metrics': ['formatMetrics'],
  'block-devices.md#format-a-disk-only-if-it-is-blank': ['identify'],
  'block-devices.md#growing': ['growFilesystem'],
  'block-devices.md#listdevices': ['listDevices'],
  'block-devices.md#loop-devices': ['attachLoop', 'detachLoop', 'findLoops', 'resizeLoop'],
  'block-devices.md#watchdevices': ['watchDevices'],
  'containers.md#openhost': ['openHost'],
  'mounts.md#holders': ['findHolders'],
  'mounts.md#probe': ['probe'],
  'mounts.md#the-calls': [
    'findMount',
    'listMounts',
    'mount',
    'mountOf',
    'parseFstab',
    'parseMountinfo',
    'remount',
  ],
  'mounts.md#unmounting': ['unmount'],
  'mounts.md#watching-the-mount-table': ['watchMounts'],
  'network-mounts.md#canmount': ['canMount'],
  'network-mounts.md#packageinstalled': ['packageInstalled'],
  'salt.md#naming-files': ['loadStates'],
  'snapshots.md': ['changesSince', 'writeSnapshot'],
  'states.md#absent': ['absent'],
  'states.md#apply': ['apply', 'validate'],
  'states.md#definestate': ['defineState'],
  'states.md#directory': ['directory'],
  'states.md#ensure': ['ensure'],
  'states.md#file': ['file'],
  'states.md#mounted': ['mounted'],
  'states.md#paths-that-are-not-utf-8': ['pathFromBytes', 'pathToBytes'],
  'states.md#swap': ['swap'],
  'states.md#symlink': ['symlink'],
  'states.md#sysctl': ['sysctl'],
  'states.md#tools-for-your-own-kinds': [
    'createDirectory',
    'field',
    'inspectEntry',
    'racedError',
    'readContents',
    'removeEntry',
    'checkRemoval',
    'setAttributes',
    'watchEntry',
    'writeContents',
  ],
  'states.md#unmounted': ['unmounted'],
  'systemd.md#running-as-a-service': ['listenFds', 'notify', 'notifyBarrier', 'watchdog'],
  'systemd.md#service-states': [
    'serviceDisabled',
    'serviceEnabled',
    'serviceMasked',
    'serviceRunning',
    'serviceStopped',
    'serviceUnmasked',
  ],
  'systemd.md#the-bus': ['connectBus'],
  'systemd.md#the-journal': ['journal'],
  'systemd.md#the-manager': ['connect'],
  'systemd.md#unitfile': ['unitFile'],
  'tail.md#tail': ['tail'],
  'watching.md#watch': ['watch'],
  'watching.md#watchchanges': ['watchChanges'],
};

// These have another package's names, so one section covers each.
const DROP_INS = {
  'hoststate/chokidar': 'other-watchers.md#chokidar',
  'hoststate/parcel-watcher': 'other-watchers.md#parcelwatcher',
};

// The kinds of state are constants that hold a function, so the model calls them variables.
const TABLES = {
  function: ['Function', 'Variable'],
  class: ['Class'],
  type: ['Interface', 'TypeAlias'],
};

const INTRODUCTION = `# API index

<!-- Written by \`npm run api\`. To change it, edit the doc comments in src/ or scripts/api-index.js. -->

Every export of each entry point, with the first sentence of its doc comment. A function links to its section of the manual.
Signatures and fields are in the package's type declarations, and the error classes are described in [Errors](errors.md#classes).`;

/** A full stop within backticks does not end the sentence. */
function firstSentence(docComment) {
  const text = docComment
    .replace(/^\/\*\*|\*\/\s*$/g, '')
    .replace(/^ *\* ?/gm, '')
    .trim()
    .split(/\n\s*\n|^@/m)[0]
    .replace(/\s+/g, ' ');
  return /^(?:`[^`]*`|[^`])*?\.(?= |$)/.exec(text)?.[0] ?? text;
}

function sectionOf(name) {
  const section = Object.keys(SECTIONS).find((key) => SECTIONS[key].includes(name));
  if (!section) throw new Error(`scripts/api-index.js names no section of the manual for ${name}`);
  return section;
}

function table(heading, members, section) {
  const rows = members
    .filter(({ overloadIndex = 1 }) => overloadIndex === 1)
    .sort((a, b) => a.name.localeCompare(b.name, 'en'))
    .map(({ name, docComment }) => {
      const cell =
        heading === 'function' ? `[\`${name}\`](${section ?? sectionOf(name)})` : `\`${name}\``;
      return `| ${cell} | ${firstSentence(docComment).replaceAll('|', '\\|')} |`;
    });
  return rows.length === 0 ? [] : [`| ${heading} | summary |\n| --- | --- |\n${rows.join('\n')}`];
}

function entryPointSection({ specifier, model }) {
  const [{ members }] = model.members;
  const unknown = members.find(({ kind }) => !Object.values(TABLES).flat().includes(kind));
  if (unknown)
    throw new Error(`scripts/api-index.js has no table for the ${unknown.kind} ${unknown.name}`);
  const tables = Object.entries(TABLES).flatMap(([heading, kinds]) =>
    table(
      heading,
      members.filter(({ kind }) => kinds.includes(kind)),
      DROP_INS[specifier],
    ),
  );
  return [`## ${specifier}`, ...tables].join('\n\n');
}

/** Takes `{ specifier, model }` for each entry point, where `model` is its parsed `.api.json`. */
export function apiIndex(entryPoints) {
  const contents = entryPoints
    .map(({ specifier }) => `[\`${specifier}\`](#${specifier.replace('/', '')})`)
    .join(', ');
  return `${[INTRODUCTION, contents, ...entryPoints.map(entryPointSection)].join('\n\n')}\n`;
}
