// The journal's filters, with journalctl as the judge.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { before, test } from 'node:test';
import { openHost } from 'hoststate';
import { journal } from 'hoststate/systemd';
import { randomFrom, runs, seed } from '../beds/seeds.js';
import { makeBed, patient, rejection } from './bed.js';

const bed = makeBed();
const random = randomFrom(seed);
const pick = (list) => list[random(list.length)];
const [unit, other] = [bed.name('a.service'), bed.name('b.service')];
const TAGS = ['one', 'two', 'three'].map((tag) => `${bed.prefix}-${tag}`);
const OURS = `BED=${bed.prefix}`;
const CORE_DUMP = 'MESSAGE_ID=fc2e22bc6ee647b6b90729ab34a250b1';
const log = (...fields) => execFileSync('logger', ['--journald'], { input: fields.join('\n') });
const sync = () => execFileSync('journalctl', ['--sync']);

async function read(options) {
  const entries = [];
  for await (const entry of journal({ ...patient, ...options })) entries.push(entry);
  return entries;
}

async function compare(options, args) {
  const { stdout } = spawnSync(
    'journalctl',
    ['-q', '-o', 'json', '--output-fields=PRIORITY', ...args],
    { encoding: 'utf8' },
  );
  const judged = stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line).__CURSOR);
  assert.deepEqual(
    (await read(options)).map(({ cursor }) => cursor),
    judged,
    args.join(' '),
  );
  return judged.length;
}

let times;
before(async () => {
  const about = [
    `OBJECT_SYSTEMD_UNIT=${unit}`,
    `COREDUMP_UNIT=${unit}\n${CORE_DUMP}`,
    `UNIT=${unit}`,
    `COREDUMP_UNIT=${other}`,
    `OBJECT_SYSTEMD_UNIT=${other}`,
  ];
  for (let at = 0; at < 20; at++) {
    const fields = [
      `SYSLOG_IDENTIFIER=${pick(TAGS)}`,
      `PRIORITY=${random(7) + 1}`,
      `COLOUR=${pick(['red', 'a=é b'])}`,
    ];
    log(`MESSAGE=entry ${at}`, OURS, about[at % about.length], `SIZE=${random(2)}`, ...fields);
  }
  sync();
  times = (await read({}))
    .filter(({ fields }) => fields.BED === bed.prefix)
    .map(({ time }) => time);
});

test('units also gives core dumps and what was logged about a unit', async () => {
  assert.equal(await compare({ units: unit }, ['-u', unit]), 8);
  assert.equal(await compare({ units: `${bed.prefix}-*` }, ['-u', `${bed.prefix}-*`]), 12);
});

test('random filters give the entries of journalctl', async () => {
  const asTime = (ms) => `@${(ms / 1000).toFixed(6)}`;
  const bootId = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  // Each gives its option, and the arguments that say the same.
  const filters = [
    () => ((units) => [{ units }, ['-u', units]])(pick([unit, other, `${bed.prefix}-?.service`])),
    () =>
      ((tags) => [{ identifier: tags }, tags.flatMap((tag) => ['-t', tag])])([
        pick(TAGS),
        pick(TAGS),
      ]),
    () => ((priority) => [{ priority }, ['-p', String(priority)]])(3 + random(5)),
    () =>
      ((boot) => [{ boot }, [`--boot=${String(boot).replaceAll('-', '')}`]])(pick([0, 1, bootId])),
    () => ((since) => [{ since }, ['-S', asTime(since)]])(times[random(8)]),
    () => ((until) => [{ until }, ['-U', asTime(until)]])(times[8 + random(12)]),
  ];
  const matches = [
    [OURS, [OURS]],
    [
      { BED: bed.prefix, SIZE: [0, 1], COLOUR: 'a=é b' },
      [OURS, 'SIZE=0', 'SIZE=1', 'COLOUR=a=é b'],
    ],
    ((words) => [words, words])([OURS, 'SIZE=0', '+', OURS, 'COLOUR=red']),
  ];
  let found = 0;
  for (let round = 0; round < runs(20); round++) {
    const [match, words] = pick(matches);
    const chosen = filters.filter(() => random(5) < 2).map((draw) => draw());
    const options = Object.assign({ match }, ...chosen.map(([option]) => option));
    found += await compare(options, [...chosen.flatMap(([, args]) => args), ...words]);
  }
  assert.ok(found > 20);
  assert.match((await rejection(read({ boot: -5 }))).message, /boot is -5/);
  const last = await read({ match: OURS, until: times[9], lines: 2, follow: true });
  assert.deepEqual(
    last.map(({ message }) => message),
    ['entry 8', 'entry 9'],
  );
  assert.deepEqual(
    await read({ match: OURS, lines: 0, follow: true, until: Date.now() + 200 }),
    [],
  );
});

test('a field that cannot be decoded is left out', async (t) => {
  log('MESSAGE=damaged', `DAMAGED=${bed.prefix}`, 'LATER=field');
  log(`MESSAGE=after ${bed.prefix}`);
  sync();
  const root = `${bed.scratch}/root`;
  const machine = readFileSync('/etc/machine-id', 'utf8').trim();
  const folder = `${root}/var/log/journal/${machine}`;
  for (const from of ['/run', '/var']
    .map((top) => `${top}/log/journal/${machine}`)
    .filter(existsSync))
    cpSync(from, folder, { recursive: true });
  let damaged = 0;
  for (const name of readdirSync(folder)) {
    const bytes = readFileSync(`${folder}/${name}`);
    const payload = bytes.indexOf(`DAMAGED=${bed.prefix}`);
    if (payload < 0) continue;
    // The flags of its object, whose header is longer in a compact file, now name two compressions.
    bytes[payload - (bytes[12] & 16 ? 72 : 64) + 1] = 3;
    writeFileSync(`${folder}/${name}`, bytes);
    damaged++;
  }
  assert.equal(damaged, 1);
  const host = await openHost({ root, ...patient });
  t.after(() => host.close());
  const entries = await read({ host, since: times.at(-1) });
  const { fields } = entries.find(({ message }) => message === 'damaged');
  assert.deepEqual([fields.DAMAGED, fields.LATER], [undefined, 'field']);
  assert.ok(entries.some(({ message }) => message === `after ${bed.prefix}`));
});

test('following gives new entries after the clock has stepped back', async (t) => {
  const step = (seconds) => execFileSync('date', ['-s', `@${Date.now() / 1000 + seconds}`]);
  const units = other;
  const entries = journal({
    units,
    lines: 0,
    follow: true,
    signal: AbortSignal.timeout(patient.timeoutMs),
  });
  step(-3600);
  t.after(() => step(3600));
  log('MESSAGE=new', `OBJECT_SYSTEMD_UNIT=${other}`);
  const { value } = await entries.next();
  await entries.return();
  assert.equal(value?.message, 'new');
});
