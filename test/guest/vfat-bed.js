// A tree for examples/mirror with a vfat filesystem in it, at root/card.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { gunzipSync } from 'node:zlib';

const blank = new URL('../fixtures/volumes/vfat.img.gz', import.meta.url);

/** Makes the filesystem unless `base` has it already. */
export function mountCard(base) {
  const [image, card] = [`${base}/card.img`, `${base}/root/card`];
  fs.mkdirSync(card, { recursive: true });
  if (!fs.existsSync(image)) fs.writeFileSync(image, gunzipSync(fs.readFileSync(blank)));
  execFileSync('mount', ['-t', 'vfat', '-o', 'loop', image, card]);
  return card;
}

export function unmountCard(base) {
  execFileSync('umount', [`${base}/root/card`]);
}
