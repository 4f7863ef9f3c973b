// Our YAML beside PyYAML as Salt sets it up, and what it says of bad files.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { repr } from '../../src/sls/jinja/convert.js';
import { toBlockYaml, toFlowYaml, toJson } from '../../src/sls/jinja/serialize.js';
import { plainSource, sourceText } from '../../src/sls/text.js';
import { fromPlain, toPlain } from '../../src/sls/values.js';
import { readFullYaml } from '../../src/sls/yaml/full.js';
import { readYaml } from '../../src/sls/yaml/read.js';
import { readSimpleYaml } from '../../src/sls/yaml/simple.js';
import { runs, seed } from '../beds/seeds.js';
import { askPython } from './sls-helpers.js';

const read = (text) => readYaml(plainSource('a.sls', text));

function differences(context, texts) {
  const answers = askPython(context, 'yaml', texts);
  return texts.flatMap((text, index) => {
    let ours;
    try {
      ours = { text: repr(read(text).value) };
    } catch (error) {
      if (error.code !== 'ERR_INVALID_STATE') throw error;
      ours = { error: error.message };
    }
    return ours.text === answers[index].text ? [] : [{ text, ours, python: answers[index] }];
  });
}

test('words mean what they mean to Salt', () => {
  const text = "[0755, 755, '0755', 0o755, yes, Off, y, n, None, ~, 1:30, 1_000, 2020-01-02, 1e3]";
  expect(toPlain(read(text).value)).toEqual([
    755,
    755,
    '0755',
    '0o755',
    true,
    false,
    'y',
    'n',
    'None',
    null,
    90,
    1000,
    '2020-01-02',
    '1e3',
  ]);
});

test('random words are read as PyYAML reads them', (context) => {
  const piece = fc.constantFrom(
    ...'0 0 1 7 8 59 _ . : - + e e+ 0x 0b 0o inf f yes No ON null y'.split(' '),
  );
  const words = fc.sample(fc.array(piece, { minLength: 1, maxLength: 4 }), {
    seed,
    numRuns: runs(3000),
  });
  const texts = words
    .map((pieces) => `a: ${pieces.join('')}`)
    .filter((text) => !/0[xb]_+$/.test(text));
  expect(differences(context, texts)).toEqual([]);
});

test('documents are read as PyYAML reads them', (context) => {
  const texts = [
    '',
    '# only a comment\n',
    '---\na: 1\n...\n',
    '2: b\n1: a\n1.5: c\ntrue_: d\n',
    'a: &x {k: 1, l: 2}\nb:\n  <<: *x\n  l: 3\nc: *x\n',
    'a: |\n  one\n\n    two  \nb: >-\n  one\n  two\n\n  three\nc: |+\n  x\n\nd: |2\n     x\n',
    'a:\n- b: 1\n  c:\n  - 2\n-\n- - 3\n',
    "a: ['x', \"y\", {'k': None, 'l': True}, 127.0.0.1:/x, a=b]\nb: {\"k\":1}\n",
    'a : 1\nb: x # comment\nc: x#y\nd: "x"# tight\ne: one\n  two\n',
    'a: !!str 1\nb: !!int "2"\nc: !!float 3\n',
    "a: \"\\u00e9\\n\\x41\"\nb: 'it''s'\n",
    // Less indented than YAML allows.
    'a:\n  - b: [1,\n2]\n  - c: {\n"k": [\n1, "]"\n], # ]\nl: it\'s }\nd: |\n  "x\n  [y\ne: \'one\n\ntwo\'\n',
    'a:\n  b:\n    {"k":\n 1}\n  c: it\n    "is\nd: "x\\\ny"\n',
    '- [1,\n2]\n- - "a\nb"\n',
    'a: 1\n---\nb: 2\n',
    'a: b: c\n',
    'a: [1\n',
    'a: "x\n',
    'a:\n  b: 1\n c: 2\n',
    'a: *nowhere\n',
    'a: !secret x\n',
    'a: @x\n',
    '{{ a }}: 1\n',
  ];
  expect(differences(context, texts)).toEqual([]);
});

