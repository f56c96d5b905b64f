// The inline editor for one line. It tracks that line's words through revisions, independently of the cursor.

/** @import { Pane } from "../captions/pane.js" */
/** @import { LineSnapshot } from "../model/line-snapshot.js" */
/** @import { Corrections } from "./corrections.js" */
/** @import { WordPosition } from "./cursor.js" */
import { encodeUrl, fetchWithTimeout, isAccessLost } from "../daemon/api.js";
import { normalizeText } from "../model/text.js";
import { createButton, createForm } from "../ui/controls.js";
import { createElement, setText } from "../ui/dom.js";
import { showToast } from "../ui/toast.js";
import { warnBeforeUnload } from "../ui/unload.js";

const ERASURE_WARNING = "Saving deletes this line and erases its recording for good. Undo brings back only the words.";

export class LineEditor {
  #input = createElement("textarea", { "aria-label": "Corrected text", rows: "2", dir: "auto" });
  #conflict = createElement("p", { class: "conflict", role: "alert" });
  #erasureWarning = createElement("p", { class: "conflict", role: "alert" });
  #form = createForm(
    { class: "line-editor" },
    () => this.#save(),
    this.#conflict,
    this.#input,
    this.#erasureWarning,
    createElement(
      "div",
      { class: "actions" },
      createButton("Cancel", () => this.close()),
      createElement("button", { class: "button primary" }, "Save"),
    ),
  );
  /** @type {LineSnapshot | undefined} The line as it was when the editor opened. */
  #snapshot;
  #isSyncScheduled = false;
  #pane;
  #corrections;
  #hasAudio;

  /**
   * @param {Pane} pane
   * @param {Corrections} corrections
   * @param {() => boolean} hasAudio
   */
  constructor(pane, corrections, hasAudio) {
    this.#pane = pane;
    this.#corrections = corrections;
    this.#hasAudio = hasAudio;
    this.#input.addEventListener("input", () => this.#showErasureWarning());
    this.#form.addEventListener("keydown", (event) => {
      if (event.isComposing) return event.stopPropagation();
      if (event.key === "Escape") this.close();
      if (event.key === "Enter" && event.target === this.#input) {
        event.preventDefault();
        if (!event.repeat) this.#form.requestSubmit();
      }
      event.stopPropagation();
    });
    const scheduleSync = () => this.#scheduleSync();
    pane.transcript.observe({ clear: () => this.#handleClear(), put: scheduleSync, remove: scheduleSync });
    warnBeforeUnload(() => this.#isModified);
  }

  get isOpen() {
    return !!this.#snapshot;
  }

  get #isModified() {
    return !!this.#snapshot && normalizeText(this.#input.value) !== this.#snapshot.line.text;
  }

  /**
   * Opens the editor, unless it holds typed text. In that case it is brought into view instead.
   * @param {WordPosition} position Its word is selected, so that typing replaces it.
   * @param {string} [text] The initial text, if not the line's own.
   */
  open({ utterance, index }, text) {
    if (this.#isModified) return this.requestDecision();
    const words = utterance.words.map((word) => word.text);
    const offset = words.slice(0, index).reduce((sum, word) => sum + word.length + 1, 0);
    this.#snapshot = this.#corrections.takeSnapshot(utterance);
    this.#input.value = text ?? words.join(" ");
    this.#input.readOnly = false;
    this.#showErasureWarning();
    this.#syncWithTranscript();
    this.reveal();
    this.#input.setSelectionRange(offset, offset + words[index].replace(/[.,?!:;]+$/, "").length);
  }

  reveal() {
    this.#pane.pauseAutoScroll();
    this.#input.focus();
    this.#form.scrollIntoView({ block: "nearest" });
  }

  /** Responds to an action that has to wait until the editor is closed. */
  requestDecision() {
    this.reveal();
    showToast("Save or cancel this correction first.");
  }

  close() {
    if (!this.#snapshot) return;
    this.#snapshot = undefined;
    this.#detach();
    this.#pane.scroller.focus({ preventScroll: true });
  }

  #showErasureWarning() {
    setText(this.#erasureWarning, this.#hasAudio() && !normalizeText(this.#input.value) ? ERASURE_WARNING : "");
    if (this.#erasureWarning.textContent) this.#form.scrollIntoView({ block: "nearest" });
  }

  /** Defers to a microtask, when the whole event has been applied. */
  #scheduleSync() {
    if (!this.#snapshot || this.#isSyncScheduled) return;
    this.#isSyncScheduled = true;
    // Moving or removing the editor's row leaves the focus on the body.
    const hadFocus = document.activeElement === document.body || this.#form.contains(document.activeElement);
    queueMicrotask(() => {
      this.#isSyncScheduled = false;
      this.#syncWithTranscript();
      if (hadFocus && !this.#form.contains(document.activeElement)) this.#input.focus({ preventScroll: true });
    });
  }

  /** Puts the editor on the line that now holds its words, and reports how that line has changed. */
  #syncWithTranscript() {
    const snapshot = this.#snapshot;
    if (!snapshot || this.#input.readOnly) return;
    const isShown = snapshot.meeting === this.#corrections.getMeetingId();
    const successors = isShown ? snapshot.findSuccessors(this.#pane.transcript.utterances) : [];
    const text = successors.map((line) => line.text).join(" ");
    let message = "";
    if (!isShown) message = "This line's meeting is no longer shown. Saving corrects it in the archive.";
    else if (!text) message = "While you typed, this line was removed. Saving adds it again.";
    else if (text !== snapshot.line.text) {
      message = `While you typed, this line became “${text}” Saving applies only your changes.`;
    }
    snapshot.isRemovalReported ||= isShown && !text;
    setText(this.#conflict, message);

    const row = successors[0] && this.#pane.captions.getRow(successors[0].id)?.node;
    if (this.#form.parentNode === (row ?? this.#pane.node.parentNode)) return;
    this.#detach();
    row?.classList.add("editing");
    if (row) row.append(this.#form);
    else this.#pane.node.after(this.#form);
  }

  /** Keeps the draft when the room switches to another meeting, and discards it if its meeting was deleted. */
  async #handleClear() {
    const snapshot = this.#snapshot;
    if (!snapshot || !this.#isModified) return this.close();
    this.#scheduleSync();
    const isGone = await fetchWithTimeout(encodeUrl`/meetings/${snapshot.meeting}`).then(() => false, isAccessLost);
    if (!isGone || snapshot !== this.#snapshot) return;
    this.close();
    showToast("The meeting is no longer available, so your correction was not saved.");
  }

  #detach() {
    this.#form.parentElement?.classList.remove("editing");
    this.#form.remove();
  }

  async #save() {
    const snapshot = this.#snapshot;
    if (!snapshot || this.#input.readOnly) return;
    // Whatever was typed during the request would be lost when the editor closes.
    this.#input.readOnly = true;
    try {
      await this.#corrections.saveText(snapshot, this.#input.value);
      if (snapshot === this.#snapshot) this.close();
    } finally {
      if (snapshot === this.#snapshot) this.#input.readOnly = false;
      this.#scheduleSync();
    }
  }
}
