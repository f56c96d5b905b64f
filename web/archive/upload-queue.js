// Uploads recordings one at a time, and retries while the daemon is at its upload limit.

/** @import { MeetingSummary } from "../daemon/types.js" */
import { ApiError, uploadFile } from "../daemon/api.js";
import { sleep } from "../daemon/timing.js";

/**
 * @typedef {object} Upload
 * @property {number} id
 * @property {string} name
 * @property {File} [file] Missing if the upload is from an earlier page load.
 * @property {number} [sentFraction] Set while it is being sent.
 * @property {string} [failure]
 * @property {AbortController} controller
 */

/** The unfinished uploads are kept in the tab's session storage, so that leaving the page hides no failure. */
const STORAGE_KEY = "scribed.uploads";
const INTERRUPTED_MESSAGE = "The page was left before this file was sent.";
const RETRIED_STATUSES = [429, 503];
const DEFAULT_RETRY_SECONDS = 5;

export class UploadQueue {
  /** @type {Upload[]} Waiting, being sent or failed. */
  uploads = [];
  #nextId = 0;
  #isRunning = false;
  #listener;

  /**
   * @param {{ onChange: () => void, onAccepted: (meeting: MeetingSummary) => void, onFailed: (upload: Upload) => void
   * }} listener
   */
  constructor(listener) {
    this.#listener = listener;
    try {
      for (const { name, failure = INTERRUPTED_MESSAGE } of JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]")) {
        this.uploads.push({ id: this.#nextId++, name, failure, controller: new AbortController() });
      }
    } catch {
      // Storage is blocked, so there are no earlier uploads.
    }
  }

  get isBusy() {
    return this.uploads.some(({ failure }) => !failure);
  }

  /** @param {File} file */
  addFile(file) {
    this.uploads.push({ id: this.#nextId++, name: file.name, file, controller: new AbortController() });
    this.#publishChange();
    this.#drainQueue();
  }

  /** @param {Upload} item Its transfer, if any, is aborted. */
  removeUpload(item) {
    item.controller.abort();
    this.uploads = this.uploads.filter((other) => other !== item);
    this.#publishChange();
  }

  async #drainQueue() {
    if (this.#isRunning) return;
    this.#isRunning = true;
    for (let item; (item = this.uploads.find(({ failure }) => !failure));) await this.#sendUpload(item);
    this.#isRunning = false;
  }

  /** @param {Upload} item Stays queued if the daemon asks for a retry. */
  async #sendUpload(item) {
    const { signal } = item.controller;
    const showProgress = (/** @type {number | undefined} */ fraction) => {
      item.sentFraction = fraction;
      this.#listener.onChange();
    };
    showProgress(0);
    try {
      this.#listener.onAccepted(await uploadFile("/uploads", /** @type {File} */ (item.file), showProgress, signal));
      this.removeUpload(item);
    } catch (error) {
      if (signal.aborted) return;
      showProgress(undefined);
      if (error instanceof ApiError && RETRIED_STATUSES.includes(error.status)) {
        await sleep(1000 * (error.retryAfterSeconds || DEFAULT_RETRY_SECONDS));
        return;
      }
      item.failure = error instanceof ApiError ? error.message : String(error);
      this.#publishChange();
      this.#listener.onFailed(item);
    }
  }

  #publishChange() {
    try {
      sessionStorage.setItem(STORAGE_KEY, JSON.stringify(this.uploads, ["name", "failure"]));
    } catch {
      // Storage is blocked, so the rows do not survive a reload.
    }
    this.#listener.onChange();
  }
}
