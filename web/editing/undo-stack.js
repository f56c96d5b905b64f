// The changes made in this page, newest last, each with the function that reverts it.

import { hasStatus } from "../daemon/api.js";
import { UserError } from "../model/user-error.js";

/**
 * @typedef {object} UndoEntry
 * @property {string} label Completes "Undo …".
 * @property {() => Promise<unknown>} revert Safe to call again after a failure.
 * @property {string} [note] A sentence to show after the undo.
 * @property {boolean} [erasedRecording] Whether the change erased audio, which `revert` cannot restore.
 */

/** Thrown by `revert` instead of overwriting a later change. */
export class UndoConflict extends UserError {
  constructor() {
    super("That was not undone, because it has been changed since.");
  }
}

export class UndoStack {
  /** @type {UndoEntry[]} */
  #entries = [];
  /** @type {Promise<unknown>} Settles after all changes and undos that have begun. */
  #idle = Promise.resolve();
  /** @type {(() => void)[]} */
  #listeners = [];

  /** @returns {UndoEntry | undefined} */
  get newest() {
    return this.#entries.at(-1);
  }

  /** @param {() => void} listener */
  addListener(listener) {
    this.#listeners.push(listener);
  }

  /** @param {UndoEntry} entry */
  push(entry) {
    this.#entries.push(entry);
    for (const listener of this.#listeners) listener();
  }

  /**
   * Runs `change`, which may push an entry. An undo that is requested meanwhile waits for it.
   * @template T
   * @param {() => Promise<T>} change
   */
  trackChange(change) {
    const result = change();
    this.#idle = Promise.allSettled([this.#idle, result]).then(() => {});
    return result;
  }

  /**
   * Reverts the newest entry. It stays on the stack after a failure that a retry could overcome.
   * @returns {Promise<UndoEntry | undefined>} `undefined` if the stack is empty.
   */
  undoNewest() {
    return this.trackChange(async () => {
      await this.#idle;
      const entry = this.newest;
      if (!entry) return undefined;
      try {
        await entry.revert();
      } catch (error) {
        if (error instanceof UndoConflict || hasStatus(error, 404) || hasStatus(error, 400)) this.#remove(entry);
        throw error;
      }
      this.#remove(entry);
      return entry;
    });
  }

  /** @param {UndoEntry} entry */
  #remove(entry) {
    this.#entries = this.#entries.filter((other) => other !== entry);
    for (const listener of this.#listeners) listener();
  }
}
