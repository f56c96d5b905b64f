// A line as it was when a correction began, and how that correction maps onto the lines that have replaced it.

/** @import { Utterance } from "../daemon/types.js" */
/** @import { TimeSpan } from "./word-links.js" */
import { normalizeText } from "./text.js";
import { containsMidpoint, linkWords, matchEqualWords } from "./word-links.js";
import { mergeWords } from "./word-merge.js";

/** @typedef {{ utterance: Utterance, text: string }} TextEdit Empty `text` deletes the utterance. */

/** Lines within this distance are kept as context, so that their words are not attributed to the line after a join. */
const CONTEXT_SECONDS = 2;
/** Consecutive lines may overlap by this much, since word times are approximate. */
const MAX_OVERLAP_SECONDS = 0.25;

/** @type {(first: TimeSpan, second: TimeSpan) => number} In seconds, and negative if they are apart. */
const getOverlap = (first, second) => Math.min(first.end, second.end) - Math.max(first.start, second.start);

export class LineSnapshot {
  /** Set once the user has been told that the line was removed. Saving then adds it again. */
  isRemovalReported = false;
  #neighbors;

  /**
   * @param {string} meeting
   * @param {Utterance} line
   * @param {Utterance[]} utterances The whole transcript.
   */
  constructor(meeting, line, utterances) {
    this.meeting = meeting;
    this.line = line;
    this.#neighbors = utterances.filter((other) => other.id !== line.id && getOverlap(line, other) > -CONTEXT_SECONDS);
  }

  /**
   * @param {Utterance[]} utterances The transcript as it is now.
   * @returns {Utterance[]} The lines that hold the snapshot's words, in order. Empty if the line was removed.
   */
  findSuccessors(utterances) {
    const { line } = this;
    const isDescendant = (/** @type {Utterance} */ { id, replaces }) => id === line.id || !!replaces?.includes(line.id);
    /** @param {Utterance} candidate */
    const isUnrelated = (candidate) =>
      this.#neighbors.some(
        (old) =>
          old.id === candidate.id &&
          (old.text === candidate.text ||
            (old.speaker !== line.speaker && getOverlap(old, line) > MAX_OVERLAP_SECONDS)),
      );
    const descendants = utterances.filter(isDescendant);
    // Only time and text associate the other parts of a split with the line.
    const candidates = utterances
      .filter((other) => other.state !== "partial" && getOverlap(line, other) > 0)
      .filter((other) => !isDescendant(other) && !isUnrelated(other))
      .map((other) => ({ other, matchCount: matchEqualWords(line.words, other.words).length }))
      .filter(({ other, matchCount }) => matchCount || other.speaker === line.speaker || descendants.length)
      .sort((first, second) => second.matchCount - first.matchCount);
    const successors = [...descendants];
    for (const { other } of candidates) {
      const isSimultaneous = successors.some(
        (known) => getOverlap(known, other) > MAX_OVERLAP_SECONDS || containsMidpoint(known, other),
      );
      if (!isSimultaneous) successors.push(other);
    }
    successors.sort((first, second) => first.start - second.start);

    const words = successors.flatMap((successor) => successor.words);
    const linkedWords = new Set(this.#linkTo(successors).flatMap((targets) => targets.map((index) => words[index])));
    return successors.filter((successor) => successor.words.some((word) => linkedWords.has(word)));
  }

  /**
   * @param {string} typedText The user's version of the snapshot's line.
   * @param {Utterance[]} utterances The transcript as it is now.
   * @returns {TextEdit[] | undefined} `undefined` if the line was removed.
   */
  planEdits(typedText, utterances) {
    const text = normalizeText(typedText);
    // Unchanged text is saved too: that confirms the line, so its words no longer have low confidence.
    const unchanged = utterances.find((other) => other.id === this.line.id && other.text === this.line.text);
    if (unchanged) return [{ utterance: unchanged, text }];

    const successors = this.findSuccessors(utterances);
    if (!successors.length) return undefined;
    const current = successors.flatMap(({ words }) => words);
    const merged = mergeWords(this.line.words, text.split(" ").filter(Boolean), current, this.#linkTo(successors));
    return successors
      .map((utterance) => ({ utterance, text: merged.splice(0, utterance.words.length).flat().join(" ") }))
      .filter((edit) => edit.text !== edit.utterance.text);
  }

  /** @param {Utterance[]} successors */
  #linkTo(successors) {
    const { line } = this;
    const context = this.#neighbors.filter((other) => getOverlap(line, other) <= MAX_OVERLAP_SECONDS);
    const before = context.filter(({ start }) => start < line.start).flatMap(({ words }) => words);
    const after = context.filter(({ start }) => start >= line.start).flatMap(({ words }) => words);
    const current = successors.flatMap(({ words }) => words);
    return linkWords([...before, ...line.words, ...after], current).slice(
      before.length,
      before.length + line.words.length,
    );
  }
}
