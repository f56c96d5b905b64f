// The transcript model of a meeting. It is independent of the DOM; views subscribe as observers.

/** @import { RoomEvent, Utterance } from "../daemon/types.js" */
import { findPartitionPoint } from "./binary-search.js";
import { formatGap } from "./format.js";
import { applySpeakerEvent } from "./speakers.js";

/**
 * A marker for an audio gap or a change of the off-record state. Its `id` is negative.
 * @typedef {{ type: "note", id: number, start: number, text: string }} Note
 */
/** @typedef {Utterance | Note} TranscriptEntry */

/**
 * @typedef {object} TranscriptObserver
 * @property {() => void} [clear]
 * @property {(entry: TranscriptEntry, next: TranscriptEntry | undefined) => void} [put] Called with an inserted or
 * updated entry and its successor.
 * @property {(entry: TranscriptEntry) => void} [remove]
 * @property {() => void} [rename] Called when `speakerNames` may have changed.
 */

export class Transcript {
  /** @type {Map<string, string>} By label. A named speaker may have no utterance. */
  speakerNames = new Map();
  /** @type {TranscriptEntry[]} By start, then by id. */
  #entries = [];
  /** @type {Map<number, TranscriptEntry>} */
  #byId = new Map();
  /** @type {TranscriptObserver[]} */
  #observers = [];
  #isOffRecord = false;

  /** @param {TranscriptObserver} observer */
  observe(observer) {
    this.#observers.push(observer);
  }

  /**
   * Calls `listener` now and after changes, throttled. For aggregates that are too costly to recompute per event.
   * @param {number} intervalMs The minimum time between two calls.
   * @param {() => void} listener
   */
  addThrottledListener(intervalMs, listener) {
    let isScheduled = false;
    let lastCallTime = -Infinity;
    const scheduleCall = () => {
      if (isScheduled) return;
      isScheduled = true;
      setTimeout(
        () => {
          isScheduled = false;
          lastCallTime = performance.now();
          listener();
        },
        Math.max(0, lastCallTime + intervalMs - performance.now()),
      );
    };
    this.observe({ clear: scheduleCall, put: scheduleCall, remove: scheduleCall, rename: scheduleCall });
    listener();
  }

  get utterances() {
    return this.#entries.filter((entry) => entry.type === "utterance");
  }

  /** @param {number} id */
  getUtterance(id) {
    const entry = this.#byId.get(id);
    return entry?.type === "utterance" ? entry : undefined;
  }

  /**
   * Returns the last utterance that starts at or before `seconds`, or the first utterance if there is none.
   * @param {number} seconds
   * @returns {Utterance | undefined}
   */
  findUtteranceAt(seconds) {
    const utterances = this.utterances;
    return utterances.findLast(({ start }) => start <= seconds) ?? utterances[0];
  }

  clear() {
    this.#entries = [];
    this.#byId.clear();
    this.speakerNames.clear();
    this.#isOffRecord = false;
    for (const observer of this.#observers) observer.clear?.();
  }

  /** @param {RoomEvent} event */
  apply(event) {
    switch (event.type) {
      case "utterance":
        return this.#applyRevision(event);
      case "retract":
        return this.#remove(event.id);
      case "speaker":
        applySpeakerEvent(this.speakerNames, event);
        for (const observer of this.#observers) observer.rename?.();
        return;
      case "meeting":
        return this.#removeWhere(({ state }) => state === "partial");
      case "gap":
        return this.#addNote(event.seq, event.start, formatGap(event.end - event.start));
      case "record":
        if (event.off === this.#isOffRecord) return;
        this.#isOffRecord = event.off;
        return this.#addNote(event.seq, event.at, event.off ? "Went off the record" : "Back on the record");
    }
  }

  /** @param {RoomEvent[]} events All events of a stored meeting. Utterances that are not among them are removed. */
  syncWithStored(events) {
    const storedIds = new Set(events.map((event) => event.type === "utterance" && event.id));
    this.#removeWhere(({ id }) => !storedIds.has(id));
    this.#isOffRecord = false;
    for (const event of events) this.apply(event);
  }

  /** @param {Utterance} utterance */
  #applyRevision(utterance) {
    const old = this.getUtterance(utterance.id);
    // After a crash, the daemon finalizes an open line from its last stored partial, so the final's revision can be
    // lower than that of a partial that was only broadcast.
    const finalizesPartial = old?.state === "partial" && utterance.state !== "partial";
    if (old && old.revision >= utterance.revision && !finalizesPartial) return;
    // The start time of a partial jitters, which would reorder the lines of simultaneous speakers.
    this.#put(old && utterance.state === "partial" ? { ...utterance, start: old.start } : utterance);
    for (const id of utterance.replaces ?? []) if (id !== utterance.id) this.#remove(id);
  }

  /**
   * @param {number} seq
   * @param {number} start
   * @param {string} text
   */
  #addNote(seq, start, text) {
    this.#put({ type: "note", id: seq - Number.MAX_SAFE_INTEGER, start, text });
  }

  /** @param {TranscriptEntry} entry */
  #put(entry) {
    const old = this.#byId.get(entry.id);
    if (old) this.#entries.splice(this.#findIndex(old), 1);
    const index = this.#findIndex(entry);
    this.#entries.splice(index, 0, entry);
    this.#byId.set(entry.id, entry);
    for (const observer of this.#observers) observer.put?.(entry, this.#entries[index + 1]);
  }

  /** @param {number} id */
  #remove(id) {
    const old = this.#byId.get(id);
    if (!old) return;
    this.#byId.delete(id);
    this.#entries.splice(this.#findIndex(old), 1);
    for (const observer of this.#observers) observer.remove?.(old);
  }

  /** @param {(getUtterance: Utterance) => boolean} predicate */
  #removeWhere(predicate) {
    for (const { id } of this.utterances.filter(predicate)) this.#remove(id);
  }

  /** @param {TranscriptEntry} entry */
  #findIndex({ start, id }) {
    return findPartitionPoint(this.#entries, (other) => (other.start - start || other.id - id) >= 0);
  }
}
