// The word selection. It stays at its time in the meeting when lines are revised, split and joined.

/** @import { Pane } from "../captions/pane.js" */
/** @import { Utterance, Word } from "../daemon/types.js" */
/** @import { TranscriptEntry } from "../model/transcript.js" */
import { isLowConfidence } from "../model/confidence.js";

/** @typedef {{ utterance: Utterance, index: number }} WordPosition */
/** @typedef {1 | -1} Direction */

export class Cursor {
  /** @type {WordPosition | undefined} */
  position;
  /** @type {Word | undefined} The word as it was when the user selected it. */
  #anchorWord;
  /** @type {Element | undefined} */
  #selectedSpan;
  #pane;
  #onChange;

  /**
   * @param {Pane} pane
   * @param {() => void} onChange
   */
  constructor(pane, onChange) {
    this.#pane = pane;
    this.#onChange = onChange;
    // The microtask runs after the whole event has been applied, when the successor of a joined line exists.
    const handleEntryChange = (/** @type {TranscriptEntry} */ entry) => {
      if (!this.position) return;
      if (entry.id === this.position.utterance.id || this.#hasAnchorWord(entry))
        queueMicrotask(() => this.#restoreSelection());
    };
    pane.transcript.observe({
      clear: () => this.position && this.clear(),
      put: handleEntryChange,
      remove: handleEntryChange,
    });
  }

  /** @param {WordPosition | undefined} position */
  moveTo(position) {
    if (!position) return;
    this.#pane.pauseAutoScroll();
    this.#anchorWord = position.utterance.words[position.index];
    this.#setSelection(position);
    this.#selectedSpan?.scrollIntoView({ block: "nearest" });
  }

  clear() {
    this.#setSelection(undefined);
    this.#pane.resumeAutoScroll();
  }

  /** @param {Direction} direction */
  stepWord(direction) {
    this.moveTo(this.#findWord(direction, () => true));
  }

  /** @param {Direction} direction */
  stepLine(direction) {
    this.moveTo(
      this.#findWord(direction, ({ utterance, index }) => index === 0 && utterance.id !== this.position?.utterance.id),
    );
  }

  /**
   * Selects the previous or next low-confidence word, wrapping around at the ends.
   * @param {Direction} direction
   * @returns {boolean} Whether there is a low-confidence word.
   */
  stepLowConfidence(direction) {
    const isMatch = (/** @type {WordPosition} */ { utterance, index }) =>
      isLowConfidence(utterance.words[index], utterance);
    const found = this.#findWord(direction, isMatch) ?? this.#findWord(direction, isMatch, null);
    this.moveTo(found);
    return !!found;
  }

  /**
   * @param {Direction} direction
   * @param {(position: WordPosition) => boolean} predicate
   * @param {WordPosition | null} from The exclusive start of the search, or `null` to search the whole meeting.
   */
  #findWord(direction, predicate, from = this.position ?? this.#getViewportEdge(direction)) {
    const lines = this.#pane.transcript.utterances.filter(({ state }) => state !== "partial");
    if (direction < 0) lines.reverse();
    const firstLineIndex = Math.max(
      0,
      lines.findIndex(({ id }) => id === from?.utterance.id),
    );
    for (const utterance of lines.slice(firstLineIndex)) {
      const edgeIndex = direction > 0 ? 0 : utterance.words.length - 1;
      const startIndex = from && utterance.id === from.utterance.id ? from.index + direction : edgeIndex;
      for (let index = startIndex; index in utterance.words; index += direction) {
        if (predicate({ utterance, index })) return { utterance, index };
      }
    }
    return undefined;
  }

  /**
   * Returns the position just outside the visible lines, from which a step in `direction` enters them.
   * @param {Direction} direction
   * @returns {WordPosition | null}
   */
  #getViewportEdge(direction) {
    const { top, bottom } = this.#pane.scroller.getBoundingClientRect();
    const utterance = this.#pane.captions.findRowAtY(direction > 0 ? top : bottom)?.entry;
    if (utterance?.type !== "utterance") return null;
    return { utterance, index: direction > 0 ? -1 : utterance.words.length };
  }

  /** @param {TranscriptEntry | undefined} entry */
  #hasAnchorWord(entry) {
    if (entry?.type !== "utterance" || entry.state === "partial") return false;
    return entry.words.some(({ start, text }) => start === this.#anchorWord?.start && text === this.#anchorWord.text);
  }

  #restoreSelection() {
    if (!this.position || !this.#anchorWord) return;
    const { transcript } = this.#pane;
    const { start } = this.#anchorWord;
    const sameLine = transcript.getUtterance(this.position.utterance.id);
    // A split can move the word to another line.
    const lineWithWord = [sameLine, ...transcript.utterances].find((line) => this.#hasAnchorWord(line));
    const utterance = lineWithWord ?? sameLine ?? transcript.findUtteranceAt(start);
    if (!utterance || utterance.state === "partial") this.clear();
    else this.#setSelection(findWordPosition(utterance, start));
  }

  /** @param {WordPosition | undefined} position */
  #setSelection(position) {
    this.position = position;
    this.#selectedSpan?.classList.remove("selected");
    this.#selectedSpan = position && this.#pane.captions.getRow(position.utterance.id)?.line.children[position.index];
    this.#selectedSpan?.classList.add("selected");
    this.#onChange();
  }
}

/**
 * Returns the position of the word of `utterance` whose start is nearest to `seconds`.
 * @param {Utterance} utterance
 * @param {number} seconds
 * @returns {WordPosition}
 */
export function findWordPosition(utterance, seconds) {
  const distances = utterance.words.map(({ start }) => Math.abs(start - seconds));
  return { utterance, index: distances.indexOf(Math.min(...distances)) };
}
