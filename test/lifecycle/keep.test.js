import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { projectRoot } from '../beds/kernel.js';
import { runScript, site } from '../beds/mounts.js';

test('a short soak ends converged, and its heap and fds do not grow', () => {
  const args = ['--expose-gc', `${projectRoot}test/lifecycle/soak.js`, '12', site().dir('soak')];
  const { converged, repairs, samples, atRest } = JSON.parse(execFileSync(process.execPath, args));
  expect([converged, repairs > 20]).toEqual([true, true]);
  expect(atRest.fds).toBeLessThanOrEqual(samples[0].fds + 8);
  expect(atRest.heapMb).toBeLessThan(samples[0].heapMb + 6);
});

test('keepers that are closed, and lists that are replaced, leave no fd or watch, and let the process end', () => {
  const { root, fstab } = site();
  const [before, kept, updated, after] = runScript(`
    import fs from 'node:fs';
    const states = (name) => [
      h.mounted({ target: '${root}/m', source: 'x', fstype: 'tmpfs', createTarget: true, persist: true }),
      h.directory({ path: '${root}/m/' + name }),
    ];
    const census = () => fs.readdirSync('/proc/self/fdinfo').flatMap((fd) => {
      try { return [fd, ...(fs.readFileSync('/proc/self/fdinfo/' + fd, 'utf8').match(/^inotify/gm) ?? [])]; } catch { return []; }
    }).length;
    const settled = async (most) => {
      for (let wait = 0; ; wait++) {
        const count = census();
        if (count <= most || wait === 1000) return count;
        await new Promise((go) => setTimeout(go, 10));
      }
    };
    await h.apply(states('first'), { fstab: '${fstab}' });
    const counts = [census()];
    for (let round = 0; round < 50; round++) await (await h.keep(states(round), { fstab: '${fstab}' })).close();
    await settled(counts[0]);
    // One that exists: a directory that the keeper makes gets its own watch a moment later.
    const keeper = await h.keep(states('first'), { fstab: '${fstab}' });
    counts.push(census());
    for (let round = 0; round < 50; round++) await keeper.update(states(round));
    counts.push(await settled(counts[1]));
    await keeper.close();
    console.log(JSON.stringify([...counts, await settled(counts[0])]));`);
  // A count can include an fd that a call has open at that moment, so a later one may be lower.
  expect(updated).toBeGreaterThan(after);
  expect(updated).toBeLessThanOrEqual(kept);
  expect(after).toBeLessThanOrEqual(before);
});
