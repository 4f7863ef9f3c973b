// Our Jinja beside Python's.
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { runs, seed } from '../beds/seeds.js';
import { askPython, fixtures, renderIn, tree } from './sls-helpers.js';

const OTHERS = {
  lib: "{% set v = 5 %}{% set shared = [] %}{% macro m(n) %}{{ n * v }}{% endmacro %}text\n{% macro context_x() %}{{ x | default('none') }}{% endmacro %}\n",
  sees: '<{{ x }}>\n',
  base: '[{% block a %}base{% endblock %}|{% block b %}b{% endblock %}]',
};

/** The templates on which the two disagree, and how many Python rendered. */
async function compare(context, templates) {
  const root = tree(OTHERS);
  const answers = askPython(
    context,
    'jinja',
    templates.map((main) => ({ ...OTHERS, main })),
  );
  const differences = [];
  for (const [index, template] of templates.entries()) {
    const ours = await renderIn(root, template).then(
      (text) => ({ text }),
      (error) => ({
        error: error.message,
        crashed: error.constructor !== Error && error.code !== 'ERR_INVALID_STATE',
      }),
    );
    const python = answers[index];
    if (ours.text !== python.text || ours.crashed) differences.push({ template, ours, python });
  }
  return { differences, rendered: answers.filter(({ error }) => !error).length };
}

test('each probe of the language gives what Jinja2 gives', async (context) => {
  const lines = readFileSync(`${fixtures}/probes.txt`, 'utf8').trimEnd().split('\n');
  const probes = lines
    .filter((line) => !line.startsWith('##'))
    .map((line) => line.replaceAll('⏎', '\n'));
  const { differences, rendered } = await compare(context, probes);
  expect(differences).toEqual([]);
  expect(rendered).toBeGreaterThan(70);
});

test('random expressions give what Jinja2 gives', async (context) => {
  const pick = (words) => fc.constantFrom(...words.split('  '));
  const atom = pick(
    `0  1  2  -3  2.5  4.0  ''  'a'  'B c'  '12'  none  true  false  []  [2, 1]  ['a', 'b']  (1, 'a')  {}  {'a': 1}`,
  );
  const operator = pick('+  -  *  /  //  ~  ==  !=  <  >=  and  or');
  const suffix = pick(
    `| length  | string  | int  | float  | list  | abs  | upper  | trim  | join('-')  | default(7, true)  | round(1)  is string  is number  is iterable  is mapping  is not none`,
  );
  const { expression } = fc.letrec((self) => ({
    expression: fc.oneof(
      { maxDepth: 3 },
      atom,
      fc.tuple(self('expression'), operator, self('expression')).map((parts) => parts.join(' ')),
      fc.tuple(self('expression'), suffix).map(([subject, filter]) => `((${subject}) ${filter})`),
      fc.tuple(self('expression'), atom).map(([a, b]) => `(not ${a} if ${b} else [${a}][-1:])`),
    ),
  }));
  const templates = fc.sample(expression, { seed, numRuns: 1500 }).map((text) => `{{ ${text} }}`);
  const { differences, rendered } = await compare(context, templates);
  expect(differences).toEqual([]);
  expect(rendered).toBeGreaterThan(500);
});

test('random whitespace control gives what Jinja2 gives', async (context) => {
  const dash = fc.constantFrom('', '-', '+');
  const tag = fc
    .tuple(
      fc.constantFrom(['{{', ' 1 ', '}}'], ['{%', ' set a = 1 ', '%}'], ['{#', ' c ', '#}']),
      dash,
      dash,
    )
    .map(([[open, body, close], left, right]) => open + left + body + right + close);
  const piece = fc.oneof(tag, fc.constantFrom(' ', '\n', '\t', 'x', '\n\n'));
  const templates = fc.sample(fc.array(piece, { minLength: 2 }), { seed, numRuns: runs(500) });
  const { differences } = await compare(
    context,
    templates.map((pieces) => pieces.join('')),
  );
  expect(differences).toEqual([]);
});
