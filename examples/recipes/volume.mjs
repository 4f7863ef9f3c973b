// Runs in a container, and mounts a formatted disk on the node. The mount outlives the container.
// Paths, devices and user ids are the node's. Both actions are safe to repeat. The image needs
// libblkid to find a disk by LABEL= or UUID=.
//
//   docker run --rm --privileged --pid=host my-image node volume.mjs up LABEL=data
//   docker run --rm --user 1000 -v /srv/volumes/data/files:/data my-app
//   docker run --rm --privileged --pid=host my-image node volume.mjs down LABEL=data
import { directory, ensure, mounted, openHost, unmounted } from 'hoststate';

const [action, source] = process.argv.slice(2);
if (!source || (action !== 'up' && action !== 'down'))
  throw new Error('usage: volume.mjs up|down SOURCE');

const target = '/srv/volumes/data';
const up = [
  mounted({ target, source, options: 'nodev,nosuid', createTarget: true }),
  // `beneath` keeps a symlink in the volume from leading out of it.
  directory({ path: `${target}/files`, beneath: target, user: 1000, group: 1000, mode: 0o770 }),
];
const down = [unmounted({ target, source })];

const host = await openHost({ pid: 1 });
try {
  const { results } = await ensure(action === 'up' ? up : down, { host });
  for (const { status, id, warnings } of results) console.log(status, id, ...warnings);
} finally {
  await host.close();
}
