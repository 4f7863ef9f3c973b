// Bundles src/ into lib/. Node spends more time finding a module than running it, so the files are
// few; each module is in exactly one of them, so that a class such as HostStateError exists once.
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';
import { lowerImports } from './lower-imports.js';
import { root } from './run.js';

const { dependencies, imports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const TARGET = 'node20.19';

const ENTRIES = {
  index: 'src/index.ts',
  mount: 'src/mount/index.ts',
  block: 'src/block/index.ts',
  watch: 'src/watch/index.ts',
  chokidar: 'src/chokidar/index.ts',
  'parcel-watcher': 'src/parcel-watcher/index.ts',
  systemd: 'src/systemd/index.ts',
  sls: 'src/sls/index.ts',
  cli: 'src/cli/main.ts',
};

const ENTRY_FILES = new Set(Object.values(ENTRIES).map((path) => join(root, path)));

// A module that an entry loads goes into the first chunk that matches it or imports it. The rest,
// and all that is imported lazily, is split by use.
const CHUNKS = {
  // With the watcher in it, `hoststate/watch` is two files; parsing it costs the others less than one.
  core: /^src\/(base\/|binding\/(call|failure|load|locate)\.ts|watch\/(?!(changes|tail)\/)|systemd\/(unit-name|unit-settings|dbus\/encode))/,
  systemd: /^src\/systemd\//,
  mount: /^src\/(host\/|block\/(volumes|identify|swap)|fstab\/|mount\/|fs\/(?!package-|rpm-))/,
  states: /^src\/((keep|apply|disk)\.ts|states\/|engine\/(apply|metrics))/,
  terminal: /^src\/cli\/(command|invocation|optimiser|output)\.ts$/,
  run: /^src\/(sls\/load|cli\/(apply|load|results|run-flags))\.ts$/,
};

/** As its 70 files, `yaml` takes longer to load than Node takes to start. */
function bundleYaml() {
  const folder = join(root, 'node_modules/yaml');
  const licence = readFileSync(join(folder, 'LICENSE'), 'utf8');
  return build({
    input: join(folder, 'browser/index.js'),
    transform: { target: TARGET },
    output: {
      file: join(root, imports['#yaml']),
      format: 'cjs',
      exports: 'named',
      comments: false,
      charset: 'ascii',
      postBanner: `/*! This file is the npm package yaml.\n\n${licence}*/`,
    },
  });
}

/** A chunk that is imported lazily is named for its module, as in `sls-salt-load.js`. */
function chunkName({ name, facadeModuleId }) {
  const module = facadeModuleId?.slice(root.length).match(/^src\/(.+)\.ts$/)?.[1];
  return `chunks/${module?.replaceAll('/', '-') ?? name}.js`;
}

export async function bundle() {
  await build({
    cwd: root,
    input: ENTRIES,
    platform: 'node',
    plugins: [lowerImports],
    external: [...Object.keys(dependencies), 'yaml'],
    transform: { target: TARGET },
    preserveEntrySignatures: 'strict',
    experimental: { attachDebugInfo: 'none' },
    output: {
      dir: 'lib',
      paths: { yaml: '#yaml' },
      chunkFileNames: chunkName,
      minifyInternalExports: false,
      comments: false,
      // Node decodes, and V8 scans, pure ASCII faster.
      charset: 'ascii',
      codeSplitting: {
        groups: Object.entries(CHUNKS).map(([name, pattern]) => ({
          name,
          // The command loads each of its own lazily.
          tags: name === 'run' ? [] : ['$initial'],
          test: (id) => !ENTRY_FILES.has(id) && pattern.test(id.slice(root.length)),
        })),
      },
    },
  });
  await bundleYaml();
  chmodSync(join(root, 'lib/cli.js'), 0o755);
}
