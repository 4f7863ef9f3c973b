// The recipes of the manual, with only their names and addresses replaced. Where one has two
// spellings, the SLS is applied first, and the program must then find nothing to change.
import assert from 'node:assert/strict';
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { ensure, keep } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { makeBed, runModule, until } from '../systemd/bed.js';
import { detach, exportShare, patient, projectRoot, sh, shownAt, startServer } from './nfs-bed.js';

const bed = makeBed();
const fstab = `${bed.scratch}/fstab`;
const options = { ...patient, fstab, runDir: `${bed.scratch}/run` };
const page = readFileSync(`${projectRoot}docs/recipes.md`, 'utf8');

function recipe(name, replacements) {
  let [text] = page.match(new RegExp(`(#|//) ${name}\n.*?(?=\`\`\`)`, 's'));
  for (const [from, to] of Object.entries(replacements)) {
    assert.ok(text.includes(from), `${name} has no ${from}`);
    text = text.replaceAll(from, to);
  }
  return text;
}

async function applySls(name, replacements) {
  const path = bed.write(`${bed.scratch}/${name}`, recipe(name, replacements));
  return ensure(await loadStates(path), options);
}

const printedBy = async (program) => (await runModule(program, { timeout: 300_000 })).stdout;
const lineOf = (target) =>
  sh('findmnt -nr -F "$1" -o SOURCE,FSTYPE,OPTIONS -M "$2"', fstab, target);

test('an NFS share', async (t) => {
  startServer();
  const { source } = exportShare(t);
  const target = `/mnt/${bed.name('media')}`;
  t.after(() => detach(target));
  const service = bed.logger();
  const names = { '/srv/media': target, 'nas.example:/media': source, 'media-app': service.unit };
  await applySls('share.sls', names);
  assert.match(shownAt(target).superOptions, /\bvers=4\.2\b/);
  assert.equal(lineOf(target), `${source} nfs vers=4.2,nofail\n`);
  const program = recipe('share.mjs', { ...names, '})]);': `})], ${JSON.stringify(options)});` });
  const ending = 'console.log(keeper.report.ok, keeper.report.changed); await keeper.close();';
  assert.equal(await printedBy(program + ending), 'true false\n');
  assert.deepEqual(service.lines(), ['start']);
});

test('a disk with a directory', async (t) => {
  const label = `recipe${process.pid}`;
  const make = 'truncate -s 8M "$1"; mkfs.ext4 -q -L "$2" "$1"; losetup --find --show "$1"';
  const device = sh(make, `${bed.scratch}/disk`, label).trim();
  const target = `/mnt/${bed.name('data')}`;
  t.after(() => {
    detach(target);
    sh('losetup -d "$1"', device);
  });
  const names = { '/srv/data': target, 'LABEL=data': `LABEL=${label}` };
  await applySls('disk.sls', names);
  assert.equal(shownAt(target).source, device);
  assert.equal(lineOf(target), `LABEL=${label} ext4 noatime\n`);
  assert.equal(sh('stat -c "%U %a" "$1"', `${target}/uploads`), 'www-data 750\n');
  const program = recipe('disk.mjs', {
    ...names,
    'await ensure': 'const report = await ensure',
    '\n]);': `], ${JSON.stringify(options)}); console.log(report.changed);`,
  });
  assert.equal(await printedBy(program), 'false\n');
});

test('an application as a service', async (t) => {
  const app = bed.name('app');
  t.after(() => rmSync(`/srv/${app}`, { recursive: true }));
  bed.write(`/srv/${app}/main.js`, 'setInterval(() => {}, 1e6);');
  await applySls('app.sls', { app, '/usr/bin/node': process.execPath });
  const shown = ['ActiveState', 'MemoryMax', 'UnitFileState'].map((name) => bed.show(app, name));
  assert.deepEqual(shown, ['active', String(2 ** 28), 'enabled']);
});

test('a command after a change', async () => {
  const log = bed.log();
  const aliases = `${bed.scratch}/aliases`;
  const names = {
    '/usr/bin/newaliases': log.add('ran'),
    newaliases: bed.name('newaliases'),
    '/etc/aliases': aliases,
  };
  await applySls('aliases.sls', names);
  assert.ok(statSync(aliases).size > 0);
  assert.equal((await applySls('aliases.sls', names)).changed, false);
  assert.deepEqual(log.lines(), ['ran']);

  const path = `${bed.scratch}/aliases.sls`;
  const withOnChanges = { 'RemainAfterExit=yes': '', '- watch:': '- onchanges:' };
  for (const variant of [{}, withOnChanges]) {
    bed.write(path, recipe('aliases.sls', { ...names, ...variant }));
    const keeper = await keep(await loadStates(path), options);
    try {
      for (const edit of ['one', 'two']) {
        const runs = log.lines().length;
        writeFileSync(aliases, edit);
        await until(() => log.lines().length > runs, 'the command to run');
      }
    } finally {
      await keeper.close();
    }
    sh(`systemctl stop ${names.newaliases}`);
  }
});
