// Names come back as they were given, and passwords not at all.
import { readdirSync, symlinkSync } from 'node:fs';
import { inspect } from 'node:util';
import { directory, file, mounted, unmounted } from 'hoststate';
import { findHolders, findMount, mount } from 'hoststate/mount';
import { expect, test } from 'vitest';
import { background, site } from '../beds/mounts.js';

const NAME = 'caf\udce9';
const BYTES = Buffer.from('caf\xe9', 'latin1');

test('a name that is not UTF-8 round-trips through every state', async () => {
  const { dir, run, readFstab } = site();
  const path = `${dir('in')}/${NAME}`;
  const states = [
    directory({ path }),
    mounted({ target: path, fstype: 'tmpfs', persist: true }),
    directory({ path: `${path}/${NAME}/${NAME}`, mode: 0o700, parents: true }),
    file({ path: `${path}/file ${NAME}`, contents: 'text' }),
  ];
  const statuses = async () => (await run(states)).results.map((r) => r.error ?? r.status);
  expect(await statuses()).toEqual(Array(4).fill('changed'));
  expect(await statuses()).toEqual(Array(4).fill('unchanged'));
  expect(readdirSync(dir('in'), 'buffer')).toEqual([BYTES]);
  expect((await findMount(path)).target).toBe(path);

  symlinkSync(BYTES, `${dir('in')}/link`);
  const holder = await background('bash', ['-c', 'echo ready; read'], { cwd: `${dir('in')}/link` });
  expect([...(await findHolders(`${dir('in')}/link`))]).toMatchObject([{ kind: 'cwd', path }]);
  await holder.stop();
  const gone = await run([unmounted({ target: path, persist: true, removeTarget: true })]);
  expect([gone.ok, readdirSync(dir('in')), readFstab()]).toEqual([true, ['link'], '']);
});

test.for(['https://name:tr0ub4dor@host/path', '//name:tr0ub4dor@host/share'])(
  'the password of %s is in no error or report',
  async (source) => {
    const { dir, one } = site();
    const failure = async (fields, run) => (await one(mounted(fields), run)).error;
    const said = [];
    for (const fstype of ['auto', 'ext4', 'tmpfs', 'nfs', 'cifs', 'davfs', 'unheard-of']) {
      const fields = { target: dir('t'), source, fstype, options: 'nonsense', timeoutMs: 500 };
      said.push(await mount(fields).catch((error) => error));
      for (const run of [{}, { dryRun: true }, { preflight: false }]) {
        said.push(await failure({ ...fields, persist: true }, run).catch((error) => error));
      }
    }
    expect(said.filter((error) => !error?.code)).toEqual([]);
    expect(said.filter((error) => inspect(error, { depth: 9 }).includes('tr0ub'))).toEqual([]);
    const kept = await one(mounted({ target: dir('t'), source, fstype: 'tmpfs', persist: true }));
    expect(kept.error.message).toMatch(/is not written: the password in the source/);
    expect(JSON.stringify(kept)).not.toContain('tr0ub');
  },
);
