// The layout that all views share: the top bar, navigation and cards.

/** @import { Session } from "../daemon/session.js" */
/** @import { IconName } from "./icons.js" */
import { createElement } from "./dom.js";
import { createIcon } from "./icons.js";

/** @typedef {"reading" | "display" | "operator" | "archive"} View */

/** @type {[View, string, IconName][]} */
const TABS = [
  ["reading", "Captions", "captions"],
  ["display", "Display", "display"],
  ["operator", "Operator", "sliders"],
  ["archive", "Archive", "archive"],
];

/**
 * @param {View} view
 * @param {Record<string, string | undefined>} [options]
 */
export function buildViewUrl(view, options = {}) {
  const query = new URLSearchParams(view === "reading" ? {} : { view });
  for (const [name, value] of Object.entries(options)) if (value !== undefined) query.set(name, value);
  return query.size ? `/?${query}` : "/";
}

/**
 * Replaces the whole view.
 * @param {string} title
 * @param {(Node | false)[]} children
 */
export function renderView(title, ...children) {
  document.title = `${title} · scribed`;
  document.body.replaceChildren(...children.filter((child) => !!child));
}

/**
 * Creates the top bar. Only operators get the navigation tabs.
 * @param {Session} session
 * @param {{ view: View, title: string, room?: string }} location
 * @param {(Node | false)[]} tools
 */
export function createTopBar({ role, rooms }, { view, title, room }, ...tools) {
  const tabs = TABS.map(([target, label, iconName]) => {
    const href = buildViewUrl(target, { room: target === "archive" ? undefined : room });
    const ariaCurrent = target === view ? "page" : "false";
    return createElement(
      "a",
      { href, title: label, "aria-current": ariaCurrent },
      createIcon(iconName),
      createElement("span", {}, label),
    );
  });
  const hasRoomListLink = rooms.length > 1 && room !== undefined;
  const home = hasRoomListLink
    ? createElement("a", { href: buildViewUrl(view), "aria-label": "Rooms", title: "Rooms" }, createLogo())
    : createLogo();
  return createElement(
    "header",
    { class: "top-bar" },
    createElement("div", { class: "branding" }, home, createElement("h1", {}, title)),
    role === "operator" && createElement("nav", { class: "tabs", "aria-label": "Views" }, ...tabs),
    createElement("div", { class: "tools" }, ...tools),
  );
}

export const createLogo = () => createElement("img", { class: "logo", src: "/icon.svg", alt: "" });

/**
 * @param {string} title
 * @param {(Node | false)[]} children
 */
export const createCard = (title, ...children) =>
  createElement("section", { class: "card stack", "aria-label": title }, createElement("h2", {}, title), ...children);
