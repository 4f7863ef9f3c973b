// The text that `unitFile` writes. test/systemd/unit-file.test.js has systemd read it.
import { unitFile, validate } from 'hoststate';
import { expect, test } from 'vitest';
import { unitPatternOf } from '../../src/states/service/unit-paths.js';
import { sectionsField } from '../../src/states/unit-file/text.js';

const { raw } = unitFile;

test.each([
  [
    { ExecStart: ['a', 'b c', '', ';', '$X', '%i', raw('%i $X'), 1] },
    'ExecStart=a "b c" "" ";" $$X %%i "%i $X" 1',
  ],
  [{ ExecStart: ['/a$b', 'c'] }, 'ExecStart=@/a$b /a$$b c'],
  [{ ExecStart: ['', ['a'], [raw('-b')]] }, 'ExecStart=\nExecStart=a\nExecStart=-b'],
  [{ ExecStart: "-a 'b c' $X" }, 'ExecStart=-a "b c" $$X'],
  [{ ExecReload: raw('kill -HUP $MAINPID') }, 'ExecReload=kill -HUP $MAINPID'],
  [
    { Environment: { raw: 'a\n"b"', HOME: raw('%h') } },
    'Environment="raw=a\\x0a\\"b\\""\nEnvironment=HOME=%h',
  ],
  [
    { BindPaths: ['-/My Photos:/srv/a b:norbind', '/a:/b'], BindReadOnlyPaths: '/a b:/c' },
    'BindPaths="-/My Photos":"/srv/a b":norbind\nBindPaths=/a:/b\nBindReadOnlyPaths="/a b":/c',
  ],
  [{ TemporaryFileSystem: '/a\\b c:ro' }, String.raw`TemporaryFileSystem="/a\\\\b c:ro"`],
  [{ After: ['', 'a b'], Nice: undefined }, 'After=\nAfter=a b'],
  [
    { CPUQuota: '20%', UMask: 0o27, TasksMax: 1 / 0, PrivateTmp: true },
    'CPUQuota=20%\nUMask=0027\nTasksMax=infinity\nPrivateTmp=yes',
  ],
])('%j', (Service, text) => {
  expect(sectionsField({ Service }, 'sections')).toBe(`[Service]\n${text}\n`);
});

test.each([
  [
    { sections: { Unit: { Description: 'a\n[Service]' } } },
    /sections.Unit.Description must be one line/,
  ],
  [{ sections: { Unit: { Description: 'a\\' } } }, /backslash/],
  [{ sections: { Unit: { Description: ' a' } } }, /space/],
  [{ sections: { Unit: { Description: raw('a\nb') } } }, /one line/],
  [{ sections: { Unit: { 'A=b\nC': 1 } } }, /a key of sections.Unit/],
  [{ sections: { Service: { ExecStart: ['+a'] } } }, /unitFile.raw/],
  [{ sections: { Service: { ExecStart: ['a', 'b\0'] } } }, /NUL/],
  [{ sections: { Service: { Environment: { 'A=b': 'c' } } } }, /names of variables/],
  [{ sections: { Service: { Nice: null } } }, /Nice must be/],
  [{ sections: {} }, /at least one section/],
  [{ sections: { Unit: {} }, dropIn: '../a' }, /dropIn must be/],
])('%j is refused', (fields, message) => {
  expect(() => unitFile({ unit: 'a', ...fields })).toThrow(message);
});

test('two texts for one file contradict each other', () => {
  const states = [1, 2].map((Nice) =>
    unitFile({ id: `n${Nice}`, unit: 'a', sections: { Service: { Nice } } }),
  );
  expect(() => validate(states)).toThrow(/contradict/);
});

test.each([
  ['a.service', 'a.service'],
  ['a@.service.d/b.conf', 'a@*.service'],
  ['a-.socket.d/b.conf', 'a-*.socket'],
  ['service.d/b.conf', '*.service'],
  ['a.target.wants/b.service', 'a.target'],
  ['a.service.d/notes.txt', undefined],
])('the file %s is read by %s', (name, pattern) => {
  expect(unitPatternOf(`/etc/systemd/system/${name}`, 'system')).toBe(pattern);
});
