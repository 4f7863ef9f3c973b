import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { gzipSync } from 'node:zlib';
import { pathToBytes, tail } from 'hoststate/watch';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsRealRoot, openPaths, projectRoot, scratch, sh } from '../beds/kernel.js';
import { until } from './watch/support.js';

/** A tail that closes with the test. `texts` has its lines so far. */
async function follow(paths, options) {
  const lines = await tail(paths, options);
  onTestFinished(() => lines.close());
  const [all, errors] = [[], []];
  lines.on('lines', (batch) => {
    for (const line of batch) all.push(line);
  });
  lines.on('error', (error) => errors.push(error));
  const texts = () => all.map(({ line }) => line);
  const stop = async () => {
    await lines.commit();
    await lines.close();
  };
  return { lines, all, errors, texts, stop, gets: (...wanted) => until(texts).toEqual(wanted) };
}

function place() {
  const base = scratch();
  const run = (script) => sh(`cd "$1"; ${script}`, base);
  return { base, run, log: `${base}/app.log`, checkpoint: `${scratch()}/checkpoint` };
}

const openBelow = (base) =>
  openPaths().flatMap((path) => (path.startsWith(`${base}/`) ? path.slice(base.length + 1) : []));

describe('lines', () => {
  test('have their path and offset, and one without an end is held back', async () => {
    const { log, run } = place();
    run('printf "old\\nhal" >app.log');
    const { all, gets } = await follow(log);
    run('printf "f\\n\\nnext" >>app.log');
    await gets('half', '');
    run('printf " one\\n" >>app.log');
    await gets('half', '', 'next one');
    expect(all.map(({ path, offset }) => [path, offset])).toEqual(
      [4, 9, 10].map((at) => [log, at]),
    );
  });

  test('lose a byte order mark and CRLF, and keep bytes that are not UTF-8', async () => {
    const { log } = place();
    const latin1 = Buffer.from('caf\xe9', 'latin1');
    fs.writeFileSync(
      log,
      Buffer.concat([Buffer.from('\ufeffé😀\r\n'), latin1, Buffer.from('\nz\n')]),
    );
    const { all, gets } = await follow(log, { from: 'start' });
    await gets('é😀', 'caf\udce9', 'z');
    expect(pathToBytes(all[1].line)).toEqual(latin1);
    expect(all.map(({ offset }) => offset)).toEqual([3, 11, 16]);
  });

  test('past the limit are split between characters, even before they end', async () => {
    const { log, run } = place();
    run('printf "12345678\\r\\n1234567é9\\nabcdefghijklmnopqrs" >app.log');
    const { all, gets } = await follow(log, { from: 'start', maxLineBytes: 8 });
    await gets('12345678', '1234567', 'é9', 'abcdefgh', 'ijklmnop');
    run('echo >>app.log');
    await until(() => all.map(({ partial }) => partial === true)).toEqual(
      [0, 1, 0, 1, 1, 0].map(Boolean),
    );
  });

  test('longer than one read come whole, up to 1 MiB', async () => {
    const { log } = place();
    fs.writeFileSync(log, `${'a'.repeat(2 ** 20)}\n${'b'.repeat(2 ** 21 + 5)}\n`);
    const { all } = await follow(log, { from: 'start' });
    await until(() => all.map(({ line }) => line.length)).toEqual([2 ** 20, 2 ** 20, 2 ** 20, 5]);
  });

  test('are read no faster than they are taken', async () => {
    const { log } = place();
    fs.writeFileSync(log, `${'x'.repeat(99)}\n`.repeat(300_000));
    const bytesRead = () =>
      Number(/rchar: (\d+)/.exec(fs.readFileSync('/proc/self/io', 'utf8'))[1]);
    const lines = await tail(log, { from: 'start' });
    const before = bytesRead();
    let count = 0;
    for await (const batch of lines) {
      if (count === 0) {
        await new Promise((resolve) => setTimeout(resolve, 300));
        expect(bytesRead() - before).toBeLessThan(4e6);
      }
      count += batch.length;
      if (count >= 300_000) break;
    }
    expect(count).toBe(300_000);
  });
});

