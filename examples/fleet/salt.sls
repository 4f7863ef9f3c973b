# Delivers the agent's unit and state file from a Salt master.
# It assumes that the package is installed, and checks the state file before putting it in place.
# hoststate can't tell that a value which Salt rendered is secret: push secrets in a file of their
# own, and pass that with --pillar.
/etc/hoststate/states.sls:
  file.managed:
    - source: salt://hoststate/files/states.sls
    - template: jinja
    - makedirs: True
    - mode: 600
    - check_cmd: hoststate check
    - tmp_ext: .sls

/etc/systemd/system/hoststate.service:
  file.managed:
    - source: salt://hoststate/files/hoststate.service

hoststate:
  service.running:
    - enable: True
    - require:
      - file: /etc/hoststate/states.sls
    - watch:
      - file: /etc/systemd/system/hoststate.service
