/** @import { Utterance, Word } from "../daemon/types.js" */

/** Words with a confidence below this value are marked for review. */
const LOW_CONFIDENCE_THRESHOLD = 0.6;

/**
 * @param {Word} word
 * @param {Utterance} utterance
 */
export const isLowConfidence = (word, { state }) => state !== "partial" && word.confidence < LOW_CONFIDENCE_THRESHOLD;