describe('while it runs', () => {
  test.each([
    ['renamed', 'mv app.log elsewhere'],
    ['deleted', 'rm app.log'],
  ])('a log that is %s is read until its writer leaves, and then closed', async (_, script) => {
    const { base, log, run } = place();
    const writer = fs.openSync(log, 'a');
    const { gets, errors } = await follow(log);
    run(`${script}; echo new >app.log`);
    await gets('new');
    fs.writeSync(writer, 'late\nno end');
    await gets('new', 'late');
    fs.closeSync(writer);
    await gets('new', 'late', 'no end');
    await until(() => openBelow(base)).toEqual(['app.log']);
    expect(errors).toEqual([]);
  });

  test('a truncation is noticed though the log has grown past its old size', async () => {
    const { log, run } = place();
    run('echo one >app.log');
    const { gets, errors } = await follow(log, { from: 'start' });
    await gets('one');
    run('echo two is longer >app.log');
    await gets('one', 'two is longer');
    expect(errors).toEqual([]);
  });

  test('a line that was held back comes when its log is truncated', async () => {
    const { log, run } = place();
    run('printf "a\\nunfinished" >app.log');
    const { gets, errors } = await follow(log, { from: 'start' });
    await gets('a');
    run('echo b >app.log');
    await gets('a', 'unfinished', 'b');
    expect(errors).toEqual([]);
  });

  test('it says so when a backlog is truncated away', async () => {
    const { log, run } = place();
    run('seq 2000000 >app.log');
    const lines = await tail(log, { from: 'start' });
    const codes = [];
    lines.on('error', ({ code }) => codes.push(code));
    for await (const batch of lines) {
      if (batch[0].line === '1') run('echo b >app.log');
      if (batch.at(-1).line === 'b') break;
    }
    expect(codes).toEqual(['ERR_LINES_LOST']);
  });

  test('it says so when lines that came while the loop was busy are truncated away', async () => {
    const { base, log, run } = place();
    run('seq 2000000 >big.log; : >app.log');
    const lines = await tail(`${base}/*.log`, { from: 'start' });
    onTestFinished(() => lines.close());
    const errors = [];
    lines.on('error', (error) => errors.push(error));
    const batches = lines[Symbol.asyncIterator]();
    run('echo a >>app.log');
    while (!(await batches.next()).value.some(({ line }) => line === 'a'));
    run('seq 2000000 >>big.log');
    // Nothing shows when the growth has been noticed, so it is tried until it has.
    await until(async () => {
      run('seq 100 >>app.log');
      await new Promise((resolve) => setTimeout(resolve, 100));
      if (errors.length === 0) run('echo $RANDOM >app.log');
      return errors[0];
    }).toMatchObject({ code: 'ERR_LINES_LOST', path: log });
  });

  test('no line is missed when a log is copied and gets its header again', async () => {
    const { log, run } = place();
    run('echo header >app.log');
    const { gets, texts } = await follow(log, { from: 'start' });
    await gets('header');
    run('sleep 0.02; echo row >>app.log; cp app.log app.log.1; printf "header\\nz\\n" >app.log');
    await until(() => texts().sort()).toEqual(['header', 'header', 'row', 'z']);
  });

  test.each(['mv', 'cp'])(
    'archives (%s, xz) of what was read are no lines, and no loss',
    async (how) => {
      const { base, run, checkpoint } = place();
      run('echo 0 >app.log');
      const open = () => follow(`${base}/app.log*`, { checkpoint, from: 'start' });
      const first = await open();
      await first.gets('0');
      for (const round of [1, 2, 3]) {
        const old = `app.log-2027010${round}`;
        run(`sleep 0.02; ${how} app.log ${old}; xz ${old}; echo ${round} >app.log`);
        await first.gets(...['0', '1', '2', '3'].slice(0, round + 1));
      }
      await first.stop();
      run('echo 4 >>app.log');
      const second = await open();
      await second.gets('4');
      expect([...first.errors, ...second.errors]).toEqual([]);
    },
  );

  test.each(['secret.log', '**/d/secret.*', 'BASE/d'])('!%s excludes', async (pattern) => {
    const { base, run } = place();
    run('mkdir d; echo no >d/secret.log; echo no >d/secret.log.1; echo 1 >a.log');
    const paths = [`${base}/**`, `!${pattern.replace('BASE', base)}`];
    const { gets } = await follow(paths, { from: 'start' });
    await gets('1');
    run('echo no >>d/secret.log; echo 2 >>a.log');
    await gets('1', '2');
    // A scan may still have a directory open.
    await until(() => openBelow(base)).toEqual(['a.log']);
  });

  test('the hole that a writer without O_APPEND leaves is skipped', async () => {
    const { log } = place();
    const writer = fs.openSync(log, 'w');
    onTestFinished(() => fs.closeSync(writer));
    const { gets } = await follow(log);
    fs.writeSync(writer, `${'a'.repeat(5000)}\n`);
    await gets('a'.repeat(5000));
    fs.truncateSync(log);
    fs.writeSync(writer, 'b\n');
    await gets('a'.repeat(5000), 'b');
  });

  test('rotations that pass unseen are read from the rotated files', async () => {
    const { log, run } = place();
    run('echo before >app.log.1; : >app.log');
    const { gets } = await follow(log);
    run(`sleep 0.02; mv app.log.1 app.log.3; echo a >>app.log; cp app.log app.log.2; gzip app.log.2
      echo b >app.log; cp app.log app.log.1; echo c >app.log`);
    await gets('a', 'b', 'c');
  });

  test('globs find later files and directories, which are read whole', async () => {
    const { base, run } = place();
    run('echo old >a.log');
    const { all } = await follow([`${base}/**/*.log`, `${base}/a.log`, `${base}/no/such/file`]);
    run(`mkdir -p d/e no/such dir.log; mkfifo fifo.log; echo 1 >>a.log; echo 2 >d/e/$'\\xff'.log
      echo 3 >no/such/file; echo no >.hidden.log; echo no >b.txt`);
    await until(() =>
      all.map(({ path, line }) => `${line} ${path.slice(base.length)}`).sort(),
    ).toEqual(['1 /a.log', '2 /d/e/\udcff.log', '3 /no/such/file']);
  });

  test('a file that is renamed, linked or rotated within a glob is read once', async () => {
    const { base, run } = place();
    run('echo 1 >a; ln -s a link; ln a hard');
    const { gets } = await follow(`${base}/*`, { from: 'start', checkpoint: `${base}/checkpoint` });
    await gets('1');
    run('rm hard link; mv a b; echo 2 >>b');
    await gets('1', '2');
    run('cp b b.1; gzip b.1; echo 3 >b');
    await gets('1', '2', '3');
    run('echo own log >b.7');
    await gets('1', '2', '3', 'own log');
  });

  test('a symlink is followed, also when its target is rotated or swapped', async () => {
    const { log, run } = place();
    run('mkdir pods; : >pods/0.log; ln -s pods/0.log app.log');
    const { gets } = await follow(log);
    run('echo 1 >>pods/0.log; mv pods/0.log pods/0.log.20270102-101010; echo 2 >pods/0.log');
    await gets('1', '2');
    run('echo 3 >pods/1.log; ln -sfn pods/1.log app.log');
    await gets('1', '2', '3');
  });

  test("another user's symlink is refused", async (context) => {
    needsRealRoot(context);
    const { base, log, run } = place();
    run('echo secret >secret; ln -s secret app.log; chown -h 1000 app.log; echo ok >b.log');
    await expect(tail(log)).rejects.toMatchObject({ code: 'ERR_UNSAFE_SYMLINK' });
    const { gets, errors } = await follow(`${base}/*.log`, { from: 'start' });
    await gets('ok');
    await until(() => errors.map(({ code }) => code)).toContain('ERR_UNSAFE_SYMLINK');
  });

  test('closing lets the filesystem go', async () => {
    const { base, run } = place();
    run('mkdir m; mount -n -t tmpfs none m; echo 1 >m/log');
    const { lines, gets } = await follow(`${base}/m/log`, { from: 'start' });
    await gets('1');
    await lines.close();
    execFileSync('umount', ['-n', `${base}/m`]);
    await expect(lines.commit()).rejects.toMatchObject({ code: 'ERR_WATCHER_CLOSED' });
  });
});

