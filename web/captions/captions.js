// Renders the transcript. Rows are grouped in two-minute chunks, and only the chunks near the viewport are laid out.

/** @import { TranscriptEntry } from "../model/transcript.js" */
import { findPartitionPoint } from "../model/binary-search.js";
import { createElement } from "../ui/dom.js";
import { CaptionRow } from "./row.js";

const CHUNK_SECONDS = 120;

export class CaptionList {
  node = createElement("div", { class: "captions" });
  /** @type {Map<number, CaptionRow>} By the entry's id. */
  #rows = new Map();
  /** @type {Map<number, HTMLElement>} By chunk index, which is the start time divided by `CHUNK_SECONDS`. */
  #chunks = new Map();
  /** @type {WeakSet<Element>} The chunks whose rows have been hydrated. */
  #hydratedChunks = new WeakSet();
  #viewportObserver;

  /** @param {HTMLElement} scroller */
  constructor(scroller) {
    this.#viewportObserver = new IntersectionObserver(
      (changes) => {
        for (const { isIntersecting, target } of changes) if (isIntersecting) this.#hydrateChunk(target);
      },
      { root: scroller, rootMargin: "200% 0px" },
    );
  }

  clear() {
    this.#rows.clear();
    this.#chunks.clear();
    this.#viewportObserver.disconnect();
    this.node.replaceChildren();
  }

  /**
   * @param {TranscriptEntry} entry
   * @param {TranscriptEntry | undefined} next
   */
  put(entry, next) {
    const row = this.#rows.get(entry.id) ?? new CaptionRow(entry);
    this.#rows.set(entry.id, row);
    const nextRow = (next && this.#rows.get(next.id)?.node) ?? null;
    const chunk = this.#getOrCreateChunk(entry);
    const oldNextRow = findNextRow(row.node);
    if (row.node.parentNode !== chunk || oldNextRow !== nextRow) {
      chunk.insertBefore(row.node, nextRow?.parentNode === chunk ? nextRow : null);
    }
    row.render(entry);
    if (this.#hydratedChunks.has(chunk)) row.hydrate();
    else if (entry.type === "utterance" && entry.state === "partial") this.#hydrateChunk(chunk);
    [oldNextRow, row.node, nextRow].forEach(updateSpeakerGrouping);
  }

  /** @param {TranscriptEntry} entry */
  remove({ id }) {
    const row = this.#rows.get(id);
    if (!row) return;
    const nextRow = findNextRow(row.node);
    this.#rows.delete(id);
    row.node.remove();
    updateSpeakerGrouping(nextRow);
  }

  /**
   * Returns the row of the entry `id`, hydrated so that it has a span for each word.
   * @param {number} id
   */
  getRow(id) {
    const row = this.#rows.get(id);
    if (row?.node.parentElement) this.#hydrateChunk(row.node.parentElement);
    return row;
  }

  /** @param {Element | null | undefined} node A row's element or one of its descendants. */
  findRowByNode(node) {
    return this.#rows.get(Number(node?.closest("[data-id]")?.getAttribute("data-id")));
  }

  /** @param {number} y In pixels from the top of the viewport. */
  findRowAtY(y) {
    const findFirstBelow = (/** @type {HTMLCollection} */ nodes) =>
      nodes.item(findPartitionPoint(nodes, (node) => node.getBoundingClientRect().bottom > y));
    const chunk = findFirstBelow(this.node.children);
    return this.findRowByNode(chunk && findFirstBelow(chunk.children));
  }

  /** The words element of the last partial, or of the last row if there is no partial. */
  get liveLine() {
    const rows = this.#lastChunks.flatMap((chunk) => [...chunk.children]);
    return this.findRowByNode(rows.findLast((row) => row.matches("[data-state=partial]")) ?? rows.at(-1))?.line;
  }

  get #lastChunks() {
    return [...this.node.children].slice(-2);
  }

  /** Hydrates the newest rows early: the observer fires only after a frame of plain rows has been painted. */
  hydrateLastChunks() {
    for (const chunk of this.#lastChunks) this.#hydrateChunk(chunk);
  }

  /** @param {Element} chunk */
  #hydrateChunk(chunk) {
    if (this.#hydratedChunks.has(chunk)) return;
    this.#hydratedChunks.add(chunk);
    this.#viewportObserver.unobserve(chunk);
    for (const node of chunk.children) this.findRowByNode(node)?.hydrate();
  }

  /** @param {TranscriptEntry} entry */
  #getOrCreateChunk({ start }) {
    const chunkIndex = Math.floor(start / CHUNK_SECONDS);
    let chunk = this.#chunks.get(chunkIndex);
    if (!chunk) {
      chunk = createElement("div", { class: "chunk" });
      const nextChunkIndex = Math.min(...[...this.#chunks.keys()].filter((other) => other > chunkIndex));
      this.node.insertBefore(chunk, this.#chunks.get(nextChunkIndex) ?? null);
      this.#chunks.set(chunkIndex, chunk);
      this.#viewportObserver.observe(chunk);
    }
    return chunk;
  }
}

/**
 * Returns the previous or next row, which may be in another chunk.
 * @param {Element} row
 * @param {"nextElementSibling" | "previousElementSibling"} siblingProperty
 * @param {"firstElementChild" | "lastElementChild"} childProperty
 */
function findAdjacentRow(row, siblingProperty, childProperty) {
  let found = row[siblingProperty];
  for (let chunk = row.parentElement?.[siblingProperty]; chunk && !found; chunk = chunk[siblingProperty])
    found = chunk[childProperty];
  return found;
}

/** @param {Element} row */
const findNextRow = (row) => findAdjacentRow(row, "nextElementSibling", "firstElementChild");

/**
 * Groups `row` with the previous row if both have the same speaker.
 * @param {Element | null} row
 */
function updateSpeakerGrouping(row) {
  if (!row?.hasAttribute("data-speaker")) return;
  const previousRow = findAdjacentRow(row, "previousElementSibling", "lastElementChild");
  row.classList.toggle("same-speaker", row.getAttribute("data-speaker") === previousRow?.getAttribute("data-speaker"));
}
