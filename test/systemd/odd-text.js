// Seeded text with all that a unit file, a shell or D-Bus gives a meaning to.
import { readFileSync } from 'node:fs';
import { randomFrom, seed } from '../beds/seeds.js';

const PIECES = [
  ...[
    '%',
    '%%',
    '%n',
    '%i',
    '$',
    '$$',
    '$HOME',
    `\${HOME}`,
    ';',
    '\\;',
    '"',
    "'",
    '\\',
    '\\n',
    '\\x41',
  ],
  ...[
    '\n',
    '\r',
    '\t',
    ' ',
    '#',
    '=',
    '-',
    '@',
    ':',
    '|',
    '[Unit]',
    '\x01',
    '\x7f',
    '20%',
    'a',
    'é',
    '🙂',
  ],
];

/** An argv and an environment. Each piece is also an argument by itself. */
export function oddInput(salt, count) {
  const random = randomFrom(seed + salt);
  const text = () =>
    Array.from({ length: random(6) }, () => PIECES[random(PIECES.length)]).join('');
  const texts = () => [...PIECES, ...Array.from({ length: count }, text)];
  return {
    args: texts(),
    env: Object.fromEntries(texts().map((value, at) => [`ODD${at}`, value])),
  };
}

/** A command that writes its arguments and environment beside `path`. */
export function dumpCommand(path, args) {
  return [
    '/bin/sh',
    '-c',
    'cat /proc/$$/cmdline >"$0.argv"; cat /proc/$$/environ >"$0.env"',
    path,
    ...args,
  ];
}

export function readDump(path) {
  const words = (suffix) => readFileSync(`${path}.${suffix}`, 'utf8').split('\0').slice(0, -1);
  const pairs = words('env').map((word) => /^(ODD\d+)=(.*)$/s.exec(word)?.slice(1));
  return { args: words('argv').slice(4), env: Object.fromEntries(pairs.filter(Boolean)) };
}
