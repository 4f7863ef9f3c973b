// The one way for a state to destroy anything. biome.json keeps kinds from importing the primitives.

export { editFstab, unmount } from './mounts.js';
export { checkRemoval, remove } from './removal.js';
