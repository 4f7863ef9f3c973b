import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { expect, test } from 'vitest';

function chunksLoadedBy(entry) {
  const files = new Set([new URL(`../../lib/${entry}.js`, import.meta.url).href]);
  for (const file of files) {
    const text = readFileSync(new URL(file), 'utf8');
    for (const [, path] of text.matchAll(/^(?:import|export) .*"(\.[^"]+)";$/gm))
      files.add(new URL(path, file).href);
  }
  const chunks = [...files].slice(1).map((file) => basename(file, '.js'));
  return chunks.filter((name) => name !== 'rolldown-runtime').sort();
}

// Each start pays for parsing them.
test.for([
  ['index', ['core', 'mount', 'states']],
  ['mount', ['core', 'mount']],
  ['systemd', ['core', 'systemd']],
  ['watch', ['core']],
])('lib/%s.js loads only %j', ([entry, chunks]) => {
  expect(chunksLoadedBy(entry)).toEqual(chunks);
});