/** Texts that are nearly YAML, of which about a third are. */
function lineSoup(numRuns) {
  const value = fc.constantFrom(
    ...[
      'x',
      'x',
      '1',
      'a b',
      'x # c',
      'h:/p',
      '-1',
      "'q''s'",
      '"d\\n"',
      '[1, b: 2,]',
      "{k: [x], 'l': y}",
      '[a b , "c"]',
      '[]',
    ],
    ...[
      '',
      '',
      '',
      '',
      '',
      '|',
      '|',
      '|-',
      '|+',
      '>',
      '# c',
      'x:',
      '[x',
      'x]',
      '{k}',
      '- x',
      '"x" y',
      '[x]#c',
      'x,y',
      '~',
    ],
  );
  const head = fc.constantFrom(
    'a: ',
    'b: ',
    'c : ',
    '"d": ',
    '1: ',
    '- ',
    '- ',
    '- e: ',
    '- - ',
    '',
    '',
  );
  const line = fc
    .tuple(fc.constantFrom(0, 0, 0, 2, 2, 2, 4, 4, 3), head, value)
    .map(([indent, ...parts]) => ' '.repeat(indent) + parts.join(''));
  const text = fc.tuple(fc.array(line, { minLength: 1, maxLength: 5 }), fc.constantFrom('', '\n'));
  return fc.sample(text, { seed, numRuns }).map(([lines, end]) => lines.join('\n') + end);
}

test('what PyYAML reads of random lines is read the same', (context) => {
  // The two disagree on how far a | on a line of its own must be indented, and on whether spaces
  // at the very end of a file are a line.
  const texts = lineSoup(runs(6000)).filter(
    (text) => !/^ *[|>]/m.test(text) && !/\n +$/.test(text),
  );
  expect(differences(context, texts).filter(({ python }) => !python.error)).toEqual([]);
});

test.each([
  ['a: |\n  x\n   ', 'x\n '],
  ['a: >\n  x\n   ', 'x\n '],
  ['a: |\n  x\n  ', 'x\n'],
  ['a: |\n  x\n   \n  ', 'x\n \n'],
])('the block %j, at the end of a file, is %j by either path', (text, value) => {
  expect(read(text).value.get('a')).toBe(value);
  expect(readFullYaml(plainSource('a.sls', text)).value.get('a')).toBe(value);
});

test('the fast path gives the values and lines that the library gives', () => {
  const linesOf = (document, value = document.value) =>
    value instanceof Map
      ? [...value].map(([key, item]) => [
          document.originOf(value, key).line,
          linesOf(document, item),
        ])
      : Array.isArray(value) && value.map((item) => linesOf(document, item));
  let taken = 0;
  for (const text of lineSoup(20_000)) {
    const simple = readSimpleYaml(plainSource('a.sls', text));
    if (!simple) continue;
    const full = readFullYaml(plainSource('a.sls', text));
    expect([repr(simple.value), linesOf(simple)], JSON.stringify(text)).toEqual([
      repr(full.value),
      linesOf(full),
    ]);
    taken++;
  }
  expect(taken).toBeGreaterThan(3000);
});

test('what the yaml and json filters print is read back as it was, by us and by PyYAML', (context) => {
  const text = fc.oneof(
    fc.string({ unit: fc.constantFrom(...' \n\t:-#,[]{}\'"\\?&*!|>%@`=<~é1.ay') }),
    fc.constantFrom('yes', '0755', 'null', '1:30', '---'),
  );
  const { data } = fc.letrec((self) => ({
    data: fc.oneof(
      { maxDepth: 3 },
      text,
      fc.integer(),
      fc.constantFrom(null, true, 2.5),
      fc.array(self('data'), { maxLength: 3 }),
      fc.dictionary(text, self('data'), { maxKeys: 3, noNullPrototype: true }),
    ),
  }));
  const texts = [];
  for (const plain of fc.sample(data, { seed, numRuns: runs(400) })) {
    const value = fromPlain([plain]);
    for (const printed of [toFlowYaml(value), toBlockYaml(value), toJson(value, true)]) {
      expect(toPlain(read(printed).value), printed).toEqual([plain]);
      texts.push(printed);
    }
  }
  expect(differences(context, texts)).toEqual([]);
});

