// The Undo button, and its keyboard shortcut.

/** @import { UndoStack } from "./undo-stack.js" */
import { createButton } from "../ui/controls.js";
import { runAction, showToast } from "../ui/toast.js";

/** Text fields have the browser's own undo, and dialogs are modal. */
const EXEMPT_TARGETS = "textarea, input:not([type=range], [type=file], [type=checkbox]), dialog *";

/**
 * @param {UndoStack} undoStack
 * @param {() => boolean} hasAudio
 */
export function createUndoButton(undoStack, hasAudio) {
  async function undoNewest() {
    const entry = await undoStack.undoNewest();
    if (!entry) return showToast("There is nothing to undo.");
    const note =
      entry.erasedRecording && hasAudio() ? "The words are back, but their recording is erased." : entry.note;
    showToast(`Undid ${entry.label}.${note ? ` ${note}` : ""}`);
  }

  const node = createButton("Undo", undoNewest, { icon: "undo", variant: "undo" });
  function render() {
    // Not `disabled`, which would drop the focus after the last undo.
    node.ariaDisabled = String(!undoStack.newest);
    node.title = undoStack.newest ? `Undo ${undoStack.newest.label}` : "Nothing to undo";
  }
  undoStack.addListener(render);
  render();

  addEventListener("keydown", (event) => {
    const hasModifier = (event.ctrlKey || event.metaKey) && !event.shiftKey && !event.altKey;
    // A layout without Latin letters has the shortcut on the key in the position of Z.
    const isZ = /^[ -~]$/.test(event.key) ? event.key.toLowerCase() === "z" : event.code === "KeyZ";
    if (!hasModifier || !isZ || (event.target instanceof Element && event.target.matches(EXEMPT_TARGETS))) return;
    event.preventDefault();
    if (!event.repeat) runAction(undoNewest);
  });
  return node;
}
