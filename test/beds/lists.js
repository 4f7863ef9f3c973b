// What the tests of lists share.
import { readFileSync, statSync } from 'node:fs';
import { keep, mounted } from 'hoststate';
import { onTestFinished } from 'vitest';
import { sh } from './kernel.js';
import { site } from './mounts.js';

export const DRY = { dryRun: true };
export const read = (path) => readFileSync(path, 'utf8');
export const modeOf = (path) => statSync(path).mode & 0o777;
export const statusesById = ({ results }) =>
  Object.fromEntries(results.map(({ id, status, error }) => [id, error?.code ?? status]));
export const tmpfs = (target, fields) =>
  mounted({ target, source: 'tmpfs', fstype: 'tmpfs', ...fields });
export const bind = (source, target, fields) =>
  mounted({ source, target, options: 'bind', ...fields });

export function siteWith(script) {
  const made = site();
  const shell = (text) => sh(`cd "$1"; ${text}`, made.root);
  shell(script);
  const kept = async (states, options) => {
    const runDir = `${made.root}/run`;
    const keeper = await keep(states, { fstab: made.fstab, runDir, ...options });
    onTestFinished(() => keeper.close());
    return keeper;
  };
  return { ...made, shell, kept };
}

export const ORDERS = [
  ['in order', (states) => states],
  ['in reverse', (states) => states.toReversed()],
];
