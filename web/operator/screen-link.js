// The dialog that manages a room's persistent screen link, for a projector or OBS.

import { encodeUrl, sendRequest } from "../daemon/api.js";
import { createLinkField } from "../editing/meeting-details.js";
import { createButton } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { createElement } from "../ui/dom.js";

/** @param {string} room */
export async function openScreenLinkDialog(room) {
  const linkUrl = encodeUrl`/rooms/${room}/screen`;
  const links = createElement("div", { class: "stack" });

  /** @param {string} method */
  async function requestLink(method) {
    const url = (await sendRequest(method, linkUrl))?.url;
    const createLinkButton = createButton(url ? "Replace the link" : "Make a link", () => requestLink("POST"), {
      variant: url ? "" : "primary",
    });
    const actions = createElement(
      "div",
      { class: "actions" },
      url && createButton("Revoke", () => requestLink("DELETE"), { variant: "danger" }),
      createLinkButton,
    );
    links.replaceChildren(...(url ? createLinkFields(url) : []), actions);
    createLinkButton.focus();
  }

  await requestLink("GET");
  openDialog(
    "The room's screen",
    createElement("p", {}, "This link shows every meeting in this room as it happens, until you revoke it."),
    links,
  );
}

/** @param {string} url */
function createLinkFields(url) {
  const overlayUrl = new URL(url);
  overlayUrl.searchParams.set("background", "transparent");
  return [
    createElement("h3", {}, "For a projector"),
    createLinkField("Projector link", url),
    createElement("h3", {}, "For an OBS browser source"),
    createLinkField("Overlay link", overlayUrl.href),
  ];
}
