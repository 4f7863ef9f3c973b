# A cache in memory, a directory on it, and a read-only view of the releases.
/mnt/app/releases:
  file.directory:
    - mode: 750
    - makedirs: True

cache:
  mount.mounted:
    - name: /mnt/app/cache
    - device: tmpfs
    - fstype: tmpfs
    - mkmnt: True
    - opts: [size=64m, noexec]

/mnt/app/cache/uploads:
  file.directory:
    - mode: 770
    - require:
      - mount: cache

releases-view:
  mount.mounted:
    - name: /mnt/view
    - device: /mnt/app/releases
    - fstype: none
    - opts: bind,ro
    - mkmnt: True
    - persist: False
