// Renders one transcript entry. Each entry has its own row, so editing one never rewraps another.

/** @import { SpeakerInfo } from "../daemon/types.js" */
/** @import { TranscriptEntry } from "../model/transcript.js" */
import { formatSpeakerName, formatTimestamp } from "../model/format.js";
import { createAvatar, renderSpeaker } from "../ui/avatar.js";
import { createElement, setText } from "../ui/dom.js";
import { patchWords } from "./words.js";

export class SpeakerLabel {
  #avatar = createAvatar();
  #name = createElement("bdi", { class: "speaker" });
  node = createElement("p", { class: "label" }, this.#avatar, this.#name);

  /** @param {SpeakerInfo} speakerInfo */
  render(speakerInfo) {
    renderSpeaker(this.node, this.#avatar, speakerInfo);
    setText(this.#name, formatSpeakerName(speakerInfo));
  }
}

export class CaptionRow {
  line = createElement("p", { class: "words", dir: "auto" });
  /** @type {SpeakerLabel | undefined} Created by `hydrate`, like the word spans. */
  #label;
  #time = createElement("span", { class: "time" });

  /** @param {TranscriptEntry} entry */
  constructor(entry) {
    this.entry = entry;
    this.node = createElement("div", { class: entry.type, "data-id": String(entry.id) }, this.line);
  }

  /** @param {TranscriptEntry} entry */
  render(entry) {
    this.entry = entry;
    if (entry.type === "note") return setText(this.line, entry.text);
    const { node } = this;
    node.setAttribute("data-speaker", entry.speaker);
    node.setAttribute("data-state", entry.state);
    if (!this.#label) return setText(this.line, `${formatSpeakerName(entry)}: ${entry.text}`);

    this.#label.render(entry);
    node.dataset.color = this.#label.node.dataset.color;
    node.ariaHidden = entry.state === "partial" ? "true" : null;
    setText(this.#time, formatTimestamp(entry.start));
    patchWords(this.line, entry);
  }

  /**
   * Creates the label and the word spans. Until then, a row is plain text, which is far cheaper and suffices for
   * find-in-page and screen readers.
   */
  hydrate() {
    if (this.#label || this.entry.type === "note") return;
    this.#label = new SpeakerLabel();
    this.#label.node.append(" ", this.#time);
    this.line.replaceChildren();
    this.node.prepend(this.#label.node);
    this.render(this.entry);
  }
}
