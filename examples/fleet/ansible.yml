# Delivers the agent's unit and state file with Ansible.
# It assumes that the package is installed, and checks the state file before putting it in place.
# hoststate can't tell that a value which Ansible rendered is secret: push secrets in a file of their
# own, and pass that with --pillar.
- hosts: storage
  become: true
  tasks:
    - ansible.builtin.file: { path: /etc/hoststate, state: directory, mode: "0700" }
    - ansible.builtin.template:
        src: states.sls
        dest: /etc/hoststate/states.sls
        mode: "0600"
        validate: hoststate check %s
    - ansible.builtin.copy: { src: hoststate.service, dest: /etc/systemd/system/, mode: "0644" }
    - ansible.builtin.systemd:
        { name: hoststate, state: started, enabled: true, daemon_reload: true }
