// Shows the room's status, which tells the reader why no new captions arrive.

/** @import { Room, RoomStatus } from "../model/room.js" */
/** @import { IconName } from "../ui/icons.js" */
import { createElement } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";

/** The time without a partial or final after which silence is reported. */
const SILENCE_TIMEOUT_MS = 6000;

/** @type {Record<RoomStatus, { iconName: IconName, badge: string, footnote?: string, banner?: string }>} */
const STATUS_CONTENT = {
  connecting: { iconName: "ellipsis", badge: "Connecting" },
  idle: { iconName: "clock", badge: "No meeting", footnote: "Captions will appear here when the meeting starts" },
  listening: { iconName: "listening", badge: "Listening" },
  lagging: { iconName: "clock", badge: "Running late", footnote: "Captions are slower than usual" },
  ended: { iconName: "stop", badge: "Ended", footnote: "The meeting has ended" },
  shutdown: {
    iconName: "stop",
    badge: "Stopped",
    banner: "scribed was stopped. If the meeting goes on, ask its organiser for a new link.",
  },
  "off-record": { iconName: "pause", badge: "Off the record", banner: "Nothing is being captioned or kept." },
  "device-fault": { iconName: "mute", badge: "Microphone fault", banner: "People may be speaking without captions." },
  disconnected: {
    iconName: "disconnected",
    badge: "Connection lost",
    banner: "Reconnecting. You will get what you missed.",
  },
  unauthorized: {
    iconName: "lock",
    badge: "Link expired",
    banner: "Captions have stopped. Ask the host for a new link.",
  },
  "room-removed": { iconName: "warning", badge: "Room closed", banner: "This room is no longer being captioned." },
};

export class StatusIndicator {
  badge = createElement("p", { class: "badge", role: "status" });
  /** Shown below the last caption. */
  footnote = createElement("p", { class: "footnote" });
  /** Shown at the bottom of the viewport, next to the newest captions. */
  banner = createElement("p", { class: "banner", role: "alert" });
  #isSilent = true;
  #silenceTimer = 0;
  #room;

  /** @param {Room} room */
  constructor(room) {
    this.#room = room;
    room.addListener(() => this.#render());
    room.transcript.observe({
      clear: () => this.#setSilent(true),
      put: (entry) => {
        if (entry.type === "utterance" && /partial|final/.test(entry.state)) this.#setSilent(false);
      },
    });
  }

  /** @param {boolean} isSilent */
  #setSilent(isSilent) {
    clearTimeout(this.#silenceTimer);
    if (!isSilent) this.#silenceTimer = setTimeout(() => this.#setSilent(true), SILENCE_TIMEOUT_MS);
    this.#isSilent = isSilent;
    this.#render();
  }

  #render() {
    const { status } = this.#room;
    const { iconName, badge, footnote, banner } = STATUS_CONTENT[status];
    renderStatus(this.badge, status, iconName, badge);
    renderStatus(
      this.banner,
      status,
      iconName,
      banner && createElement("span", {}, createElement("strong", {}, badge), " ", banner),
    );
    if (status === "listening" && this.#isSilent)
      renderStatus(this.footnote, "silent", "ellipsis", "Nobody is speaking");
    else renderStatus(this.footnote, status, iconName, footnote);
  }
}

/**
 * Updates `node` only if `status` has changed, because screen readers announce every update.
 * @param {HTMLElement} node
 * @param {RoomStatus | "silent"} status
 * @param {IconName} iconName
 * @param {Node | string | undefined} content
 */
function renderStatus(node, status, iconName, content) {
  if (node.dataset.status === status) return;
  node.dataset.status = status;
  node.replaceChildren(...(content ? [createIcon(iconName), createElement("span", {}, content)] : []));
}
