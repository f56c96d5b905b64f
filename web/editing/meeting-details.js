// A meeting's title field and share dialog.

/** @import { UndoStack } from "./undo-stack.js" */
import { encodeUrl, sendRequest } from "../daemon/api.js";
import { normalizeText } from "../model/text.js";
import { createButton, createInlineField } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { createElement } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";
import { showToast } from "../ui/toast.js";
import { UndoConflict } from "./undo-stack.js";

/**
 * @param {() => string | undefined} getMeetingId While it returns `undefined`, the title is kept only in the field.
 * @param {UndoStack} undoStack
 */
export function createTitleField(getMeetingId, undoStack) {
  /** @param {string} title */
  async function saveTitle(title) {
    const id = getMeetingId();
    if (!id) return;
    const url = encodeUrl`/meetings/${id}`;
    const fetchTitle = async () => (await sendRequest("GET", url)).title ?? "";
    const oldTitle = await fetchTitle();
    await sendRequest("PATCH", url, { title });
    async function revert() {
      if (![normalizeText(title), oldTitle].includes(await fetchTitle())) throw new UndoConflict();
      await sendRequest("PATCH", url, { title: oldTitle });
      if (id === getMeetingId()) field.render(oldTitle);
    }
    undoStack.push({ label: "the change of title", revert });
  }

  const field = createInlineField(
    { class: "inline-field title", "aria-label": "Title of the meeting", placeholder: "Untitled meeting" },
    (title) => undoStack.trackChange(() => saveTitle(title)),
  );
  return field;
}

/**
 * @param {string} label
 * @param {string} url
 */
export function createLinkField(label, url) {
  const field = createElement("input", { type: "text", readonly: "", value: url, "aria-label": label });
  async function copyLink() {
    field.select();
    const isCopied = await navigator.clipboard?.writeText(url).then(
      () => true,
      () => false,
    );
    showToast(isCopied ? "The link is copied." : "The link is selected. Copy it from there.");
  }
  return createElement(
    "div",
    { class: "field-row" },
    field,
    createButton(`Copy the ${label.toLowerCase()}`, copyLink, { icon: "copy", variant: "icon-only" }),
  );
}

/** @param {string} meeting */
export async function openShareDialog(meeting) {
  const { url } = await sendRequest("GET", encodeUrl`/meetings/${meeting}/link`);
  const isLoopback = /^(localhost|127\.[\d.]+|\[::1\])$/.test(new URL(url).hostname);
  const loopbackWarning =
    "This link works on this computer only. For phones, start scribed with --listen and a network address.";
  openDialog(
    "Invite readers",
    createElement("img", { class: "qr", src: encodeUrl`/meetings/${meeting}/qr`, alt: "QR code of the viewer link" }),
    createElement("p", {}, "Anybody with this link can read this meeting, and no other. They need no account."),
    createLinkField("Viewer link", url),
    isLoopback && createElement("p", { class: "warning" }, createIcon("warning"), loopbackWarning),
  );
}
