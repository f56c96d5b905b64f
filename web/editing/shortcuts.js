// Keyboard shortcuts and their help dialog. They apply only while the transcript has the focus, so dictation cannot
// trigger them.

import { openDialog } from "../ui/dialog.js";
import { createElement } from "../ui/dom.js";
import { runAction } from "../ui/toast.js";

/**
 * @typedef {object} Shortcut
 * @property {string[]} keys As in `KeyboardEvent.key`, with letters in upper case. Letters, ArrowUp and ArrowDown
 * may have the prefix "Shift+".
 * @property {string} description
 * @property {(keyIndex: number) => unknown} [handler] Gets an index into `keys`. If absent, the keys are only listed.
 * @property {() => boolean} [isEnabled] If it returns false, the key keeps its default action.
 * @property {boolean} [allowsRepeat] Whether auto-repeat calls `handler` again. Only for cursor movement.
 */

/** @type {Record<string, string>} */
const KEY_LABELS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space", Escape: "Esc" };

/** @param {string} key */
const formatKey = (key) => key.replace(/[^+]+$/, (name) => KEY_LABELS[name] ?? name);

/**
 * @param {HTMLElement} container
 * @param {Shortcut[]} shortcuts
 */
export function bindShortcuts(container, shortcuts) {
  container.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !(event.target instanceof Element)) return;
    if (event.target.matches("button") && /^(Enter| )$/.test(event.key)) return;
    const isLetter = /^[a-z]$/i.test(event.key);
    const prefix = event.shiftKey && (isLetter || /^Arrow(Up|Down)$/.test(event.key)) ? "Shift+" : "";
    const key = prefix + (isLetter ? event.key.toUpperCase() : event.key);
    const shortcut = shortcuts.find(({ keys, isEnabled }) => keys.includes(key) && (isEnabled?.() ?? true));
    if (!shortcut) return;
    event.preventDefault();
    if (event.repeat && !shortcut.allowsRepeat) return;
    runAction(() => shortcut.handler?.(shortcut.keys.indexOf(key)));
  });
}

/** @param {Shortcut[]} shortcuts */
export function openShortcutsDialog(shortcuts) {
  const rows = shortcuts.flatMap(({ keys, description }) => [
    createElement("dt", {}, ...keys.map((key) => createElement("kbd", {}, formatKey(key)))),
    createElement("dd", {}, description),
  ]);
  openDialog(
    "Keys",
    createElement("p", { class: "hint" }, "These work in the transcript. Esc goes there from anywhere."),
    createElement("dl", { class: "keys" }, ...rows),
  );
}
