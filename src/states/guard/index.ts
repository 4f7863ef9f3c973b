// The one way for a state to destroy anything. biome.json keeps kinds from importing the primitives.

export { changeTree, refuseIfStopped } from './act.js';
export { noteCopied } from './copied.js';
export { checkWrite, link, setAttributes, type Write, whenFileUnwritten, write } from './files.js';
export { refuseMountsToCome } from './in-use.js';
export {
  type LeftoverStep,
  leftoverSteps,
  removeDraft,
  removeDraftAfterRun,
  removeDraftsOfRecords,
} from './leftovers.js';
export { checkCopiesFrom, editFstab, unmount } from './mounts.js';
export { refuseSpreadingLoss, refuseUndoingPeer, spareOriginal } from './propagation.js';
export { checkRemoval, isEmptyByNow, remove } from './removal.js';
export { dropHibernationImage, restartSwap, startSwap } from './swap.js';
