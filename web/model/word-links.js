// Aligns the words of an earlier line with the words of a revised transcript, by text and time.

/** @import { Word } from "../daemon/types.js" */
import { alignSequences, listUnpairedRanges } from "./alignment.js";

/** @typedef {{ start: number, end: number }} TimeSpan */

/** The maximum time shift of a word whose text a revision keeps. */
const MAX_SHIFT_SECONDS = 0.6;
/** The maximum time shift of a word whose text a revision changes. */
const MAX_REWORDED_SHIFT_SECONDS = 0.4;

/**
 * Removes case and punctuation, which change when lines are joined or split.
 * @param {string} text
 */
export const normalizeWord = (text) => text.toLowerCase().replace(/\p{P}/gu, "") || text;

/** @param {TimeSpan} span */
const getMidpoint = ({ start, end }) => (start + end) / 2;

/**
 * @param {TimeSpan} span
 * @param {TimeSpan} word
 * @param {number} [marginSeconds]
 */
export const containsMidpoint = ({ start, end }, word, marginSeconds = 0) =>
  start - marginSeconds < getMidpoint(word) && getMidpoint(word) < end + marginSeconds;

/** @type {(first: TimeSpan, second: TimeSpan, maxSeconds: number) => number} From 1 down to 0 at `maxSeconds` apart. */
const scoreProximity = (first, second, maxSeconds) =>
  1 - Math.abs(getMidpoint(first) - getMidpoint(second)) / maxSeconds;

/**
 * @param {Word[]} base
 * @param {Word[]} current
 * @returns {[number, number][]} The indices of the words that have the same text at about the same time.
 */
export function matchEqualWords(base, current) {
  const addKey = (/** @type {Word} */ word) => ({ ...word, key: normalizeWord(word.text) });
  return alignSequences(base.map(addKey), current.map(addKey), (first, second) => {
    const proximity = first.key === second.key ? scoreProximity(first, second, MAX_SHIFT_SECONDS) : 0;
    return Math.max(0, proximity) ** 2;
  });
}

/**
 * @param {Word[]} base
 * @param {Word[]} current
 * @returns {number[][]} For each word of `base`, the ascending indices of the corresponding words of `current`.
 */
export function linkWords(base, current) {
  /** @type {number[][]} */
  const links = base.map(() => []);
  const matches = matchEqualWords(base, current);
  for (const [i, j] of matches) links[i].push(j);

  for (const { leftStart, leftEnd, rightStart, rightEnd } of listUnpairedRanges(matches, base.length, current.length)) {
    const baseIndices = [...base.keys()].slice(leftStart, leftEnd);
    const currentIndices = [...current.keys()].slice(rightStart, rightEnd);
    // Word timestamps are too imprecise to link both halves of "every one" to "everyone" by time alone.
    /** @type {(i: number, j: number) => boolean} */
    const isRespelled = (i, j) =>
      [j - 1, j].some(
        (first) =>
          first >= rightStart &&
          first + 1 < rightEnd &&
          containsMidpoint(base[i], current[j], MAX_SHIFT_SECONDS) &&
          normalizeWord(current[first].text + current[first + 1].text) === normalizeWord(base[i].text),
      );
    for (const i of baseIndices) {
      links[i] = currentIndices.filter(
        (j) => containsMidpoint(base[i], current[j]) || containsMidpoint(current[j], base[i]) || isRespelled(i, j),
      );
    }
    // A short word can be reworded and shifted so far that it no longer overlaps its old time span.
    const baseSpan = { start: base[0].start, end: base[base.length - 1].end };
    const linked = new Set(baseIndices.flatMap((i) => links[i]));
    const unlinkedBase = baseIndices.filter((i) => !links[i].length);
    const unlinkedCurrent = currentIndices.filter((j) => !linked.has(j) && containsMidpoint(baseSpan, current[j], 0.1));
    const shifted = alignSequences(unlinkedBase, unlinkedCurrent, (i, j) =>
      scoreProximity(base[i], current[j], MAX_REWORDED_SHIFT_SECONDS),
    );
    for (const [i, j] of shifted) links[unlinkedBase[i]].push(unlinkedCurrent[j]);
  }
  return links;
}
