// A word-level three-way merge: applies the user's changes to a line to the current words of the transcript.

/** @import { Word } from "../daemon/types.js" */
import { alignSequences, listUnpairedRanges } from "./alignment.js";
import { containsMidpoint, normalizeWord } from "./word-links.js";

/** The maximum distance from the line of a word that both the user and the revision have inserted. */
const INSERTION_MARGIN_SECONDS = 0.5;

/**
 * Where both sides changed a word, the typed text wins.
 * @param {Word[]} base The line when the user began to type.
 * @param {string[]} typed
 * @param {Word[]} current The words of the lines that now hold `base`, in order.
 * @param {number[][]} links From `base` to `current`, as `linkWords` gives them. At least one is not empty.
 * @returns {string[][]} For each word of `current`, the words that take its position.
 */
export function mergeWords(base, typed, current, links) {
  const unchanged = alignSequences(base, typed, (word, text) => Number(word.text === text));
  const linked = new Set(links.flat());
  const baseSpan = { start: base[0].start, end: base[base.length - 1].end };
  /** @type {Map<number, string[]>} By the index of the base word that they replace. */
  const replacements = new Map();
  /** @type {Map<number, string[]>} By the index of the base word that they precede. */
  const insertions = new Map();
  /** @type {Set<number>} Indices into `current`. */
  const removed = new Set();

  for (const { leftStart, leftEnd, rightStart, rightEnd } of listUnpairedRanges(unchanged, base.length, typed.length)) {
    const texts = typed.slice(rightStart, rightEnd);
    const isInsertion = leftStart === leftEnd;
    if (isInsertion && !texts.length) continue;
    if (isInsertion) insertions.set(leftStart, texts);
    // Replace word by word, so that each part of a split line gets its own words. The last word takes the surplus.
    for (let i = leftStart; i < leftEnd; i++) {
      replacements.set(i, texts.slice(i - leftStart, i === leftEnd - 1 ? undefined : i - leftStart + 1));
    }

    // A word that the revision inserted is removed too if it lies inside the change, or if the user also typed it.
    const replaced = links.slice(leftStart, leftEnd).flat();
    const previous = Math.max(-1, ...links.slice(0, leftStart).flat());
    const next = Math.min(current.length, ...links.slice(leftEnd).flat());
    const typedKeys = new Set(texts.map(normalizeWord));
    for (let j = previous + 1; j < next; j++) {
      const isInside = Math.min(...replaced) < j && j < Math.max(...replaced);
      const isDuplicate =
        typedKeys.has(normalizeWord(current[j].text)) &&
        containsMidpoint(baseSpan, current[j], isInsertion ? INSERTION_MARGIN_SECONDS : 0);
      if (!linked.has(j) && (isInside || isDuplicate)) removed.add(j);
    }
  }

  // If the revision fused a changed word with others, those are restored as typed. The loop visits the keys it adds.
  for (const i of replacements.keys()) {
    for (const j of links[i]) removed.add(j);
    links.forEach((targets, other) => {
      const isFused = !replacements.has(other) && targets.some((j) => links[i].includes(j));
      if (isFused) replacements.set(other, [base[other].text]);
    });
  }

  /** @type {string[][]} Slot 2j precedes word j of `current`, and slot 2j + 1 follows it. */
  const slots = Array.from({ length: 2 * current.length }, () => []);
  let slot = 2 * Math.min(...linked);
  links.forEach((targets, i) => {
    slots[slot].push(...(insertions.get(i) ?? []));
    if (targets.length) slot = Math.max(slot, 2 * targets[0]);
    slots[slot].push(...(replacements.get(i) ?? []));
    if (targets.length) slot = Math.max(slot, 2 * targets[targets.length - 1] + 1);
  });
  slots[slot].push(...(insertions.get(base.length) ?? []));
  return current.map(({ text }, j) => [...slots[2 * j], ...(removed.has(j) ? [] : [text]), ...slots[2 * j + 1]]);
}
