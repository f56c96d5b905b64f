// Reverts corrections to one meeting. Each method first checks that the daemon still has what the correction wrote.

/** @import { StoredTranscript } from "../daemon/stored-transcript.js" */
/** @import { Utterance } from "../daemon/types.js" */
/** @import { TextEdit } from "../model/line-snapshot.js" */
import { UndoConflict } from "./undo-stack.js";

export class Reverter {
  /** @type {Map<number, number>} The new id of each deleted line that was restored. */
  #restoredIds = new Map();
  #stored;

  /** @param {StoredTranscript} stored */
  constructor(stored) {
    this.#stored = stored;
  }

  /** @param {TextEdit[]} edits */
  async revertText(edits) {
    const utterances = await this.#stored.fetchUtterances();
    const steps = edits.map(({ utterance: before, text }) => {
      if (!text) return () => this.#restoreLine(before, utterances);
      const current = this.#findLine(before.id, utterances);
      if (!current || ![text, before.text].includes(current.text)) throw new UndoConflict();
      return () => this.#stored.patchUtterance(current, { words: before.words });
    });
    for (const step of steps) await step();
  }

  /**
   * @param {number} id
   * @param {string} text What the line was added with.
   */
  async revertAddition(id, text) {
    const current = this.#findLine(id, await this.#stored.fetchUtterances());
    if (current?.text !== text) throw new UndoConflict();
    await this.#stored.patchUtterance(current, { text: "" });
  }

  /**
   * @param {Utterance[]} lines As they were before the move.
   * @param {string} speaker The label that they were moved to.
   */
  async revertMove(lines, speaker) {
    const movedLines = lines.filter((line) => line.speaker !== speaker);
    for (const oldSpeaker of new Set(movedLines.map((line) => line.speaker))) {
      // Each request can change the revisions of other lines.
      const utterances = await this.#stored.fetchUtterances();
      const group = movedLines.flatMap((before) => {
        const current = this.#findLine(before.id, utterances);
        if (!current || ![speaker, before.speaker].includes(current.speaker)) throw new UndoConflict();
        return before.speaker === oldSpeaker ? current : [];
      });
      await this.#stored.moveUtterances(group, oldSpeaker);
    }
  }

  /**
   * @param {Utterance} before
   * @param {number} secondId The id of the line that the split added.
   */
  async revertSplit(before, secondId) {
    const utterances = await this.#stored.fetchUtterances();
    const [first, second] = [before.id, secondId].map((id) => this.#findLine(id, utterances));
    // An earlier attempt may have succeeded although its response was lost.
    if (!second && first?.text === before.text) return;
    if (!first || first.speaker !== second?.speaker || `${first.text} ${second.text}` !== before.text)
      throw new UndoConflict();
    await this.#stored.joinUtterances(first, second);
  }

  /**
   * @param {string} speaker
   * @param {string} oldName
   * @param {string} newName
   */
  async revertName(speaker, oldName, newName) {
    const { names } = await this.#stored.fetchState();
    if (![newName, oldName].includes(names.get(speaker) ?? "")) throw new UndoConflict();
    await this.#stored.patchSpeaker(speaker, { name: oldName });
  }

  /**
   * @param {{ speaker: string, name: string, ids: number[] }} source As it was before the merge.
   * @param {{ speaker: string, name: string }} target As it was before the merge.
   */
  async revertMerge(source, target) {
    const { utterances, names } = await this.#stored.fetchState();
    const ids = source.ids
      .flatMap((id) => this.#findLine(id, utterances) ?? [])
      .filter(({ speaker }) => speaker === target.speaker || speaker === source.speaker)
      .map(({ id }) => id);
    if (source.ids.length && !ids.length) throw new UndoConflict();
    await this.#stored.patchSpeaker(source.speaker, { unmerge: ids });
    if (!source.name) return;
    if (!names.has(source.speaker)) await this.#stored.patchSpeaker(source.speaker, { name: source.name });
    const isInherited = !target.name && names.get(target.speaker) === source.name;
    if (isInherited) await this.#stored.patchSpeaker(target.speaker, { name: "" });
  }

  /**
   * @param {Utterance} line
   * @param {Utterance[]} utterances
   */
  async #restoreLine(line, utterances) {
    // An earlier attempt may have succeeded although its response was lost.
    const restored = utterances.find(({ start, text }) => start === line.start && text === line.text);
    const id = restored?.id ?? (await this.#stored.addUtterance(line));
    if (id !== line.id) this.#restoredIds.set(line.id, id);
  }

  /**
   * @param {number} id
   * @param {Utterance[]} utterances
   * @returns {Utterance | undefined}
   */
  #findLine(id, utterances) {
    const restoredId = this.#restoredIds.get(id);
    return restoredId === undefined
      ? utterances.find((line) => line.id === id)
      : this.#findLine(restoredId, utterances);
  }
}
