// The display view: a few rolling lines for a projector or a video overlay, configured by URL options.

/** @import { Session } from "../daemon/session.js" */
import { LivePane } from "../captions/pane.js";
import { Room } from "../model/room.js";
import { createElement } from "../ui/dom.js";
import { renderView } from "../ui/layout.js";
import { holdWakeLock } from "../ui/wake-lock.js";

/**
 * @param {Session} session
 * @param {string} roomName
 * @param {URLSearchParams} options
 */
export function openView(session, roomName, options) {
  /** @type {(option: string, min: number, defaultValue: number, max: number) => number} */
  const getClampedOption = (option, min, defaultValue, max) =>
    Math.max(min, Math.min(max, Number(options.get(option)) || defaultValue));
  const isOverlay = options.get("background") === "transparent";
  const theme = options.get("theme") === "light" && !isOverlay ? "light" : "dark";
  const root = document.documentElement;
  Object.assign(root.dataset, {
    theme,
    contrast: "normal",
    unsure: "plain",
    display: isOverlay ? "overlay" : "screen",
  });
  root.style.setProperty("--lines", String(Math.round(getClampedOption("lines", 1, isOverlay ? 2 : 3, 12))));
  root.style.setProperty("--size", String(getClampedOption("size", 50, 100, 200) / 100));

  const room = new Room(roomName, session.role);
  const pane = new LivePane(room);
  const { footnote, banner } = pane.status;
  pane.backToLiveButton.remove();
  const position = options.get("position") === "top" ? "top" : "bottom";
  const heading = createElement("h1", { class: "visually-hidden" }, roomName);
  renderView(
    roomName,
    createElement("main", { class: "display", "data-position": position }, heading, banner, footnote, pane.node),
  );
  holdWakeLock(room);
  room.connect();
}
