// The dialog that lists the remembered voices and erases them.

/** @import { Voice } from "../daemon/voices.js" */
import { eraseVoice, fetchVoices } from "../daemon/voices.js";
import { formatDuration } from "../model/format.js";
import { createButton } from "../ui/controls.js";
import { openConfirmDialog, openDialog } from "../ui/dialog.js";
import { createElement, setText } from "../ui/dom.js";

const TITLE = "Remembered voices";
const DESCRIPTION = "Later meetings name these people. A voice is biometric data, stored until you erase it.";
const EMPTY_DESCRIPTION = "No voice is remembered. To add one, choose “Remember this voice” when you name a speaker.";

export const createVoicesButton = () => createButton(TITLE, openVoicesDialog, { icon: "listening", variant: "voices" });

async function openVoicesDialog() {
  const description = createElement("p", { class: "hint", role: "status" });
  const list = createElement("ul", { class: "voice-list stack" });
  const renderDescription = () => setText(description, list.children.length ? DESCRIPTION : EMPTY_DESCRIPTION);

  /** @param {Voice} voice */
  function createItem({ name, seconds }) {
    function confirmErasure() {
      const warning = "The voice is erased for good, and later meetings no longer name this person. Transcripts stay.";
      const confirmDialog = openConfirmDialog(
        { title: "Erase this voice?", warning, confirmLabel: "Erase" },
        () => eraseVoice(name).then(() => item.remove()),
        createElement("strong", { dir: "auto" }, name),
      );
      confirmDialog.addEventListener("close", () => {
        renderDescription();
        if (!item.isConnected) dialog.querySelector("button")?.focus();
      });
    }
    const eraseButton = createButton("Erase", confirmErasure, { icon: "trash" });
    eraseButton.ariaLabel = `Erase ${name}`;
    const duration = createElement("span", { class: "hint numeric" }, formatDuration(seconds));
    const item = createElement("li", {}, createElement("bdi", {}, name), duration, eraseButton);
    return item;
  }

  list.append(...(await fetchVoices()).map(createItem));
  renderDescription();
  const dialog = openDialog(TITLE, description, list);
}
