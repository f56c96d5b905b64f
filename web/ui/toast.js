// Toast notifications about the results of user actions.

import { UserError } from "../model/user-error.js";
import { createElement } from "./dom.js";

const TOAST_DURATION_MS = 8000;

/** @param {string} message */
export function showToast(message) {
  document.querySelector(".toast")?.remove();
  const node = createElement("p", { class: "toast", role: "alert", popover: "manual" }, message);
  // Screen readers ignore whatever is outside the topmost dialog.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(node);
  node.showPopover();
  setTimeout(() => node.remove(), TOAST_DURATION_MS);
}

/**
 * Runs `action`, and shows the message of a `UserError` in a toast.
 * @param {() => unknown} action
 * @returns {Promise<boolean>} Whether `action` succeeded.
 */
export async function runAction(action) {
  try {
    await action();
    return true;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    showToast(error.message);
    return false;
  }
}
