/**
 * Returns the index of the first item for which `predicate` is true, by binary search.
 * @template T
 * @param {ArrayLike<T>} items
 * @param {(item: T) => boolean} predicate False for the first items, and true for all the rest.
 * @returns {number} `items.length` if `predicate` is false for all items.
 */
export function findPartitionPoint(items, predicate) {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (predicate(items[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}
