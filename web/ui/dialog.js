import { createButton, createForm } from "./controls.js";
import { createElement } from "./dom.js";

/**
 * Opens a modal dialog, which is removed from the DOM when it closes.
 * @param {string} title
 * @param {(Node | false)[]} children
 */
export function openDialog(title, ...children) {
  const closeButton = createButton("Close", () => dialog.close(), { icon: "close", variant: "plain icon-only" });
  const heading = createElement("div", { class: "heading" }, createElement("h2", {}, title), closeButton);
  const dialog = createElement("dialog", { "aria-label": title, closedby: "any" }, heading, ...children);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Asks for confirmation before a destructive `action`. If `action` fails, the dialog stays open.
 * @param {{ title: string, warning: string, confirmLabel: string }} options
 * @param {() => Promise<unknown>} action
 * @param {Node[]} fields
 */
export function openConfirmDialog({ title, warning, confirmLabel }, action, ...fields) {
  const confirmButton = createElement("button", { class: "button danger" }, confirmLabel);
  const actions = createElement(
    "div",
    { class: "actions" },
    createButton("Cancel", () => dialog.close()),
    confirmButton,
  );
  async function submitForm() {
    confirmButton.disabled = true;
    await action().finally(() => (confirmButton.disabled = false));
    dialog.close();
  }
  const dialog = openDialog(
    title,
    createForm({ class: "stack" }, submitForm, ...fields, createElement("p", {}, warning), actions),
  );
  return dialog;
}
