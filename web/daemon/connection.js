// Subscribes to a room's event stream. After a disconnection, it reconnects and requests the missed events.

/** @import { Heartbeat, RoomEvent } from "./types.js" */
import { encodeUrl, hasStatus } from "./api.js";
import { fetchSession } from "./session.js";
import { openSocket } from "./socket.js";
import { sleep, sleepWithJitter } from "./timing.js";

/** The socket is abandoned after two missed heartbeats. */
const IDLE_TIMEOUT_MS = 12_000;
const UNAUTHORIZED_RETRY_DELAY_MS = 5000;
/** The WebSocket close code for a meeting that was cleared from its room or deleted, or a link that was revoked. */
const CLOSE_CODE_ACCESS_LOST = 4000;

/** @typedef {"connecting" | "open" | "disconnected" | "unauthorized" | "room-removed"} ConnectionState */

/**
 * @typedef {object} Listener
 * @property {(events: RoomEvent[], isBacklog: boolean) => void} onEvents `isBacklog` is true for events from before the
 * page opened.
 * @property {() => void} onNoMeeting
 * @property {(state: ConnectionState) => void} onConnectionChange
 */

/**
 * @param {string} room
 * @param {Listener} listener
 */
export async function subscribeToRoom(room, { onEvents, onNoMeeting, onConnectionChange }) {
  let lastSeq = 0;

  /**
   * @param {RoomEvent[]} events
   * @param {boolean} isBacklog
   */
  function deliverEvents(events, isBacklog) {
    lastSeq = events.at(-1)?.seq ?? lastSeq;
    onEvents(events, isBacklog);
  }

  /** Discards all received events, because the page is no longer allowed to show them. */
  function discardMeeting() {
    lastSeq = 0;
    onNoMeeting();
  }

  function streamEvents() {
    /** @type {RoomEvent[] | undefined} Buffered until the first heartbeat, so that they cause one layout. */
    let catchUpEvents = [];
    /** @param {RoomEvent | RoomEvent[] | Heartbeat} message Catch-up events arrive in arrays. */
    function handleMessage(message) {
      if (Array.isArray(message) || message.type !== "pulse") {
        const events = [message].flat();
        return catchUpEvents ? catchUpEvents.push(...events) : deliverEvents(events, false);
      }
      if (!catchUpEvents) return;
      if (message.meeting === null) onNoMeeting();
      deliverEvents(catchUpEvents, lastSeq === 0);
      catchUpEvents = undefined;
      onConnectionChange("open");
    }
    return openSocket(encodeUrl`/rooms/${room}/events?after=${lastSeq}&pulse=true`, IDLE_TIMEOUT_MS, handleMessage);
  }

  /** Polls over HTTP, because a WebSocket does not report why it failed and browsers throttle its retries. */
  async function waitUntilReachable() {
    for (;;) {
      await sleepWithJitter();
      try {
        if ((await fetchSession()).rooms.includes(room)) return;
        discardMeeting();
        onConnectionChange("room-removed");
      } catch (error) {
        const isUnauthorized = hasStatus(error, 401);
        if (isUnauthorized) discardMeeting();
        onConnectionChange(isUnauthorized ? "unauthorized" : "disconnected");
        if (isUnauthorized) await sleep(UNAUTHORIZED_RETRY_DELAY_MS);
      }
    }
  }

  onConnectionChange("connecting");
  for (;;) {
    if ((await streamEvents()) === CLOSE_CODE_ACCESS_LOST) {
      discardMeeting();
      onConnectionChange("connecting");
    } else {
      onConnectionChange("disconnected");
    }
    await waitUntilReachable();
  }
}
