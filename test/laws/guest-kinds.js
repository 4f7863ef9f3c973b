// The kinds that need a machine of their own, for swap or for systemd. kinds.js says what a kind has.
import { execFileSync, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { attempt, cat } from '../interference/files.js';
import { isLineFor } from './kinds.js';
import { ROOT } from './snapshot.js';

const DISK = '/mnt/disk';
const AREAS = ['f', 'new'];
const nameOf = (path) => path.split('/').at(-1);

function makeDisk() {
  const script = `mkdir ${DISK}; truncate -s 8M ${DISK}.img; mke2fs -q -t ext4 ${DISK}.img
    mount ${DISK}.img ${DISK}; truncate -s 64K ${DISK}.area; mkswap ${DISK}.area`;
  execFileSync('sh', ['-ec', script], { stdio: 'pipe' });
}

/** By their own names: /proc/swaps has those of a bind that may be gone. */
export function turnOffAreas() {
  spawnSync(
    'swapoff',
    AREAS.map((name) => `${DISK}/${name}`),
  );
}

/** Two swap files in `disk`, of which the first is in use. */
const areas = {
  async reset({ mounter }) {
    if (!fs.existsSync(DISK)) makeDisk();
    turnOffAreas();
    for (const name of fs.readdirSync(DISK)) fs.rmSync(`${DISK}/${name}`, { recursive: true });
    fs.chmodSync(DISK, 0o755);
    fs.chownSync(DISK, 0, 0);
    for (const name of AREAS)
      fs.writeFileSync(`${DISK}/${name}`, fs.readFileSync(`${DISK}.area`), { mode: 0o600 });
    fs.mkdirSync(`${ROOT}/disk`);
    await mounter.bind(DISK, `${ROOT}/disk`);
    execFileSync('swapon', ['--priority=1', `${ROOT}/disk/${AREAS[0]}`]);
  },
  read() {
    const rows = cat('/proc/swaps').trim().split('\n').slice(1);
    const columns = rows.map((row) => row.split(/\s+/));
    // The kernel numbers the areas without a priority as they come.
    return Object.fromEntries(
      columns.map((row) => [`swap ${nameOf(row[0])}`, String(Math.max(row[4], -1))]),
    );
  },
};

const swap = {
  weight: 8,
  paths: ['source'],
  readsPath: true,
  part: areas,
  draw: (d) => ({
    source: d.use(`disk/${d.pick(AREAS)}`),
    priority: d.sometimes(2, d.pick([1, 2])),
    persist: d.oneIn(2),
  }),
  holds({ source, priority, persist }, host) {
    const found = host.values[`swap ${nameOf(source)}`];
    const hasLine = host.fstabLines().some(({ key }) => key === host.resolve(source).real);
    return found !== undefined && String(priority ?? found) === found && (!persist || hasLine);
  },
  allows: ({ source, persist }, difference, place, run) =>
    (difference.to && difference.at === `swap ${nameOf(source)}`) ||
    (persist && isLineFor(place.real, difference, run)),
  salt: ({ source, ...same }) => ['mount.swap', { ...same, name: source }],
};

const UNITS = ['laws-a', 'laws-b'];
const CONFIG = '/etc/systemd/system';
const PACKAGED = '/usr/local/lib/systemd/system';
const systemctl = (...args) => spawnSync('systemctl', args, { encoding: 'utf8' }).stdout;
const wantOf = (unit) => `${CONFIG}/multi-user.target.wants/${unit}.service`;
const targetOf = (path) => attempt(() => fs.readlinkSync(path));

/** Two units, of which the first is enabled and running. */
const units = {
  reset() {
    fs.mkdirSync(PACKAGED, { recursive: true });
    for (const unit of UNITS) {
      const text = `[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n`;
      fs.writeFileSync(`${PACKAGED}/${unit}.service`, text);
      for (const path of [wantOf(unit), `${CONFIG}/${unit}.service`, `${CONFIG}/${unit}.service.d`])
        fs.rmSync(path, { recursive: true, force: true });
    }
    systemctl('enable', '--now', UNITS[0]);
    systemctl('stop', UNITS[1]);
  },
  read() {
    const activity = systemctl('is-active', ...UNITS).split('\n');
    const values = UNITS.flatMap((unit, index) => [
      [`${unit} running`, activity[index] === 'active'],
      [`${unit} enabled`, targetOf(wantOf(unit)) !== undefined],
      [`${unit} masked`, targetOf(`${CONFIG}/${unit}.service`) === '/dev/null'],
      [`${unit} drop-in`, cat(`${CONFIG}/${unit}.service.d/laws.conf`)?.match(/Nice=(\d)/)[1]],
    ]);
    return Object.fromEntries(values.map(([key, value]) => [key, String(value)]));
  },
};

/** `goal(fields)` has the values that the state declares for its unit. */
function service(goal, saltName, more = () => ({})) {
  const wanted = (fields) =>
    Object.entries(goal(fields))
      .filter(([, value]) => value !== undefined)
      .map(([key, value]) => [`${fields.unit.split('.')[0]} ${key}`, String(value)]);
  return {
    weight: 2,
    paths: [],
    part: units,
    draw: (d) => ({ unit: d.pick(UNITS) + d.pick(['', '.service']), ...more(d) }),
    holds: (fields, host) => wanted(fields).every(([key, value]) => host.values[key] === value),
    allows: (fields, { at, to }) =>
      wanted(fields).some(([key, value]) => at === key && to.value === value),
    salt:
      saltName && (({ unit, enabled }) => [`service.${saltName}`, { name: unit, enable: enabled }]),
  };
}

const drawEnabled = (d) => ({ enabled: d.sometimes(2, d.oneIn(2)) });

export const guestKinds = {
  swap,
  unitFile: service(
    ({ sections }) => ({ 'drop-in': sections.Service.Nice }),
    undefined,
    (d) => ({ dropIn: 'laws', sections: { Service: { Nice: d.pick([1, 2]) } } }),
  ),
  serviceRunning: service(({ enabled }) => ({ running: true, enabled }), 'running', drawEnabled),
  serviceStopped: service(({ enabled }) => ({ running: false, enabled }), 'dead', drawEnabled),
  serviceEnabled: service(() => ({ enabled: true }), 'enabled'),
  serviceDisabled: service(() => ({ enabled: false }), 'disabled'),
  serviceMasked: service(() => ({ masked: true }), 'masked'),
  serviceUnmasked: service(() => ({ masked: false }), 'unmasked'),
};
