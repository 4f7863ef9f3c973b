// What `npm pack` gives: its files, its binaries, and how it installs and runs.
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  symlinkSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { GLIBC_FLOOR, targets } from '../../scripts/targets.js';
import { needsPrograms, projectRoot } from '../beds/kernel.js';
import {
  emptyProject,
  expectCommandConverges,
  fixture,
  NPM_INSTALL,
  namespace,
  needsNamespace,
  needsPlatform,
  pack,
  runMainJob,
} from './consumer.js';
import { attempt, emptyFolder, entryPoints, run, tool, write } from './support.js';

const packed = emptyFolder(afterAll);
const project = emptyProject(afterAll);
const installed = (path) => join(project, 'node_modules/hoststate', path);
let tarball;
let files;

beforeAll(() => {
  ({ tarball, files } = pack(packed));
  run([...NPM_INSTALL, tarball, '@types/node@20'], { cwd: project });
});

describe('the tarball', () => {
  test('holds nothing but the package', () => {
    const expected =
      /^(package\.json|LICENSE|[A-Z]+\.md|bin\/hoststate-sandbox\.bin|docs\/(internals\/)?[\w-]+\.(md|svg)|examples\/.*|lib\/(.*\.(c?js|d\.ts)|hoststate\.1|schema\.json)|native\/(.*\.(cc|h)|flags\.cjs)|prebuilds\/.*\.node|systemd\/.*\.service)$/;
    expect(files.filter((file) => !expected.test(file))).toEqual([]);
  });

  test('has the manual, with every page that it links to', () => {
    const pages = files.filter((file) => file.endsWith('.md'));
    const linked = pages.flatMap((page) =>
      [
        ...readFileSync(installed(page), 'utf8')
          .replace(/`.*?`/g, '')
          .matchAll(/\]\(([\w./-]+)[#)]/g),
      ].map(([, link]) => join(dirname(page), link)),
    );
    expect(linked).toContain('docs/tutorial.md');
    expect(linked.filter((file) => !existsSync(installed(file)))).toEqual([]);
  });

  test('keeps the licence of the code that is bundled in', () => {
    expect(run(['grep', '-rl', 'Copyright Eemeli Aro', installed('lib')])).toBe(
      run(['grep', '-rl', 'Implicit keys need to be on a single line', installed('lib/chunks')]),
    );
  });

  test('passes publint', () => {
    const { status, stdout } = attempt([tool('publint'), '--strict', tarball]);
    expect(status, stdout).toBe(0);
  });

  // That profile leaves out the resolution modes of a Node that can't require() an ES module.
  test('passes are-the-types-wrong', () => {
    const { status, stdout } = attempt([tool('attw'), '--profile', 'esm-only', tarball]);
    expect(status, stdout).toBe(0);
  });

  test.for(['mts', 'cts'])('has types for a strict .%s file, with no `types` set', (extension) => {
    const imports = entryPoints.map(
      ({ specifier }, n) => `export * as m${n} from '${specifier}';\n`,
    );
    const file = write(join(project, `user.${extension}`), imports.join(''));
    const flags = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2022'];
    const { status, stdout } = attempt([tool('tsc'), ...flags, file], { cwd: project });
    expect(status, stdout).toBe(0);
  });

  test('gives require() and import the same modules, with one HostStateError', () => {
    const script = `(async () => {
      const specifiers = ${JSON.stringify(entryPoints.map(({ specifier }) => specifier))};
      const required = specifiers.map((specifier) => require(specifier));
      const imported = await Promise.all(specifiers.map((specifier) => import(specifier)));
      const classes = new Set([...required, ...imported].map((m) => m.HostStateError).filter(Boolean));
      // Node wraps a module that has a default export, to add __esModule.
      const isSame = (m, esm) =>
        'default' in esm ? Object.keys(esm).every((name) => m[name] === esm[name]) : m === esm;
      console.log(required.every((m, index) => isSame(m, imported[index])), classes.size);
    })()`;
    const file = write(join(project, 'user.cjs'), script);
    expect(attempt([process.execPath, file])).toMatchObject({ stdout: 'true 1\n', stderr: '' });
  });

  test('opens two modules, and no addon, to import hoststate/watch', (context) => {
    needsPrograms(context, 'strace');
    const file = write(join(project, 'watch.mjs'), "import 'hoststate/watch';");
    const { stderr } = attempt(['strace', '-fe', 'trace=openat', process.execPath, file]);
    expect(stderr.match(/node_modules\/[^"]+\.(js|node)(?=")/g)).toEqual([
      'node_modules/hoststate/lib/watch.js',
      'node_modules/hoststate/lib/chunks/core.js',
    ]);
  });
});

describe('the binaries', () => {
  beforeEach((context) => needsPrograms(context, 'zig', 'readelf'));
  const readelf = (flag, { file }) => run(['readelf', '--wide', flag, installed(file)]);
  const symbols = (target) =>
    [...readelf('--dyn-syms', target).matchAll(/ (?:GLOBAL|WEAK) +\w+ +(\w+) (\S+)/g)].map(
      ([, section, name]) => ({ name, isImport: section === 'UND' }),
    );
  const withLibc = (wanted) => targets.filter(({ libc }) => libc === wanted);

  test('are five', () => {
    const binaries = files.filter((file) => file.endsWith('.node'));
    expect(binaries.sort()).toEqual(targets.map(({ file }) => file).sort());
    expect(binaries).toHaveLength(5);
  });

  test.for(targets)('$name needs only the C library, and exports only its entry', (target) => {
    expect(readelf('--file-header', target)).toMatch(
      { x64: 'X86-64', arm64: 'AArch64', arm: /ARM.*hard-float/s }[target.arch],
    );
    const dynamic = readelf('--dynamic', target);
    const libraries = [...dynamic.matchAll(/\(NEEDED\).*\[(.*)\]/g)].map(([, name]) => name);
    const ofLibc =
      target.libc === 'musl' ? /^libc\.so$/ : /^(lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux)/;
    expect(libraries).not.toEqual([]);
    expect(libraries.filter((name) => !ofLibc.test(name))).toEqual([]);
    expect(
      symbols(target).filter(({ name, isImport }) => isImport && /^_(Z|Unwind)/.test(name)),
    ).toEqual([]);
    expect(
      symbols(target)
        .filter(({ isImport }) => !isImport)
        .map(({ name }) => name)
        .sort(),
    ).toEqual(['napi_register_module_v1', 'node_api_module_get_api_version_v1']);
    expect(dynamic).toMatch(/FLAGS_1.*NODELETE/);
    expect(dynamic).not.toMatch(/RPATH|RUNPATH|TEXTREL/);
    expect(readelf('--segments', target)).toMatch(/GNU_STACK .* RW /);
  });

  test.for(withLibc('glibc'))('$name needs no glibc newer than $glibc', (target) => {
    // A call that the old glibc lacks would link all the same, but without a version.
    const imports = symbols(target).filter(
      ({ name, isImport }) => isImport && !/^(napi|node_api)_/.test(name),
    );
    const isOldEnough = ({ name }) =>
      /@GLIBC_2\.(\d+)/.exec(name)?.[1] <= Number(target.glibc.split('.')[1]);
    expect(imports.length).toBeGreaterThan(50);
    expect(imports.filter((symbol) => !isOldEnough(symbol))).toEqual([]);
  });

  test.for(withLibc('musl'))('$name binds, registers and unwinds on musl', (target, context) => {
    const folder = emptyFolder(onTestFinished);
    const stubs = symbols(target)
      .filter(({ name, isImport }) => isImport && /^(napi|node_api)_/.test(name))
      .map(({ name }) => `__attribute__((weak)) int ${name}(void) { return 0; }\n`);
    const sources = [fixture('musl-host.c'), write(join(folder, 'stubs.c'), stubs.join(''))];
    const headers = join(projectRoot, 'node_modules/node-api-headers/include');
    const host = join(folder, 'host');
    const flags = ['-target', target.triple, '-O2', '-dynamic', '-rdynamic', `-I${headers}`];
    run(['zig', 'cc', ...flags, ...sources, '-o', host]);

    let command = [host, installed(target.file)];
    if (target.arch === process.arch) {
      needsPrograms(context, `/lib/ld-musl-${target.machine}.so.1`);
    } else {
      needsPrograms(context, `qemu-${target.machine}-static`);
      command = [
        `qemu-${target.machine}-static`,
        '-L',
        needsPlatform(context, target.arch),
        ...command,
      ];
    }
    const own = createRequire(import.meta.url)(
      installed(`prebuilds/linux-${process.arch}/hoststate.glibc.node`),
    );
    expect(run(command).split('\n')).toEqual(expect.arrayContaining(Object.keys(own)));
    expect(run([...command, 'fail'])).toBe('thrown\n');
  });

  test.for(targets)('$name is what is picked there', ({ arch, libc, file }) => {
    const pick = `Object.defineProperty(process, 'arch', { value: '${arch}' });
      process.dlopen = (_, file) => { console.log(file); process.exit(); };
      require('hoststate/mount').listMounts();`;
    const options = { cwd: project, env: { LIBC: libc } };
    expect(run([process.execPath, '-e', pick], options)).toBe(`${installed(file)}\n`);
  });
});

describe('the main job', () => {
  beforeEach((context) => {
    needsPrograms(context, 'zig');
    needsNamespace(context);
  });
  const prebuilt = (arch) => `node_modules/hoststate/prebuilds/linux-${arch}/hoststate.glibc.node`;

  /** Installs where PATH has nothing but node, npm and sh. */
  function installAndRun(node) {
    const cwd = emptyProject(onTestFinished);
    const PATH = join(cwd, 'bin');
    mkdirSync(PATH);
    const npm = realpathSync(run(['sh', '-c', 'command -v npm']).trim());
    for (const [name, path] of Object.entries({ node, npm, sh: '/bin/sh' })) {
      symlinkSync(path, join(PATH, name));
    }
    const printed = run([...NPM_INSTALL, '--foreground-scripts', tarball], { cwd, env: { PATH } });
    expect(printed).not.toContain('> hoststate');
    expect(existsSync(join(cwd, 'node_modules/hoststate/build'))).toBe(false);
    expectCommandConverges(cwd, PATH);
    const ran = runMainJob(cwd, ['env', `PATH=${PATH}`, 'node']);
    expect(ran.addon).toBe(join(cwd, prebuilt(process.arch)));
    return ran;
  }

  test('runs on this Node with no compiler on PATH', () => {
    expect(installAndRun(process.execPath).node).toBe(process.versions.node);
  });

  test('runs on the newest Node with no compiler on PATH', (context) => {
    const { node } = installAndRun(join(needsPlatform(context, 'newest'), 'bin/node'));
    expect(Number.parseInt(node, 10)).toBeGreaterThanOrEqual(24);
  });

  test(`runs on Node 20 and glibc ${GLIBC_FLOOR}`, (context) => {
    const folder = needsPlatform(context, 'oldest');
    const libraries = join(folder, 'x86_64-conda-linux-gnu/sysroot/lib64');
    const loader = [join(libraries, 'ld-linux-x86-64.so.2'), '--library-path', libraries];
    expect(runMainJob(project, [...loader, join(folder, 'bin/node')])).toMatchObject({
      addon: join(project, prebuilt('x64')),
      node: expect.stringMatching(/^20\./),
      glibc: GLIBC_FLOOR,
    });
  });

  const EMULATED = [
    { arch: 'arm64', qemu: 'aarch64', loader: 'aarch64.so.1', libraries: 'aarch64-linux-gnu' },
    { arch: 'arm', qemu: 'arm', loader: 'armhf.so.3', libraries: 'arm-linux-gnueabihf' },
  ];

  function emulatedNode(context, { arch, qemu, loader, libraries }) {
    needsPrograms(context, `qemu-${qemu}-static`);
    // Not with -L, under which opening / gives that folder. Debian's Node has parts in /usr/share.
    const script = `mount --bind "$0/usr/share" /usr/share
      exec qemu-${qemu}-static "$0/lib/ld-linux-${loader}" \\
        --library-path "$0/lib/${libraries}" "$0/usr/bin/node" "$@"`;
    return ['sh', '-ec', script, needsPlatform(context, arch)];
  }

  test.for(EMULATED)('runs on $arch, under qemu-user', (platform, context) => {
    expect(runMainJob(project, emulatedNode(context, platform))).toMatchObject({
      addon: join(project, prebuilt(platform.arch)),
      arch: platform.arch,
    });
  });

  test('has files over 4 GB and times past 2038 on 32 bits', (context) => {
    copyFileSync(fixture('large-values.mjs'), join(project, 'large-values.mjs'));
    const node = emulatedNode(context, EMULATED[1]);
    expect(run([namespace, ...node, 'large-values.mjs'], { cwd: project })).toBe('held\n');
  });

  test.for([
    ['half thumb fastmult vfp edsp java tls', /^ERR_ADDON_LOAD .*no binary for this machine/],
    ['half thumb fastmult vfp edsp neon vfpv3 tls', /prebuilds\/linux-arm\/hoststate/],
  ])('is given the binary for arm only with NEON: %s', ([features, printed]) => {
    const cpuinfo = write(join(project, 'cpuinfo'), `processor\t: 0\nFeatures\t: ${features}\n`);
    const pick = `Object.defineProperty(process, 'arch', { value: 'arm' });
      process.dlopen = (_, file) => { console.log(file); process.exit(); };
      require('hoststate/mount').listMounts().catch((error) => console.log(error.code, error.message));`;
    const bound = ['sh', '-ec', 'mount --bind "$0" /proc/cpuinfo; exec "$@"', cpuinfo];
    expect(run([namespace, ...bound, process.execPath, '-e', pick], { cwd: project })).toMatch(
      printed,
    );
  });
});
