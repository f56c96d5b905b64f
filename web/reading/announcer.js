// An ARIA live region that announces each final once to screen readers and braille displays.

/** @import { Utterance } from "../daemon/types.js" */
/** @import { Room } from "../model/room.js" */
/** @import { TranscriptEntry } from "../model/transcript.js" */
import { formatSpeakerName } from "../model/format.js";
import { createElement } from "../ui/dom.js";

/** The log only serves announcements. Earlier lines are read from the captions. */
const MAX_LOG_LINES = 40;

/** @param {string} text */
const tokenizeText = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

export class Announcer {
  node = createElement("div", {
    class: "visually-hidden",
    role: "log",
    "aria-live": "polite",
    "aria-label": "Latest captions",
  });
  /** @type {Set<number>} */
  #finalizedIds = new Set();
  /** @type {Utterance[]} */
  #recentUtterances = [];
  #room;

  /** @param {Room} room */
  constructor(room) {
    this.#room = room;
    room.transcript.observe(this);
  }

  clear() {
    this.#finalizedIds.clear();
    this.#recentUtterances = [];
    this.node.replaceChildren();
  }

  /** @param {TranscriptEntry} entry */
  put(entry) {
    if (entry.type === "note") return this.#announceText(entry.text);
    if (entry.state === "partial") return;
    const isKnown = [entry.id, ...(entry.replaces ?? [])].some((id) => this.#finalizedIds.has(id));
    this.#finalizedIds.add(entry.id);
    if (isKnown || (!this.#room.isCatchingUp && this.#wasSplitOff(entry))) return;
    this.#recentUtterances = [...this.#recentUtterances.slice(1 - MAX_LOG_LINES), entry];
    this.#announceText(`${formatSpeakerName(entry)}: ${entry.text}`);
  }

  /**
   * Returns whether `utterance` was split from an announced final. Such a part has a new id, so only its time and words
   * identify it.
   * @param {Utterance} utterance
   */
  #wasSplitOff({ state, start, end, text }) {
    if (state === "final") return false;
    const simultaneous = this.#recentUtterances.filter((other) => other.start < end && start < other.end);
    const announcedWords = new Set(simultaneous.flatMap((other) => tokenizeText(other.text)));
    const words = tokenizeText(text);
    return 2 * words.filter((word) => announcedWords.has(word)).length > words.length;
  }

  /** @param {string} text */
  #announceText(text) {
    if (this.#room.isCatchingUp) return;
    this.node.append(createElement("p", {}, text));
    if (this.node.childElementCount > MAX_LOG_LINES) this.node.firstElementChild?.remove();
  }
}
