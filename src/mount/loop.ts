import { type CallOptions, Deadline } from '../base/limits.js';
import { attachLoop, type Image } from '../binding/block.js';
import { call } from '../binding/call.js';
import { releaseMount } from '../binding/mount.js';
import { atPath } from '../host/at-path.js';

/** The loop device that shows `image`, or a new one. It does not clear itself before `release`. */
export async function holdLoopDevice(
  image: Image,
  readOnly: boolean,
  limits: CallOptions,
): Promise<{ device: string; release(): Promise<void> }> {
  const args = { ...image, readOnly };
  const attaching = { call: attachLoop, doing: 'attaching a loop device to', args: () => args };
  const { held, device } = (await atPath(image.path, attaching, limits)).value;
  const placement = { what: `releasing ${device}` };
  const release = (): Promise<void> =>
    call(releaseMount, { held }, placement, new Deadline({}, limits)).catch(() => {});
  return { device, release };
}
