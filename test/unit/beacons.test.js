import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterAll, expect, test } from 'vitest';
import { readBeacons } from '../../src/sls/beacons.js';

const directory = mkdtempSync(`${tmpdir()}/beacons-`);
const file = `${directory}/minion`;
afterAll(() => rmSync(directory, { recursive: true }));

function read(text) {
  writeFileSync(file, text);
  return readBeacons(file);
}

const beacon = (...lines) =>
  ['beacons:', '  inotify:', ...lines.map((line) => `    ${line}`)].join('\n');
const path = (...lines) => beacon('- files:', '    /a:', ...lines.map((line) => `      ${line}`));

test("fills in Salt's defaults, and passes over the rest of a minion config", () => {
  expect(read(`master: salt\n${path('recurse: no')}`)).toMatchObject({
    warnings: [],
    beacons: [
      {
        name: 'inotify',
        coalesceMs: 0,
        disableDuringStateRun: false,
        paths: [
          { path: '/a', events: ['modify', 'create', 'delete'], recurse: false, autoAdd: false },
        ],
      },
    ],
  });
});

test.each([beacon('- enabled: False'), `${path('recurse: True')}\n  enabled: False`])(
  'enabled: False switches off: %j',
  (text) => {
    expect(read(text).beacons).toEqual([]);
  },
);

test('warns of what is not run or not used', () => {
  const text = `${beacon('- files: {}', '- files: {}', '- run_once: True')}\n  load: []\n  ps:`;
  expect(read(text).warnings.map((warning) => warning.slice(file.length))).toEqual([
    ':3: this "files" is not used: as in Salt, the one on line 4 replaces it',
    ':2: run_once has no effect: "inotify" keeps running',
    ':6: the beacon "load" is not run: hoststate has only the inotify beacon',
    ':7: the beacon "ps" is not run: hoststate has only the inotify beacon',
  ]);
});

test.each([
  ['', 1, 'the file has no `beacons:` key'],
  ['beacons: [a]', 1, 'beacons must be a map, but is a list'],
  [beacon('- coalesce: True'), 2, 'the beacon "inotify" needs `files`'],
  [beacon('- files'), 3, 'an item of inotify must be a map'],
  [beacon('- file: {}'), 3, 'file is not a known key; did you mean files?'],
  [beacon('- files: [/a]'), 3, 'files must be a map'],
  [beacon('- files: {}', '- interval: 0'), 4, 'interval must be a number of seconds'],
  [beacon('- files:', '    a: {recurse: True}'), 4, 'a key of files must be an absolute path'],
  [beacon('- files:', '    /a: {recurse: True}', '    /a/: {}'), 5, '"/a" is listed twice'],
  [path(), 4, '"/a" needs one of mask, recurse and auto_add'],
  [path('autoadd: True'), 5, 'autoadd is not a known key; did you mean auto_add?'],
  [path('recurse: maybe'), 5, 'recurse must be true or false, but is "maybe"'],
  [path('mask: create'), 5, 'mask must be a list'],
  [path('mask:', '- create', '- dont_follow'), 7, 'an item of mask must be one of access'],
  [path('mask: [onlydir]'), 5, 'mask names no event'],
  [path('recurse: True', 'exclude:', '- 7'), 7, 'an item of exclude must be a path'],
  [path('recurse: True', 'exclude:', "- '(': {regex: True}"), 7, 'Invalid regular expression'],
])('refuses %j', (text, line, cause) => {
  expect(() => read(text)).toThrow(
    expect.objectContaining({
      code: 'ERR_INVALID_STATE',
      message: expect.stringContaining(`${file}:${line}: ${cause}`),
    }),
  );
});
