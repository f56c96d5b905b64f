/** @import { Room } from "../model/room.js" */

/**
 * Holds a screen wake lock until the meeting ends, if the browser supports it.
 * @param {Room} room
 */
export function holdWakeLock(room) {
  /** @type {Promise<WakeLockSentinel | void> | undefined} */
  let lock;

  function updateLock() {
    // Browsers release the lock of a hidden tab, so it is requested again when the tab becomes visible.
    if (!document.hidden && room.status !== "ended" && room.status !== "shutdown") {
      lock ??= navigator.wakeLock?.request().catch(() => {});
    } else {
      lock?.then((sentinel) => sentinel?.release());
      lock = undefined;
    }
  }

  room.addListener(updateLock);
  document.addEventListener("visibilitychange", updateLock);
}
