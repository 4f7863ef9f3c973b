// Files of other tools, which an error about Salt's syntax would not explain.
import { invalid } from '../problems.js';

const START = String.raw`^(?:[ \t]*(?:#.*|---[ \t]*)?\r?\n)*`;
const LIST = new RegExp(`${START}[ \\t]*-\\s`);

/** No state file starts as one of these does. */
const FORMATS: [what: string, start: RegExp, mark: RegExp][] = [
  ['an Ansible playbook', LIST, /^[ \t-]*(hosts|(ansible\.builtin\.)?import_playbook):/m],
  [
    'a list of Ansible tasks',
    LIST,
    /^[ \t-]*(ansible\.\w+\.\w+|become|when|register|file|copy|template|mount|service|systemd|apt|package):/m,
  ],
  ['a Kubernetes manifest', new RegExp(`${START}(apiVersion|kind): \\S`), /^apiVersion: \S/m],
  ['a cloud-init configuration', /^#cloud-config\s/, /^(write_files|runcmd|mounts|packages):/m],
  ['a systemd unit', new RegExp(`${START}\\[(Unit|Service|Mount)\\]`), /^\w+=/m],
  [
    'a Puppet manifest',
    new RegExp(`${START}(class|node|file|mount|service|package) [^\\n:]*\\{`),
    /=>/,
  ],
];

export function refuseOtherFormat(text: string, file: string): void {
  const head = text.slice(0, 8192);
  const [what] = FORMATS.find(([, start, mark]) => start.test(head) && mark.test(head)) ?? [];
  if (!what) return;
  const message = `this is ${what}; hoststate runs Salt's SLS files, JS modules and fstab files`;
  throw invalid({ file, line: 1 }, message);
}
