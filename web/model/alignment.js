/**
 * Finds the order-preserving pairing of two sequences that has the highest total score.
 * @template Left, Right
 * @param {Left[]} left
 * @param {Right[]} right
 * @param {(left: Left, right: Right) => number} scorePair Items with a score of 0 or less are never paired.
 * @returns {[number, number][]} Indices into `left` and `right`, ascending.
 */
export function alignSequences(left, right, scorePair) {
  // best[i][j] is the highest total for left[i..] and right[j..].
  const best = Array.from({ length: left.length + 1 }, () => new Float64Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      best[i][j] = Math.max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + scorePair(left[i], right[j]));
    }
  }
  /** @type {[number, number][]} */
  const pairs = [];
  for (let i = 0, j = 0; i < left.length && j < right.length;) {
    const score = scorePair(left[i], right[j]);
    if (score > 0 && best[i][j] === best[i + 1][j + 1] + score) pairs.push([i++, j++]);
    else if (best[i][j] === best[i + 1][j]) i++;
    else j++;
  }
  return pairs;
}

/**
 * Lists the unpaired ranges before, between and after `pairs`. Either side of a range may be empty.
 * @param {[number, number][]} pairs
 * @param {number} leftLength
 * @param {number} rightLength
 */
export function listUnpairedRanges(pairs, leftLength, rightLength) {
  return [...pairs, [leftLength, rightLength]].map(([leftEnd, rightEnd], index) => {
    const [leftBefore, rightBefore] = pairs[index - 1] ?? [-1, -1];
    return { leftStart: leftBefore + 1, leftEnd, rightStart: rightBefore + 1, rightEnd };
  });
}
