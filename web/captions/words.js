// Updates a line's DOM with a word-level diff.

/** @import { Utterance } from "../daemon/types.js" */
import { isLowConfidence } from "../model/confidence.js";
import { createElement } from "../ui/dom.js";

/**
 * @param {Element} line Holds a span and a space for each word.
 * @param {Utterance} utterance
 */
export function patchWords(line, utterance) {
  const spans = [...line.children];
  const sourceIndices = matchByLcs(
    spans.map((span) => span.textContent),
    utterance.words.map((word) => word.text),
  );
  const reusedIndices = new Set(sourceIndices);
  for (const span of spans.filter((_, index) => !reusedIndices.has(index))) {
    span.nextSibling?.remove();
    span.remove();
  }

  const isPartial = utterance.state === "partial";
  let next = line.firstElementChild;
  utterance.words.forEach((word, index) => {
    const sourceIndex = sourceIndices[index];
    const span = sourceIndex === undefined ? createElement("span", {}, word.text) : spans[sourceIndex];
    span.classList.toggle("unstable", isPartial && !word.stable);
    span.classList.toggle("low-confidence", isLowConfidence(word, utterance));
    if (span === next) {
      next = span.nextElementSibling;
    } else {
      if (spans.length && !isPartial) span.classList.add("changed");
      line.insertBefore(span, next).after(" ");
    }
  });
}

/**
 * Returns, for each of `newItems`, the index of its match in `oldItems` under the longest common subsequence (LCS).
 * @template T
 * @param {T[]} oldItems
 * @param {T[]} newItems
 * @returns {(number | undefined)[]}
 */
function matchByLcs(oldItems, newItems) {
  // lcsLengths[i][j] is the length of the LCS of oldItems[i..] and newItems[j..].
  const lcsLengths = Array.from({ length: oldItems.length + 1 }, () => new Uint16Array(newItems.length + 1));
  for (let i = oldItems.length - 1; i >= 0; i--) {
    for (let j = newItems.length - 1; j >= 0; j--) {
      lcsLengths[i][j] =
        oldItems[i] === newItems[j]
          ? lcsLengths[i + 1][j + 1] + 1
          : Math.max(lcsLengths[i + 1][j], lcsLengths[i][j + 1]);
    }
  }
  let i = 0;
  return newItems.map((item, j) => {
    while (i < oldItems.length && oldItems[i] !== item && lcsLengths[i + 1][j] > lcsLengths[i][j + 1]) i++;
    return i < oldItems.length && oldItems[i] === item ? i++ : undefined;
  });
}
