import { expect, test } from 'vitest';
import { runScript, site } from '../beds/mounts.js';

test('with no /proc, the states fail with the cause and the process goes on', () => {
  const { root, dir, fstab } = site();
  const withoutProc = ['unshare', '-m', 'sh', '-c', 'mount -t tmpfs none /proc && exec "$@"', 'sh'];
  const { report, rejections } = runScript(
    `const rejections = [];
    process.on('unhandledRejection', (error) => rejections.push(String(error)));
    let failures = 0;
    const states = [
      h.mounted({ target: '${dir('m')}', source: 'tmpfs', fstype: 'tmpfs', persist: true }),
      h.unmounted({ target: '${dir('u')}' }),
      h.directory({ path: '${root}/d' }),
      h.file({ path: '${fstab}', mode: 0o600 }),
    ];
    const onResult = ({ status }) => { failures += status === 'failed'; };
    const keeper = await h.keep(states, { fstab: '${fstab}', retryMs: 5, probeIntervalMs: 5, onResult });
    while (!keeper.report.ok && failures < 10) await new Promise((go) => setTimeout(go, 5));
    await keeper.close();
    console.log(JSON.stringify({ report: keeper.report, rejections }));`,
    withoutProc,
  );
  expect(rejections).toEqual([]);
  expect(report.results.map(({ status, comment }) => [status, comment])).toEqual(
    Array(4).fill(['failed', expect.stringMatching(/^open \/proc.*mountinfo failed/)]),
  );
});
