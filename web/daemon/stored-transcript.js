// Requests that read and change the utterances and speakers of one meeting.

/** @import { RoomEvent, Utterance, Word } from "./types.js" */
import { applySpeakerEvent } from "../model/speakers.js";
import { encodeUrl, sendRequest } from "./api.js";

/** In place of a label, this gives lines to a speaker with the next unused label. */
export const NEW_SPEAKER = "new";

export class StoredTranscript {
  #url;

  /** @param {string} meeting */
  constructor(meeting) {
    this.#url = encodeUrl`/meetings/${meeting}`;
  }

  /** @returns {Promise<{ utterances: Utterance[], names: Map<string, string> }>} By start time, and by label. */
  async fetchState() {
    /** @type {RoomEvent[]} */
    const events = await sendRequest("GET", `${this.#url}/transcript`);
    const utterances = events.filter((event) => event.type === "utterance");
    const names = new Map();
    for (const event of events) if (event.type === "speaker") applySpeakerEvent(names, event);
    return { utterances: utterances.sort((first, second) => first.start - second.start), names };
  }

  async fetchUtterances() {
    return (await this.fetchState()).utterances;
  }

  /** @returns {Promise<{ attendees: string[], rememberable: string[] }>} Names, and labels. */
  fetchSpeakerChoices() {
    return sendRequest("GET", `${this.#url}/speakers`);
  }

  /**
   * @param {Utterance} utterance
   * @param {{ text?: string, words?: Word[] }} change
   */
  patchUtterance({ id, revision }, change) {
    return sendRequest("PATCH", this.#url + encodeUrl`/utterances/${id}`, { revision, ...change });
  }

  /**
   * Gives all of `lines` to `speaker`, or none of them.
   * @param {Utterance[]} lines
   * @param {string} speaker A label or `NEW_SPEAKER`.
   * @returns {Promise<string>} Their new label.
   */
  async moveUtterances(lines, speaker) {
    const utterances = lines.map(({ id, revision }) => ({ id, revision }));
    return (await sendRequest("PATCH", `${this.#url}/utterances`, { utterances, speaker })).speaker;
  }

  /**
   * @param {Utterance} utterance
   * @param {number} wordIndex The word that starts the new utterance.
   * @returns {Promise<number>} The new utterance's id.
   */
  async splitUtterance({ id, revision }, wordIndex) {
    const url = this.#url + encodeUrl`/utterances/${id}/split`;
    return (await sendRequest("POST", url, { revision, word: wordIndex })).id;
  }

  /**
   * @param {Utterance} utterance
   * @param {Utterance} other It gives up its words and is removed. Its recording is kept.
   */
  joinUtterances({ id, revision }, other) {
    const body = { revision, other: { id: other.id, revision: other.revision } };
    return sendRequest("POST", this.#url + encodeUrl`/utterances/${id}/join`, body);
  }

  /**
   * @param {Pick<Utterance, "speaker" | "words" | "bearing">} utterance
   * @returns {Promise<number>} Its new id.
   */
  async addUtterance({ speaker, words, bearing }) {
    return (await sendRequest("POST", `${this.#url}/utterances`, { speaker, words, bearing })).id;
  }

  /**
   * @param {string} speaker
   * @param {{ name: string } | { merge_into: string } | { unmerge: number[] }} change
   */
  patchSpeaker(speaker, change) {
    return sendRequest("PATCH", this.#url + encodeUrl`/speakers/${speaker}`, change);
  }
}
