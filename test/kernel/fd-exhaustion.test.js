// A process that has no free fd for a moment.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { projectRoot, scratch } from '../beds/kernel.js';
import { runScript } from '../beds/mounts.js';

const PRELUDE = `
  import fs from 'node:fs';
  import { loadStates } from '${projectRoot}lib/sls.js';
  import { watch } from '${projectRoot}lib/watch.js';
  async function starved(free, work) {
    const fds = [];
    try { for (;;) fds.push(fs.openSync('/dev/null')); } catch {}
    for (const fd of fds.splice(0, free)) fs.closeSync(fd);
    try { await work(); } catch {}
    for (const fd of fds) fs.closeSync(fd);
  }
  const until = async (holds) => { while (!holds()) await new Promise((r) => setTimeout(r, 5)); };`;
const withFewFds = (code) =>
  runScript(PRELUDE + code, ['timeout', '60', 'prlimit', '--nofile=128']);

const WORK = {
  'a file with a diff': [
    `fs.writeFileSync(root + '/f', 'old', { flag: 'w' });`,
    `(await h.apply([h.file({ path: root + '/f', contents: 'new' })])).results[0].changes[0].diff`,
    expect.stringContaining('+new'),
  ],
  keep: [
    '',
    `h.keep([h.directory({ path: root + '/d' })]).then((k) => k.close().then(() => k.report.ok))`,
    true,
  ],
  'a Salt file with Jinja and an anchor': [
    `fs.writeFileSync(root + '/a.sls', '/{{ 1 + 1 }}:\\n  file.directory:\\n    - mode: &m 750\\n');`,
    `(await loadStates(root + '/a.sls'))[0].name`,
    '/2',
  ],
  'a glob': ['', `watch(root, { ignore: ['*.x'] }).then((w) => w.close()).then(() => 1)`, 1],
  canMount: ['', `Array.isArray((await m.canMount('nfs')).missing)`, true],
};

const cases = Object.keys(WORK).flatMap((name) => [0, 1, 2].map((free) => [name, free]));
test.for(cases)('%s works after a first try with %i free fds', ([name, free]) => {
  const [prepare, work, expected] = WORK[name];
  const outcome = withFewFds(`
    const root = '${scratch()}';
    await h.apply([h.directory({ path: root })]);
    const work = async () => ${work};
    ${prepare}
    await starved(${free}, work);
    ${prepare}
    console.log(JSON.stringify(await work()));`);
  expect(outcome).toEqual(expected);
});

test.for([0, 1, 2, 3])('a kept file is repaired after a repair that had %i free fds', (free) => {
  const path = `${scratch()}/f`;
  writeFileSync(path, 'right');
  withFewFds(`
    const keeper = await h.keep([h.file({ path: '${path}', contents: 'right' })]);
    let hasTried = false;
    keeper.on('result', () => { hasTried = true; });
    const isRight = () => fs.readFileSync('${path}', 'utf8') === 'right';
    fs.writeFileSync('${path}', 'wrong');
    await starved(${free}, () => until(() => hasTried));
    await until(isRight);
    await keeper.close();
    console.log(0);`);
  expect(readFileSync(path, 'utf8')).toBe('right');
});

test.for([0, 1, 4])('a keeper whose first call had %i free fds converges', (free) => {
  const root = scratch();
  const converged = withFewFds(`
    const states = [
      h.mounted({ target: '${root}/m', fstype: 'tmpfs', persist: true, createTarget: true }),
      h.file({ path: '${root}/f', contents: 'text' }),
    ];
    const start = () => h.keep(states, { fstab: '${root}/fstab', retryMs: 10 });
    let keeper;
    await starved(${free}, async () => { keeper = await start(); });
    keeper ??= await start();
    await until(() => keeper.status().converged);
    await keeper.close();
    console.log(fs.readFileSync('${root}/f', 'utf8') === 'text');`);
  expect(converged).toBe(true);
});

test('a lazy load works while the same chunk is being imported', () => {
  const statuses = runScript(`
    const importing = import('${projectRoot}lib/systemd.js');
    const codes = new Set();
    let done = false;
    importing.then(() => { done = true; });
    do {
      const { results } = await h.apply([h.serviceRunning({ unit: 'a' })], { dryRun: true });
      codes.add(results[0].error.code);
    } while (!done && await new Promise((r) => setImmediate(r, true)));
    console.log(JSON.stringify([...codes]));`);
  expect(statuses).toEqual(['ERR_NO_SYSTEMD']);
});

test('no chunk of lib/ has a plain import() of a fixed name', () => {
  const folder = `${projectRoot}lib/chunks`;
  const hasOne = (name) =>
    /(?<!importLazily\("[^"]+", \(\) =>)[^.#\w]import\("/.test(
      readFileSync(`${folder}/${name}`, 'utf8'),
    );
  expect(readdirSync(folder).filter(hasOne)).toEqual([]);
});
