// The texts and replies that network mounts are made from.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeText } from '../../src/base/text.js';
import { parseMountinfo } from '../../src/host/mountinfo.js';
import { findBan, moduleFor } from '../../src/mount/needs/drivers.js';
import { optionsField } from '../../src/mount/options.js';
import { parseCredentials } from '../../src/mount/types/cifs/credentials.js';
import { isOfType, typeToMount } from '../../src/mount/types/index.js';
import { parseNfsConfig, wordsFor } from '../../src/mount/types/nfs/config.js';
import { planNfs } from '../../src/mount/types/nfs/plan.js';
import { explainRefusal } from '../../src/mount/types/nfs/refusal.js';
import { encodeXdr, joinFragments, readReply } from '../../src/mount/types/nfs/rpc.js';
import { nfs } from '../../src/mount/types/nfs/rules.js';
import { readExports } from '../../src/mount/types/nfs/server.js';
import { parseCifsSource, parseNfsSource } from '../../src/mount/types/shares.js';
import { runs, seed } from '../beds/seeds.js';

const sampling = { seed, numRuns: runs(200) };
const check = (...parts) => fc.assert(fc.property(...parts), sampling);
const soup = (...pieces) =>
  fc
    .array(fc.oneof(fc.string({ unit: 'binary', maxLength: 4 }), fc.constantFrom(...pieces)))
    .map((all) => all.join(''));

