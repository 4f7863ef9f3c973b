// Prints the mean time of a process's first mounts and unmounts, the loading of the addon included.
import { mount, unmount } from 'hoststate/mount';

const [target, count] = [process.argv[2], Number(process.argv[3])];
const start = performance.now();
for (let index = 1; index <= count; index++) {
  await mount({ source: `volume${index}`, target, fstype: 'tmpfs', options: `size=${index}m` });
  await unmount(target);
}
console.log((performance.now() - start) / count);
