// Alerts about faults that need the operator's attention, with advice for each.

/** @import { RoomReport } from "../daemon/types.js" */
/** @import { Room } from "../model/room.js" */
import { createElement, createKeyedList } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";

const DEVICE_ADVICE = {
  missing: "is not there. Plug it in, and captions will go on.",
  busy: "is in use by another program.",
  stalled: "has stopped sending audio. Try plugging it in again.",
  silent: "sends only silence. Is it muted?",
  unsuitable: "cannot give the channels that this room is set up for.",
};

/** @param {Room} room */
export function createAlerts(room) {
  const node = createElement("div", { class: "alerts stack", role: "alert" });
  const update = createKeyedList(node, String, (/** @type {string} */ text) => ({
    node: createElement("p", { class: "warning" }, createIcon("warning"), text),
    update() {},
  }));

  return {
    node,
    /** @param {RoomReport} report */
    render({ state, storage_error }) {
      const { devices, isLagging, faultCount } = room.conditions;
      const messages = storage_error ? [`The transcript is not being saved: ${storage_error}`] : [];
      if (state === "idle") return update(messages);
      for (const [source, device] of devices) {
        if (device !== "ok" && device !== "closed")
          messages.push(`${source ? `Microphone ${source}` : "The microphone"} ${DEVICE_ADVICE[device]}`);
      }
      if (isLagging) messages.push("The processor cannot keep up, so captions come less often.");
      if (faultCount) messages.push("An internal error cost a moment of captions. The log has the details.");
      update(messages);
    },
  };
}
