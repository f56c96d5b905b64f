// The card with each channel's level meter and health, and the caption lag.

/** @import { RoomReport } from "../daemon/types.js" */
/** @import { Room } from "../model/room.js" */
import { getChannelKey } from "../model/room.js";
import { createElement, createKeyedList, setText } from "../ui/dom.js";
import { createCard } from "../ui/layout.js";

/** The level, in dBFS, of an empty meter. */
const MIN_LEVEL_DBFS = -70;
const HEALTH_LABELS = {
  good: "Good",
  apart: "Silent or apart",
  foreign: "Noisy",
  clipped: "Clipping",
  duplicate: "Duplicate",
  down: "No signal",
};

/** @typedef {RoomReport["levels"][number]} Level */

/** @param {Room} room */
export function createMicrophonesCard(room) {
  const list = createElement("ul", { class: "channels" });
  const summary = createElement("p", { class: "hint numeric" });

  /** @param {Level} level */
  function getChannelHealth(level) {
    const { devices, channels, clipping } = room.conditions;
    if ((devices.get(level.source) ?? "ok") !== "ok") return "down";
    return channels.get(getChannelKey(level)) ?? (clipping.has(getChannelKey(level)) ? "clipped" : "good");
  }

  const update = createKeyedList(list, getChannelKey, (/** @type {Level} */ { source, channel }) => {
    const name = source ? `${source}·${channel}` : String(channel);
    const range = { "aria-valuemin": String(MIN_LEVEL_DBFS), "aria-valuemax": "0" };
    const meter = createElement("span", {
      class: "meter",
      role: "meter",
      "aria-label": `Level of channel ${name}`,
      ...range,
    });
    const healthLabel = createElement("span", { class: "channel-health" });
    const node = createElement("li", {}, createElement("span", { class: "hint numeric" }, name), meter, healthLabel);
    /** @param {Level} level */
    function update(level) {
      const db = Math.round(Math.max(MIN_LEVEL_DBFS, Math.min(0, level.db)));
      meter.ariaValueNow = String(db);
      meter.ariaValueText = `${db} dB`;
      meter.style.setProperty("--level", String(1 - db / MIN_LEVEL_DBFS));
      node.dataset.health = getChannelHealth(level);
      setText(healthLabel, HEALTH_LABELS[getChannelHealth(level)]);
    }
    return { node, update };
  });

  const node = createCard("Microphones", summary, list);
  node.classList.add("microphones");
  return {
    node,
    /** @param {RoomReport} report */
    render({ levels, lag, state }) {
      update(levels);
      const layouts = [...room.conditions.layouts.values()].map((layout) => ` · Layout: ${layout}`).join("");
      setText(
        summary,
        state === "idle" ? "Not listening until a meeting starts." : `Lag ${lag.toFixed(1)} s${layouts}`,
      );
    },
  };
}
