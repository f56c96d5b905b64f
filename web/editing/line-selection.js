// The lines that are selected to be given to one speaker together.

/** @import { Pane } from "../captions/pane.js" */
/** @import { Utterance } from "../daemon/types.js" */

export class LineSelection {
  /** @type {Set<number>} */
  #ids = new Set();
  /** @type {{ anchor: Utterance, endId: number, previousIds: number[] } | undefined} The range being extended. */
  #range;
  #pane;
  #onChange;

  /**
   * @param {Pane} pane
   * @param {() => void} onChange
   */
  constructor(pane, onChange) {
    this.#pane = pane;
    this.#onChange = onChange;
    pane.transcript.observe({ remove: ({ id }) => this.#ids.delete(id) && onChange() });
  }

  get size() {
    return this.#ids.size;
  }

  /** The current revision of each selected line, by start time. */
  get lines() {
    return this.#pane.transcript.utterances.filter((line) => this.has(line));
  }

  /** @param {Utterance} line */
  has({ id }) {
    return this.#ids.has(id);
  }

  /** @param {Utterance} line */
  toggle(line) {
    this.#range = undefined;
    this.#setIds(this.has(line) ? [...this.#ids].filter((id) => id !== line.id) : [...this.#ids, line.id]);
  }

  /**
   * Adds the lines from `from` to `to`. If the last range ended at `from`, its end is moved instead.
   * @param {Utterance} from
   * @param {Utterance} to
   */
  extend(from, to) {
    const { anchor, previousIds } =
      this.#range?.endId === from.id ? this.#range : { anchor: from, previousIds: [...this.#ids] };
    this.#range = { anchor, endId: to.id, previousIds };
    const ids = this.#pane.transcript.utterances.filter(({ state }) => state !== "partial").map(({ id }) => id);
    // The anchor may have been joined to another line.
    const indices = [anchor.id, to.id].map((id) => ids.indexOf(id)).filter((index) => index >= 0);
    this.#setIds([...previousIds, ...ids.slice(Math.min(...indices), Math.max(...indices) + 1)]);
  }

  clear() {
    this.#range = undefined;
    if (this.size) this.#setIds([]);
  }

  /** @param {number[]} ids */
  #setIds(ids) {
    const oldIds = this.#ids;
    this.#ids = new Set(ids.filter((id) => this.#pane.transcript.getUtterance(id)));
    for (const id of [...oldIds, ...this.#ids]) {
      this.#pane.captions.getRow(id)?.node.classList.toggle("selected-line", this.#ids.has(id));
    }
    this.#onChange();
  }
}