describe('a restart', () => {
  /** Handles the line "1", runs the script while nothing follows the log, and starts again. */
  async function restartAfter(script, options = {}, glob = 'app.log') {
    const { base, run, checkpoint } = place();
    run('echo before >app.log.1; echo 1 >app.log');
    const first = await follow(`${base}/${glob}`, { checkpoint, from: 'start', ...options });
    await first.gets('1');
    await first.stop();
    run(`sleep 0.02; mv app.log.1 app.log.9; ${script}`);
    return { run, ...(await follow(`${base}/${glob}`, { checkpoint, ...options })) };
  }

  test.each([
    ['nothing', 'echo 3 >>app.log; echo 4 >>app.log'],
    ['a rename', 'mv app.log app.log.old; printf "3\\n4\\n" >app.log'],
    ['two renames', 'mv app.log app.log.2; echo 3 >app.log.1; echo 4 >app.log'],
    ['dates', 'mv app.log app.log-20270101; echo 3 >app.log-20270102; echo 4 >app.log'],
    ['an extension', 'cp app.log app.2.log; echo 3 >app.1.log; echo 4 >app.log'],
    ['gzip', 'mv app.log app.log.2; echo 3 >app.log.1; gzip app.log.[12]; echo 4 >app.log'],
    [
      'half a gzip',
      'mv app.log app.log.1; gzip <app.log.1 | head -c 24 >app.log.1.gz; seq 3 4 >app.log',
    ],
    ['half a copy', 'seq 3 4 >>app.log; head -c 4 app.log >app.log.1'],
  ])('after %s goes on where it was', async (_, script) => {
    const { gets, errors } = await restartAfter(`echo 2 >>app.log; ${script}`);
    await gets('2', '3', '4');
    expect(errors).toEqual([]);
  });

  test.each(['', 'gzip app.log.1'])(
    'finds the copy of a log with a fixed header: %s',
    async (then) => {
      const script = `echo 2 >>app.log; cp app.log app.log.1; printf "1\\n3\\n" >app.log; ${then}`;
      const { gets, errors } = await restartAfter(script);
      await gets('2', '1', '3');
      expect(errors).toEqual([]);
    },
  );

  test.each([
    ['the log was empty', '', 'echo a | xz >app.log.1.xz', 1],
    ['an older one is readable', '1', 'mv app.log app.log.2; echo a | xz >app.log.1.xz', 1],
    ['it is no gzip file', '', 'echo damaged >app.log.1.gz', 1],
    ['it is empty', '', 'xz </dev/null >app.log.1.xz', 0],
  ])('tells once of lines in an archive where %s', async (_, text, script, count) => {
    const { log, run, checkpoint } = place();
    run(`echo old | xz >app.log.9.xz; echo ${text} | grep . >app.log || true`);
    await (await follow(log, { checkpoint })).stop();
    run(`sleep 0.02; ${script}`);
    for (const [line, errors] of [
      ['b', count],
      ['c', 0],
    ]) {
      run(`echo ${line} >>app.log`);
      const next = await follow(log, { checkpoint });
      await next.gets(line);
      await next.stop();
      expect(next.errors.map(({ code }) => code)).toEqual(Array(errors).fill('ERR_LINES_LOST'));
    }
  });

  // Made after the lines "one" and "two" of /mnt/tail-1/app.log were committed.
  test('goes on from a stored checkpoint of version 1', async () => {
    const { checkpoint } = place();
    const base = '/mnt/tail-1';
    fs.mkdirSync(base);
    onTestFinished(() => fs.rmSync(base, { recursive: true }));
    fs.copyFileSync(`${projectRoot}test/fixtures/tail-checkpoint-1`, checkpoint);
    fs.writeFileSync(`${base}/app.log.1`, 'one\ntwo\nthree\n');
    fs.writeFileSync(`${base}/app.log`, 'four\n');
    const { gets, errors } = await follow(`${base}/app.log`, { checkpoint });
    await gets('three', 'four');
    expect(errors).toEqual([]);
  });

  test('finds rotated files in olddir', async () => {
    const script = 'mkdir old; echo 2 >>app.log; gzip <app.log >old/app.log.1.gz; echo 3 >app.log';
    await (await restartAfter(script, { olddir: 'old' })).gets('2', '3');
  });

  test('follows a file to another name of the glob', async () => {
    const script = 'mkdir d; mv app.log d/b.log; echo 2 >>d/b.log';
    const { gets, errors } = await restartAfter(script, {}, '**/*.log');
    await gets('2');
    expect(errors).toEqual([]);
  });

  test('says so when the rest of a log is nowhere', async () => {
    const { gets, errors } = await restartAfter('rm app.log; seq 1 2 >app.log');
    await gets('1', '2');
    await until(() => errors.map(({ code }) => code)).toEqual(['ERR_LINES_LOST']);
  });

  test('reads a new file whole that has the inode number and the start of the old', async (context) => {
    needsRealRoot(context);
    const { base, run, checkpoint } = place();
    run(
      'truncate -s 8M image; mkfs.ext4 -q image; mkdir m; mount -n -o loop image m; seq 2 >m/log',
    );
    const first = await follow(`${base}/m/log`, { checkpoint, from: 'start' });
    await first.gets('1', '2');
    await first.stop();
    const { ino } = fs.statSync(`${base}/m/log`);
    run('sleep 0.02; rm m/log; seq 3 >m/log');
    expect(fs.statSync(`${base}/m/log`).ino).toBe(ino);
    await (await follow(`${base}/m/log`, { checkpoint })).gets('1', '2', '3');
  });

  test('repeats what was not committed, even before the first commit', async () => {
    const { log, run, checkpoint } = place();
    run('echo old >app.log');
    const first = await follow(log, { checkpoint });
    run('echo 1 >>app.log');
    await first.gets('1');
    await first.lines.close();
    await (await follow(log, { checkpoint })).gets('1');
  });

  test('has the lines that were read ahead of the last commit', async () => {
    const { log, run, checkpoint } = place();
    run('seq 300000 >app.log');
    const lines = await tail(log, { checkpoint, from: 'start' });
    let last;
    for await (const batch of lines) {
      last = Number(batch.at(-1).line);
      await lines.commit();
      break;
    }
    const { texts } = await follow(log, { checkpoint });
    await until(() => texts()[0]).toBe(String(last + 1));
  });

  test('keeps its place in a log whose mount was missing for a run', async () => {
    const { base, run, checkpoint } = place();
    run('mkdir disk m; echo 1 >disk/a.log; mount -n --bind disk m');
    const open = () => follow(`${base}/m/*.log`, { checkpoint, from: 'start' });
    const first = await open();
    await first.gets('1');
    await first.stop();
    run('umount -n m; echo under >m/b.log');
    const second = await open();
    await second.gets('under');
    await second.stop();
    run('echo 2 >>disk/a.log; mount -n --bind disk m');
    await (await open()).gets('2');
  });

  test('goes on past a gzip file that lacks lines which were read', async () => {
    const { log, run, checkpoint } = place();
    run('seq 2 >app.log');
    const first = await follow(log, { checkpoint, from: 'start' });
    await first.gets('1', '2');
    await first.stop();
    run('echo 1 | gzip >app.log.1.gz; rm app.log');
    for (const line of ['a', 'b']) {
      run(`echo ${line} >>app.log`);
      const next = await follow(log, { checkpoint });
      await next.gets(line);
      await next.stop();
    }
  });

  test('reads a rotated file that was still empty when it began', async () => {
    const { run, gets } = await restartAfter('mv app.log app.log.2; : >app.log.1; echo 3 >app.log');
    await gets('3');
    run('echo 2 >>app.log.1');
    await gets('3', '2');
  });

  test('reports a damaged gzip file, and goes on', async () => {
    const { log, run, checkpoint } = place();
    run('echo 1 >app.log');
    await (await follow(log, { checkpoint })).stop();
    const rest = Array.from({ length: 50_000 }, (_, index) => index + 1).join('\n');
    run('sleep 0.02; echo new >app.log');
    fs.writeFileSync(`${log}.1.gz`, gzipSync(rest).subarray(0, 50_000));
    const { texts, errors } = await follow(log, { checkpoint });
    await until(() => texts().at(-1)).toBe('new');
    expect(errors.map(({ code }) => code)).toEqual(['ERR_LINES_LOST']);
  });
});

