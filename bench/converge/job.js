// One job, written for each tool: ten tmpfs mounts that are in fstab, and a directory on each.
import { fileURLToPath } from 'node:url';

export const ROOT = '/mnt/job';
export const VOLUMES = Array.from({ length: 10 }, (_, index) => `${ROOT}/${index}`);
const OPTIONS = 'size=1m,noexec';
const CLI = fileURLToPath(new URL('../../lib/cli.js', import.meta.url));

const module = `import { directory, mounted } from 'hoststate';
export default ${JSON.stringify(VOLUMES)}.flatMap((target) => [
  mounted({ target, source: 'tmpfs', fstype: 'tmpfs', options: '${OPTIONS}', createTarget: true, persist: true }),
  directory({ path: target + '/data', mode: 0o750, user: 'daemon' }),
]);
`;

const sls = VOLUMES.map(
  (target) => `${target}:
  mount.mounted:
    - device: tmpfs
    - fstype: tmpfs
    - opts: ${OPTIONS}
    - mkmnt: True
${target}/data:
  file.directory:
    - mode: 750
    - user: daemon
`,
).join('');

const playbook = `- hosts: localhost
  connection: local
  gather_facts: false
  vars:
    ansible_pipelining: true
    ansible_python_interpreter: /usr/bin/python3
    volumes: ${JSON.stringify(VOLUMES)}
  tasks:
    - ansible.posix.mount: { path: "{{ item }}", src: tmpfs, fstype: tmpfs, opts: "${OPTIONS}", state: mounted }
      loop: "{{ volumes }}"
    - ansible.builtin.file: { path: "{{ item }}/data", state: directory, mode: "0750", owner: daemon }
      loop: "{{ volumes }}"
`;

const script = `set -eu
for target in ${VOLUMES.join(' ')}; do
  case $(findmnt -rn -o SOURCE,FSTYPE,OPTIONS --mountpoint "$target" || true) in
    '') mkdir -p "$target"; mount -t tmpfs -o ${OPTIONS} tmpfs "$target"; echo changed ;;
    'tmpfs tmpfs '*noexec*size=1024k*) ;;
    'tmpfs tmpfs '*) mount -o remount,${OPTIONS} "$target"; echo changed ;;
    *) echo "something else is mounted at $target" >&2; exit 1 ;;
  esac
  line="tmpfs $target tmpfs ${OPTIONS} 0 0"
  if ! grep -qxF "$line" /etc/fstab; then
    { awk -v target="$target" '$2 != target' /etc/fstab; echo "$line"; } >/etc/fstab.new
    sync /etc/fstab.new; mv /etc/fstab.new /etc/fstab; echo changed
  fi
  if [ "$(stat -c '%F %a %U' "$target/data" 2>/dev/null)" != 'directory 750 daemon' ]; then
    install -d -m 750 -o daemon "$target/data"; echo changed
  fi
done
`;

const hoststate = (file, text) => ({
  file,
  text,
  command: [process.execPath, CLI, 'apply', file],
  changed: /\b[1-9]\d* changed/,
});

/** For each tool: its file, the command that applies it, and what it prints after a change. */
export const TOOLS = {
  module: { label: '`hoststate apply`, JS module', ...hoststate('states.mjs', module) },
  sls: { label: '`hoststate apply`, SLS file', ...hoststate('states.sls', sls) },
  shell: {
    label: 'a careful shell script',
    file: 'job.sh',
    text: script,
    command: ['sh', 'job.sh'],
    changed: /changed/,
  },
  ansible: {
    label: 'Ansible',
    file: 'job.yml',
    text: playbook,
    command: ['ansible-playbook', '-i', 'localhost,', 'job.yml'],
    changed: /changed=[1-9]/,
    isSlow: true,
  },
};