describe('a bad file gets its line and the cause', () => {
  const laughs = Array.from(
    { length: 12 },
    (_, n) => `k${n + 1}: &k${n + 1} [${Array(9).fill(`*k${n}`)}]`,
  );
  const chain = Array.from({ length: 200 }, (_, n) => `k${n + 1}: &k${n + 1} [*k${n}]`);
  test.each([
    ['a tab', 'a:\n  b: 1\nc:\n\td: 1\n', /^a.sls:4: a tab is used/],
    ['a tab before a dash', 'a:\n  b:\n\t- c: 1\n', /^a.sls:3: a tab is used/],
    ['a tab after a block', 'a:\n  - b: |\n      x\n\t- c: 1\n', /^a.sls:4: a tab is used/],
    ['a tab that starts a block', 'a:\n  - b: |\n\tx\n', /^a.sls:3: a tab is used/],
    ['a slip in JSON that has tabs', '{\n\t"a": 1,,\n\t"b": 2\n}\n', /^a.sls:2: invalid YAML/],
    ['an en dash', 'a:\n  - b: 1\n  \u2013 c: 2\n', /^a.sls:3: .*typographic dash/],
    ['a Markdown fence', '```yaml\na: 1\n```\n', /^a.sls:1: .*Markdown code fence/],
    ['a no-break space', 'a:\n\u00a0\u00a0b: 1\n', /^a.sls:2: .*no-break space/],
    ['one after a colon', 'a:\n  b:\u00a01\n', /^a.sls:2: .*no-break space/],
    ['one after a colon, before a key', 'a:\n  b:\u00a01\n  c: 2\n', /^a.sls:2: .*no-break space/],
    [
      'a duplicate ID',
      'a: 1\nb: 2\na: 3\n',
      /^a.sls:3: duplicate ID or key "a"; the first is at a.sls:1/,
    ],
    ['a duplicate key', 'a:\n  b: 1\n  b: 2\n', /^a.sls:3: duplicate key "b"/],
    [
      'no colon after the first ID',
      '# c\n/mnt/a\n  file.directory:\n    - mode: 755\n',
      /^a.sls:2: a colon is missing/,
    ],
    [
      'no colon after a later ID',
      'a: 1\n/mnt/a\n  file.directory:\n    - mode: 755\n',
      /^a.sls:2: a colon is missing/,
    ],
    [
      'no colon after the function',
      'a:\n  file.directory\n    - mode: 755\n',
      /^a.sls:2: a colon is missing/,
    ],
    ['no colon on the last line', 'a: 1\nb\n', /^a.sls:2: a colon is missing/],
    ['an open quote', 'a: 1\nb: "x\nc: 2\nd: 3\n', /^a.sls:2: .*quote/],
    ['an open quote before others', 'a: 1\nb: "x\nc: 2\nd: "y"\n', /^a.sls:2: .*quote/],
    ['an open bracket', 'a: 1\nb: [x, y\nc: 2\nd: 3\n', /^a.sls:2: .*\]/],
    ['a second document', 'a: 1\n---\nb: 2\n', /^a.sls:2: a second YAML document/],
    ['a control character', 'a: 1\nb: \x1b[0m\n', /^a.sls:2: .*U\+001B/],
    ['an alias of itself', 'a: &a [*a]\n', /^a.sls:1: this alias has no anchor/],
    [
      'aliases that multiply',
      ['k0: &k0 x', ...laughs].join('\n'),
      /^a.sls:8: the YAML aliases expand past the limit/,
    ],
    [
      'aliases that nest',
      ['k0: &k0 x', ...chain].join('\n'),
      /^a.sls:101: .*deeper than the limit of 100/,
    ],
    [
      'brackets a million deep',
      `a: ${'['.repeat(1e6)}`,
      /^a.sls:1: .*deeper than the limit of 100/,
    ],
    ['dashes a million deep', '- '.repeat(1e6), /^a.sls:1: .*deeper than the limit of 100/],
  ])('%s', (_, text, message) => {
    expect(() => read(text)).toThrow(message);
  });

  test('100 levels are allowed, and 101 are not', () => {
    const nested = (depth) => `${'['.repeat(depth)}1${']'.repeat(depth)}`;
    expect(repr(read(nested(100)).value)).toBe(nested(100));
    expect(() => read(nested(101))).toThrow(/deeper than the limit/);
  });
});

describe('decoding', () => {
  const clean = 'é: 😀\nb: 2\n';
  const utf16 = (text) => Buffer.from(text, 'utf16le');
  test.each([
    ['CRLF', Buffer.from(clean.replaceAll('\n', '\r\n'))],
    ['CR', Buffer.from(clean.replaceAll('\n', '\r'))],
    ['a BOM', Buffer.from(`\ufeff${clean}`)],
    ['UTF-16LE', utf16(`\ufeff${clean}`)],
    ['UTF-16BE', utf16(`\ufeff${clean}`).swap16()],
  ])('%s gives the clean text', (_, bytes) => {
    expect(sourceText(bytes, 'a.sls')).toBe(clean);
  });

  test('UTF-16 without a byte order mark is refused, with the cure', () => {
    for (const bytes of [utf16(clean), utf16(clean).swap16()])
      expect(() => sourceText(bytes, 'a.sls')).toThrow(
        /^a.sls:1: .*UTF-16.*save the file as UTF-8/,
      );
  });

  test('Latin-1 and NUL are refused at their line', () => {
    expect(() => sourceText(Buffer.from('a: 1\nb: é\n', 'latin1'), 'a.sls')).toThrow(
      /^a.sls:2: .*not UTF-8/,
    );
    expect(() => sourceText(Buffer.from('a: 1\nb: \0\n'), 'a.sls')).toThrow(/^a.sls:2: .*NUL/);
  });
});
