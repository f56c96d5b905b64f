// What an operator can change in a transcript. Each change goes on the undo stack.

/** @import { Utterance } from "../daemon/types.js" */
/** @import { TextEdit } from "../model/line-snapshot.js" */
/** @import { Transcript } from "../model/transcript.js" */
/** @import { UndoEntry, UndoStack } from "./undo-stack.js" */
import { hasStatus } from "../daemon/api.js";
import { StoredTranscript } from "../daemon/stored-transcript.js";
import { eraseVoice, isVoiceRemembered, rememberVoice } from "../daemon/voices.js";
import { LineSnapshot } from "../model/line-snapshot.js";
import { normalizeText } from "../model/text.js";
import { UserError } from "../model/user-error.js";
import { runAction } from "../ui/toast.js";
import { Reverter } from "./reverter.js";

/** How often a correction is merged again because the line changed while it was being saved. */
const MAX_SAVE_RETRIES = 4;

/** @typedef {{ stored: StoredTranscript, reverter: Reverter }} MeetingClient */

export class Corrections {
  /** @type {Map<string, MeetingClient>} By meeting id. */
  #clients = new Map();
  #transcript;
  #onSettled;

  /**
   * @param {Transcript} transcript
   * @param {UndoStack} undoStack
   * @param {() => string} getMeetingId Returns the current meeting's id, which changes in a live view.
   * @param {() => Promise<unknown>} onSettled Called after each change, even a rejected one, which may mean that the
   * page is stale.
   */
  constructor(transcript, undoStack, getMeetingId, onSettled) {
    this.#transcript = transcript;
    this.undoStack = undoStack;
    this.getMeetingId = getMeetingId;
    this.#onSettled = onSettled;
  }