// The ways in which an editor saves lines.
const saved = fc
  .tuple(
    fc.constantFrom('\n', '\r\n', '\r'),
    fc.constantFrom(
      (text) => Buffer.from(text),
      (text) => Buffer.from(`\ufeff${text}`),
      (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
      (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
    ),
  )
  .map(
    ([end, encode]) =>
      (lines) =>
        decodeText(encode(lines.join(end))),
  );

describe('nfsmount.conf', () => {
  const words = (text, host = 'h', target = '/m') => wordsFor(parseNfsConfig(text), host, target);

  it('gives the words of the sections that apply, the most specific last', () => {
    const text = `stray=1
      [ MountPoint "/m" ]
      Timeo = 3 ; the nearest wins
      [Server "H"]
      timeo=2
      Background=True
      Hard=False
      [ Server "other" ]
      retrans=9
      [ NFSMount_Global_Options ]
      timeo=1
      # sec=krb5
      Rsize=32k
      Ac=False
      NoLock=false
      Sloppy=False
      Sec='sys' trailing
      retry=$HOSTSTATE_RETRY
      port=$HOSTSTATE_UNSET
      proto=\\
        tcp
      [ broken
      wsize=1
      [environment]
      HOSTSTATE_RETRY=7`;
    expect(words(text).join()).toBe(
      'rsize=32768,noac,lock,sec=sys,retry=7,proto=tcp,bg,soft,timeo=3',
    );
  });

  it('reads what was written, however it is spaced, quoted and saved', () => {
    const gap = fc.constantFrom('', ' ', '\t ');
    const setting = fc.tuple(
      fc.stringMatching(/^[a-z]{2,8}$/),
      fc.nat(),
      gap,
      fc.constantFrom('', '"', "'"),
      fc.constantFrom('', ' # x=1', ';y'),
    );
    check(
      fc.uniqueArray(setting, { selector: ([key]) => key }),
      gap,
      saved,
      (settings, space, save) => {
        const lines = settings.map(
          ([key, value, pad, quote, comment]) =>
            `${pad}X${key.toUpperCase()}${pad}=${pad}${quote}${value}${quote}${comment}`,
        );
        const text = save([`[${space}server${space}"h"${space}]`, '', '# a=1', ...lines]);
        expect(words(text)).toEqual(settings.map(([key, value]) => `x${key}=${value}`));
        expect(words(text, 'other')).toEqual([]);
      },
    );
  });

  it('takes any text', () => {
    check(soup('\n', '[', ']', '"', '=', '$', '\\', '[Server "h"]\n', 'a=b'), (text) => {
      expect(words(text).filter((word) => /^=|\n/.test(word))).toEqual([]);
    });
  });
});

describe('credentials', () => {
  it('keep a password exactly, however the file is saved', () => {
    const password = fc.string({ unit: 'grapheme' }).filter((text) => !/[\0\r\n]/.test(text));
    check(password, fc.constantFrom('=', ' = '), saved, (secret, equals, save) => {
      const lines = [
        `  Username${equals}ann `,
        '# password=no',
        `password${equals}${secret}`,
        `workgroup${equals}W`,
      ];
      expect(parseCredentials(save(lines), '/c')).toEqual({
        username: 'ann',
        password: secret,
        domain: 'W',
      });
    });
  });

  it.for(['"ann"', "'ann'", 'ann  # checked', 'ann ; checked'])('refuse the user %s', (name) => {
    expect(() => parseCredentials(`password=x\nusername=${name}\n`, '/c')).toThrow(
      /^line 2 of \/c must hold the user name alone, without quotes or a comment$/,
    );
  });

  it.for(["o'neil", 'ann lee', 'ann#2', 'Desk #2'])('keep the user %s', (username) => {
    expect(parseCredentials(`username=${username}\n`, '/c')).toEqual({ username });
  });

  it('are never quoted in an error', () => {
    check(soup('\n', '\0', 'password=', 'hunter2', '='), (text) => {
      let outcome = 'read';
      try {
        parseCredentials(text, '/c');
      } catch (error) {
        outcome = error.message;
      }
      expect(outcome).toMatch(
        /^(read|line \d+ of \/c holds a NUL byte|\/c has no line that .*password=)$/,
      );
    });
  });
});

it.for([
  ['h:/a//b/', { host: 'h', path: '/a/b' }],
  ['[fe80::1%eth0]:/', { host: 'fe80::1%eth0', path: '/' }],
  ['h:export', { host: 'h', path: '/export' }],
  ['h:/a:b', { host: 'h', path: '/a:b' }],
  ['fe80::1:/a', undefined],
  ['2001:db8:0:0:0:0:0:1:/a', undefined],
  ['a,b:/x', undefined],
  ['/dev/sda', undefined],
])('the NFS source %s', ([source, share]) => expect(parseNfsSource(source)).toEqual(share));

it.for([
  ['\\\\h\\my share\\a', { host: 'h', path: '/my share/a' }],
  ['//[::1]/s/', { host: '::1', path: '/s' }],
  ['//h/', undefined],
])('the CIFS source %s', ([source, share]) => expect(parseCifsSource(source)).toEqual(share));

it('knows which types are one', () => {
  const same = [
    'nfs4 nfs',
    'nfs nfs4',
    'cifs smb3',
    'fuse.glusterfs glusterfs',
    'fuse fuse.bindfs',
    'fuseblk ntfs-3g',
  ];
  const other = ['nfs cifs', 'nfsd nfs', 'fuse.sshfs fuse.bindfs', 'fuse ext4', 'tmpfs fuse.tmpfs'];
  expect([...same, ...other].filter((pair) => isOfType(...pair.split(' ')))).toEqual(same);
  const sources = ['h:/a', '[::1]:/a', '//h/s', '/dev/a:/b', 'LABEL=a:/b'];
  expect(sources.map((source) => typeToMount('auto', source)).join()).toBe(
    'nfs,nfs,cifs,auto,auto',
  );
});

describe('what is tried', () => {
  const plan = (options, configured = [], fstype = 'nfs') =>
    planNfs(fstype, optionsField(options, 'options'), configured);

  it.for([
    ['defaults', [], '4.2 4.1 4.0 3'],
    ['v4', [], '4.2 4.1 4.0'],
    ['minorversion=1', [], '4.1'],
    ['udp', [], '3'],
    ['mountport=20048', [], '3'],
    ['defaults', ['defaultvers=4.1'], '4.1 4.0 3'],
    ['defaults', ['defaultvers=3'], '3'],
    ['vers=4', ['defaultvers=3'], '4.2 4.1 4.0'],
    ['vers=4', ['nfsvers=3', 'minorversion=0'], '4.2 4.1 4.0'],
    ['defaults', ['nfsvers=3'], '3'],
  ])('%s with %j: %s', ([options, configured, versions]) => {
    expect(plan(options, configured).versions.join(' ')).toBe(versions);
  });

  it('retries as nfs(5) says', () => {
    const minutes = ['defaults', 'bg', 'bg,fg', 'bg,retry=0'].map(
      (options) => plan(options).retryMs / 60_000,
    );
    expect(minutes).toEqual([2, 10_000, 2, 0]);
  });

  it('lets a declared word win over the host', () => {
    const { settings, flags } = plan('soft,actimeo=1,rw', ['hard', 'acregmin=9', 'ro']);
    expect([settings.get('recovery').value, settings.get('acregmin').value, flags]).toEqual([
      'soft',
      '1',
      0,
    ]);
    expect(plan('actimeo=1', ['noac']).settings.get('acregmin').value).toBe('1');
  });
});

describe('options against a live mount', () => {
  const [entry] = parseMountinfo(
    '9 1 0:9999 / /m rw - nfs4 h:/a rw,vers=4.2,rsize=262144,wsize=262144,namlen=255,acregmin=10,acregmax=10,' +
      'acdirmin=10,acdirmax=10,soft,proto=tcp,timeo=5,retrans=2,sec=sys,clientaddr=192.0.2.2,local_lock=none,addr=192.0.2.1',
  );
  const differences = (options, given, implicit) =>
    nfs
      .compare(
        options.split(','),
        entry,
        given && { data: given.split(','), shownAs: {} },
        implicit,
      )
      .map(({ from = '', to = '' }) => `${from}>${to}`)
      .join(' ');
  const base = 'soft,timeo=5,actimeo=10';

  it.for([
    ['nfsvers=4,tcp,port=2049,sec=krb5:sys,rsize=1048576,nolock,intr,bg', ''],
    ['timeo=0x5,retrans=02', ''],
    ['hard', 'soft>hard'],
    ['acdirmax=11', 'acdirmax=10>acdirmax=11'],
    ['vers=4.1,sec=krb5', 'vers=4.2>vers=4.1 sec=sys>sec=krb5'],
    ['proto=tcp6', 'proto=tcp>proto=tcp6'],
    ['port=20490', 'port=2049>port=20490'],
    ['nconnect=4', 'nconnect=1>nconnect=4'],
  ])('%s', ([more, expected]) => expect(differences(`${base},${more}`)).toBe(expected));

  it("takes what is not declared for its default, or the host's", () => {
    expect(differences('actimeo=10')).toBe('soft> timeo=5>');
    expect(differences('actimeo=10', undefined, ['soft', 'timeo=7'])).toBe('');
  });

  it('needs the record for a word that is never shown', () => {
    expect(nfs.compare(`${base},future=2`.split(','), entry)).toMatchObject([
      { to: 'future=2', certainty: 'unseen' },
    ]);
    expect(differences(`${base},future=2`, `${base},future=1`)).toBe('future=1>future=2');
  });
});

describe("a server's replies", () => {
  const exports = fc.array(fc.record({ path: fc.string(), clients: fc.array(fc.string()) }));

  it('are read from any fragments, and only when whole', () => {
    check(exports, fc.nat(), (list, cut) => {
      const items = list.flatMap(({ path, clients }) => [
        1,
        path,
        ...clients.flatMap((one) => [1, one]),
        0,
      ]);
      const record = encodeXdr([1, 1, 0, 0, '', 0, ...items, 0]);
      const [head, tail] = [
        record.subarray(0, cut % record.length),
        record.subarray(cut % record.length),
      ];
      const stream = Buffer.concat([
        encodeXdr([head.length]),
        head,
        encodeXdr([2 ** 31 + tail.length]),
        tail,
      ]);
      expect(readReply(joinFragments(stream), readExports)).toEqual(
        list.map((one) => ({ ...one })),
      );
      expect(joinFragments(stream.subarray(0, cut % stream.length))).toBeUndefined();
      expect(readReply(head, readExports)).toBeUndefined();
    });
  });

  it.for([
    [{ 3: 'EACCES' }, undefined, 'EACCES', 'does not export /a/b to this host'],
    [{ 4: 'ENOENT' }, undefined, 'ENOENT', 'has no /a/b, or does not show it'],
    [
      { 4: 'ENOENT' },
      ['10.0.0.0/8', '::1'],
      'EACCES',
      'only to 10.0.0.0/8, ::1; this host is 192.0.2.2',
    ],
    [{ 4: 'ENOENT' }, ['192.0.2.0/24'], 'ENOENT', 'fsid=0'],
    [{ 4: 'ENOENT' }, ['*.example'], 'ENOENT', 'fsid=0'],
    [{ 4: 'ENOENT', 3: 'EACCES' }, ['*.example'], 'EACCES', 'exports /a to *.example'],
  ])('%j from one that exports to %j', ([codes, clients, code, cause]) => {
    const list = clients && { exports: [{ path: '/a/', clients }], localAddress: '192.0.2.2' };
    const refusal = explainRefusal('/a/b', codes, list);
    expect([refusal.code, refusal.cause.replace('/a/ ', '/a ')]).toEqual([
      code,
      expect.stringContaining(cause),
    ]);
  });
});

it("reads the kernel's module index and modprobe's bans", () => {
  const aliases = 'alias fs-nfs4 nfs\nalias fs-smb3 cifs\n';
  expect(['nfs4', 'smb3', 'nfs'].map((type) => moduleFor(aliases, type))).toEqual([
    'nfs',
    'cifs',
    undefined,
  ]);
  const bans =
    '# blacklist a\ninstall b-c /bin/false\n blacklist  d\ninstall e /sbin/modprobe -i e\n';
  expect(['a', 'b_c', 'd', 'e'].map((name) => findBan(bans, name))).toEqual([
    undefined,
    'install b-c /bin/false',
    'blacklist d',
    undefined,
  ]);
});
