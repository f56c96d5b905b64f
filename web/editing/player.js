// Plays the recording from a word to the end of its line, and highlights the word being played.

/** @import { CaptionList } from "../captions/captions.js" */
/** @import { WordPosition } from "./cursor.js" */
import { encodeUrl } from "../daemon/api.js";
import { createElement } from "../ui/dom.js";
import { showToast } from "../ui/toast.js";

/** The approximate accuracy of word timestamps. */
const MARGIN_SECONDS = 0.15;
/** The daemon returns at most 60 seconds of audio per request. */
const MAX_CLIP_SECONDS = 59;

export class Player {
  node = createElement("audio");
  /** @type {Element | undefined} */
  #highlightedSpan;
  #animationFrame = 0;
  #captions;

  /** @param {CaptionList} captions */
  constructor(captions) {
    this.#captions = captions;
    this.node.addEventListener("error", () => showToast("There is no recording of this part."));
  }

  get isPlaying() {
    return !this.node.paused && !this.node.error;
  }

  /**
   * @param {string} meeting
   * @param {WordPosition} position
   */
  play(meeting, { utterance, index }) {
    const start = Math.max(0, utterance.words[index].start - MARGIN_SECONDS);
    const end = Math.min(utterance.end + MARGIN_SECONDS, start + MAX_CLIP_SECONDS);
    this.node.src = encodeUrl`/meetings/${meeting}/audio?start=${start.toFixed(2)}&end=${end.toFixed(2)}`;
    // The promise rejects when the next click interrupts playback. A real failure also fires an `error` event.
    this.node.play().catch(() => {});

    const updateHighlight = () => {
      const playingIndex = utterance.words.findLastIndex((word) => word.start <= start + this.node.currentTime);
      const spans = this.#captions.getRow(utterance.id)?.line.children;
      this.#highlightedSpan?.classList.remove("playing");
      this.#highlightedSpan = this.isPlaying ? spans?.[Math.max(index, playingIndex)] : undefined;
      this.#highlightedSpan?.classList.add("playing");
      if (this.#highlightedSpan) this.#animationFrame = requestAnimationFrame(updateHighlight);
    };
    cancelAnimationFrame(this.#animationFrame);
    updateHighlight();
  }

  stop() {
    this.node.pause();
  }
}