  /** @param {Utterance} utterance */
  takeSnapshot(utterance) {
    return new LineSnapshot(this.getMeetingId(), utterance, this.#transcript.utterances);
  }

  /**
   * Applies the difference between the snapshot's line and `text` to whichever lines now hold those words.
   * @param {LineSnapshot} snapshot
   * @param {string} text
   */
  saveText(snapshot, text) {
    return this.#runChange(snapshot.meeting, async (client) => {
      /** @type {TextEdit[]} */
      const applied = [];
      try {
        await this.#mergeAndSave(client, snapshot, normalizeText(text), applied);
      } finally {
        const erasedRecording = applied.some((edit) => !edit.text);
        const label = erasedRecording ? "the deletion" : "the correction";
        if (applied.length)
          this.#pushUndo({ label, erasedRecording, revert: () => client.reverter.revertText(applied) });
      }
    });
  }

  /**
   * @param {Utterance} utterance
   * @param {number} index
   * @param {string} alternative Empty to drop the word.
   */
  replaceWord(utterance, index, alternative) {
    const words = utterance.words.map((word) => word.text);
    // The decoder's alternatives often lack the punctuation that the sentence needs.
    const punctuation = /[\p{L}\p{N}]$/u.test(alternative) ? (/[.,?!:;]*$/.exec(words[index])?.[0] ?? "") : "";
    return this.saveText(this.takeSnapshot(utterance), words.with(index, alternative + punctuation).join(" "));
  }

  /**
   * @param {Utterance[]} lines
   * @param {string} speaker A label or `NEW_SPEAKER`.
   */
  moveLines(lines, speaker) {
    return this.#runChange(this.getMeetingId(), async ({ stored, reverter }) => {
      if (lines.every((line) => line.speaker === speaker)) return;
      const newSpeaker = await stored.moveUtterances(lines, speaker);
      this.#pushUndo({ label: "the change of speaker", revert: () => reverter.revertMove(lines, newSpeaker) });
    });
  }

  /**
   * @param {Utterance} utterance
   * @param {number} index The word that starts the new line.
   */
  splitLine(utterance, index) {
    return this.#runChange(this.getMeetingId(), async ({ stored, reverter }) => {
      const secondId = await stored.splitUtterance(utterance, index);
      this.#pushUndo({ label: "the split", revert: () => reverter.revertSplit(utterance, secondId) });
    });
  }

  /**
   * @param {string} speaker
   * @param {string} name Normalized. Empty to remove the name.
   * @param {boolean} remembersVoice If the daemon refuses the voice, the name is kept.
   */
  renameSpeaker(speaker, name, remembersVoice) {
    const meeting = this.getMeetingId();
    return this.#runChange(meeting, async ({ stored, reverter }) => {
      const oldName = (await stored.fetchState()).names.get(speaker) ?? "";
      const createsVoice = remembersVoice && !(await isVoiceRemembered(name));
      await stored.patchSpeaker(speaker, { name });
      const entry = { label: "the naming", revert: () => reverter.revertName(speaker, oldName, name) };
      if (!remembersVoice) return this.#pushUndo(entry);

      const revertAndErase = () => entry.revert().then(() => eraseVoice(name));
      const voiceEntry = createsVoice
        ? { ...entry, note: `The voice of ${name} is erased.`, revert: revertAndErase }
        : { ...entry, note: `The voice of ${name} keeps this speaker's speech until you erase it.` };
      try {
        await rememberVoice(name, meeting, speaker);
        this.#pushUndo(voiceEntry);
      } catch (error) {
        // Without a response, the voice may have been stored.
        this.#pushUndo(hasStatus(error, 0) ? voiceEntry : entry);
        throw error;
      }
    });
  }

  /**
   * @param {string} speaker
   * @param {string} into
   */
  mergeSpeakers(speaker, into) {
    return this.#runChange(this.getMeetingId(), async ({ stored, reverter }) => {
      const { utterances, names } = await stored.fetchState();
      const ids = utterances.filter((line) => line.speaker === speaker).map(({ id }) => id);
      const source = { speaker, name: names.get(speaker) ?? "", ids };
      const target = { speaker: into, name: names.get(into) ?? "" };
      await stored.patchSpeaker(speaker, { merge_into: into });
      this.#pushUndo({ label: "the merge", revert: () => reverter.revertMerge(source, target) });
    });
  }

  /**
   * @param {MeetingClient} client
   * @param {LineSnapshot} snapshot
   * @param {string} text
   * @param {TextEdit[]} applied Receives each edit that the daemon accepts, even if a later one fails.
   */
  async #mergeAndSave(client, snapshot, text, applied) {
    const { stored } = client;
    let edits =
      snapshot.meeting === this.getMeetingId() ? snapshot.planEdits(text, this.#transcript.utterances) : undefined;
    edits ??= snapshot.planEdits(text, await stored.fetchUtterances());
    for (let retryCount = 0; edits?.length;) {
      const [edit, ...remaining] = /** @type {TextEdit[]} */ (edits);
      try {
        await stored.patchUtterance(edit.utterance, { text: edit.text });
        applied.push(edit);
        edits = remaining;
      } catch (error) {
        if (!(hasStatus(error, 409) || hasStatus(error, 404)) || ++retryCount > MAX_SAVE_RETRIES) throw error;
        const isSaved = (/** @type {TextEdit} */ { utterance }) =>
          applied.some((old) => old.utterance.id === utterance.id);
        // The merge sees the saved lines as they were, so that no change is applied twice.
        const unsaved = (await stored.fetchUtterances()).filter((utterance) => !isSaved({ utterance, text }));
        const utterances = [...unsaved, ...applied.map(({ utterance }) => utterance)];
        edits = snapshot.planEdits(text, utterances)?.filter((planned) => !isSaved(planned));
      }
    }
    if (!edits && text) await this.#addRemovedLine(client, snapshot, text);
  }

  /**
   * @param {MeetingClient} client
   * @param {LineSnapshot} snapshot
   * @param {string} text Its words share the line's time equally.
   */
  async #addRemovedLine({ stored, reverter }, snapshot, text) {
    if (!snapshot.isRemovalReported) {
      snapshot.isRemovalReported = true;
      throw new UserError("That line has been removed, so nothing was saved.");
    }
    const { line } = snapshot;
    const texts = text.split(" ");
    const getTime = (/** @type {number} */ index) => line.start + ((line.end - line.start) * index) / texts.length;
    const words = texts.map((text, i) => ({
      text,
      start: getTime(i),
      end: getTime(i + 1),
      confidence: 1,
      stable: true,
    }));
    const id = await stored.addUtterance({ ...line, words });
    this.#pushUndo({
      label: "the added line, with any recording of it",
      revert: () => reverter.revertAddition(id, text),
    });
  }

  /**
   * @param {string} meeting
   * @param {(client: MeetingClient) => Promise<void>} change
   */
  #runChange(meeting, change) {
    const stored = new StoredTranscript(meeting);
    const client = this.#clients.get(meeting) ?? { stored, reverter: new Reverter(stored) };
    this.#clients.set(meeting, client);
    return this.undoStack.trackChange(() => change(client).finally(() => runAction(this.#onSettled)));
  }

  /** @param {UndoEntry} entry */
  #pushUndo(entry) {
    this.undoStack.push({ ...entry, revert: () => entry.revert().finally(() => runAction(this.#onSettled)) });
  }
}
