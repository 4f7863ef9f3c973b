// The mounts that ask the kernel what options mean must keep no other filesystem in use.
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { needsPrograms, sh } from '../beds/kernel.js';
import { loopDevice, runScript, site } from '../beds/mounts.js';

// Mounts and unmounts a disk until its input ends. Each time it prints how often it did, and how often
// the filesystem outlived the unmount. An exclusive open would also count any prober on this machine.
const NEIGHBOUR = `
import ctypes, os, select, sys, time
libc, (device, point) = ctypes.CDLL(None), map(os.fsencode, sys.argv[1:])
superblock = b'/sys/fs/ext4/' + os.path.basename(device)
tries = busy = 0
while not select.select([0], [], [], 0)[0]:
    assert libc.mount(device, point, b'ext4', 1, None) == 0
    assert os.path.exists(superblock)
    time.sleep(0.001)
    assert libc.umount2(point, 0) == 0
    tries += 1
    busy += os.path.exists(superblock)
    print(tries, busy, flush=True)`;

test.for(['this kernel', 'a kernel that can only copy a namespace'])(
  'dry runs keep no disk busy, on %s',
  (kernel, context) => {
    needsPrograms(context, 'strace');
    const { root, dir, image } = site();
    const device = loopDevice(image(context, 'ext4'));
    writeFileSync(`${root}/neighbour.py`, NEIGHBOUR);
    sh('mount -t proc -o hidepid=2 proc "$1"', dir('proc'));
    // Many mounts make a copy of the namespace last long enough to be met.
    sh(
      'cd "$1"; mount -t tmpfs many .; cd "$1"; for n in $(seq 9); do mkdir $n; mount --rbind . $n; done',
      dir('many'),
    );
    const refusing = [
      'strace',
      '-f',
      '--seccomp-bpf',
      '-o/dev/null',
      '--trace=open_tree',
      '--inject=open_tree:error=EINVAL',
    ];
    const [outcomes, tries, busy] = runScript(
      `import { spawn } from 'node:child_process';
      import { once } from 'node:events';
      import { createInterface } from 'node:readline';
      const outcomes = new Set();
      const ask = async (gid) => {
        const state = h.mounted({ target: '${root}/proc', fstype: 'proc', options: gid ? 'hidepid=2,gid=' + gid : 'hidepid=2' });
        const [{ status, warnings = [] }] = (await h.apply([state], { dryRun: true, runDir: '${root}/run' })).results;
        outcomes.add([status, ...warnings].join());
      };
      await ask(0);
      const child = spawn('python3', ['${root}/neighbour.py', '${device}', '${dir('disk')}'], { stdio: ['pipe', 'pipe', 'inherit'] });
      const closed = once(child, 'close');
      let counts;
      const lines = createInterface(child.stdout).on('line', (line) => { counts = line.split(' ').map(Number); });
      await once(lines, 'line');
      // Also until the neighbour has had a turn beside them.
      for (let gid = 1; gid < 60 || (counts[0] < 2 && child.exitCode === null); gid++) await ask(gid);
      child.stdin.end();
      [process.exitCode] = await closed;
      console.log(JSON.stringify([[...outcomes], ...counts]));`,
      kernel === 'this kernel' ? [] : refusing,
    );
    expect({ outcomes, busy }).toEqual({ outcomes: ['unchanged', 'would-change'], busy: 0 });
    expect(tries).toBeGreaterThan(1);
  },
);