describe('refused', () => {
  test.each([
    ['important', /can't be used as a checkpoint/],
    ['{"format":"hoststate-tail","version":2}', /has version 2/],
    ['{"format":"hoststate-tail","version":1,"startedMs":0,"logs":[{}]}', /path/],
  ])('the checkpoint %s, which stays as it is', async (text, message) => {
    const { log, checkpoint } = place();
    fs.writeFileSync(checkpoint, text);
    await expect(tail(log, { checkpoint })).rejects.toMatchObject({
      code: 'ERR_BAD_CHECKPOINT',
      message: expect.stringMatching(message),
    });
    expect(fs.readFileSync(checkpoint, 'utf8')).toBe(text);
  });

  test.each(['app.log', '*.log', 'link'])('a checkpoint that is the empty log %s', async (name) => {
    const { base, log, run } = place();
    run(': >app.log; ln -s app.log link');
    await expect(tail(`${base}/${name}`, { checkpoint: log })).rejects.toThrow('one of the logs');
    expect(fs.readFileSync(log, 'utf8')).toBe('');
  });

  test('a checkpoint that is in use', async () => {
    const { log, checkpoint } = place();
    await follow(log, { checkpoint });
    await expect(tail(log, { checkpoint })).rejects.toMatchObject({ code: 'EBUSY' });
  });

  test('a directory, a FIFO, a wrong option and no path', async () => {
    const { base, run } = place();
    run('mkdir d; mkfifo f');
    await expect(tail(`${base}/d`)).rejects.toMatchObject({ code: 'EISDIR' });
    await expect(tail(`${base}/f`)).rejects.toThrow('not a regular file');
    await expect(tail(`${base}/x`, { form: 'end' })).rejects.toThrow('did you mean from?');
    await expect(tail([])).rejects.toMatchObject({ code: 'ERR_INVALID_ARGUMENT' });
    expect(openBelow(base)).toEqual([]);
  });
});
