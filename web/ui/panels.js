// Full-page panels for errors and for the room list.

/** @import { Session } from "../daemon/session.js" */
/** @import { View } from "./layout.js" */
import { createElement } from "./dom.js";
import { buildViewUrl, createLogo, renderView } from "./layout.js";

/**
 * @param {string} title
 * @param {(Node | false)[]} children
 */
export function showPanel(title, ...children) {
  renderView(
    title,
    createElement("main", { class: "panel stack" }, createLogo(), createElement("h1", {}, title), ...children),
  );
}

export function showAccessDenied() {
  showPanel(
    "These captions are private",
    createElement(
      "p",
      {},
      "Open the meeting's link, or scan its QR code. If yours no longer works, ask the host for a new one.",
    ),
    createElement("p", { class: "hint" }, "If you run scribed, it printed your link when it started."),
  );
}

export function showLoadFailure() {
  showPanel("The page did not load", createElement("p", {}, "Reload it. If that does not help, update your browser."));
}

export function showUnreachable() {
  showPanel("Cannot reach scribed", createElement("p", {}, "Check that it is running. This page keeps trying."));
}

/**
 * @param {Session} session
 * @param {View} view
 * @param {string | null} unknownRoom The room that the URL requested, if it does not exist.
 */
export function showRoomList({ role, rooms }, view, unknownRoom) {
  const links = rooms.map((room) => createElement("a", { class: "card", href: buildViewUrl(view, { room }) }, room));
  showPanel(
    "Choose a room",
    unknownRoom !== null && createElement("p", {}, `There is no room called “${unknownRoom}”.`),
    createElement("ul", { class: "rooms stack" }, ...links.map((link) => createElement("li", {}, link))),
    role === "operator" &&
      createElement("p", {}, createElement("a", { href: buildViewUrl("archive") }, "Past meetings")),
  );
}
