// Tracks whether the room is off the record, and delivers the commands that change it.

/** @import { MuteCommand } from "../daemon/audio-sender.js" */
/** @import { RoomReport } from "../daemon/types.js" */
import { ApiError, encodeUrl, fetchWithTimeout, hasStatus, sendRequest } from "../daemon/api.js";
import { sleep } from "../daemon/timing.js";

const COMMAND_TIMEOUT_MS = 3000;
const RETRY_DELAY_MS = 500;
/** Audio that is muted for longer than this before the room goes off the record is reported as lost. */
const MAX_UNREPORTED_DELAY_MS = 1000;
/** How long the network may still deliver a request that has timed out. */
const MAX_REQUEST_LIFETIME_MS = 120_000;
/** The status of a command that is in effect but not stored. */
const STATUS_NOT_STORED = 507;

export class RecordState {
  /** Whether the daemon is known to have the room off the record. */
  isOff = false;
  /** False if a restart of the daemon would undo the last command. */
  isStored = true;
  /** @type {MuteCommand | undefined} The off-record command that the daemon has not confirmed yet. */
  pendingCommand;
  /** @type {string | undefined} Why the last attempt to deliver `pendingCommand` failed. */
  failure;
  /** @type {"off" | "resume" | undefined} */
  #lastCommand;
  /** Until this timestamp, a resume request that got no response may still reach the daemon. */
  #lateResumeDeadline = 0;
  /** Set while the daemon is unreachable after it failed to store that the room is off the record. */
  #mayHaveLostState = false;
  /** Incremented whenever the reports in flight become stale. */
  #version = 0;
  #isResuming = false;
  /** @type {Promise<unknown>} Commands are sent one at a time, so that they arrive in order. */
  #lastRequest = Promise.resolve();
  /** @type {(() => void)[]} */
  #listeners = [];
  #roomUrl;

  /** @param {string} room */
  constructor(room) {
    this.#roomUrl = encodeUrl`/rooms/${room}`;
  }

  get isMuted() {
    return this.isOff || !!this.pendingCommand;
  }

  /** @param {() => void} listener */
  addListener(listener) {
    this.#listeners.push(listener);
  }

  /** Mutes synchronously, then retries until a response or a report confirms that the room is off the record. */
  async goOffRecord() {
    if (this.pendingCommand) return;
    const command = { isDelayed: false };
    this.pendingCommand = command;
    this.#lastCommand = "off";
    this.failure = undefined;
    this.#notifyListeners();
    const isPending = () => this.pendingCommand === command;
    setTimeout(() => (command.isDelayed = isPending()), MAX_UNREPORTED_DELAY_MS);
    while (isPending()) {
      try {
        await this.#sendCommand(true);
        if (isPending()) this.#confirmState(true);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        this.failure = error.message;
        this.#notifyListeners();
        await sleep(RETRY_DELAY_MS);
      }
    }
  }

  /** Makes one attempt: a retry could put the room on the record when nobody expects it. */
  async resumeRecord() {
    if (!this.isOff || this.pendingCommand || this.#isResuming) return;
    this.#lastCommand = "resume";
    this.#isResuming = true;
    try {
      await this.#sendCommand(false);
      if (!this.pendingCommand) this.#confirmState(false);
    } catch (error) {
      if (hasStatus(error, 0)) this.#lateResumeDeadline = performance.now() + MAX_REQUEST_LIFETIME_MS;
      throw error;
    } finally {
      this.#isResuming = false;
      this.#version++;
    }
  }

  /**
   * Fetches the room's report, and adopts its `off_record` unless that is stale.
   * @returns {Promise<RoomReport>}
   */
  async fetchReport() {
    const version = this.#version;
    const report = await fetchWithTimeout(this.#roomUrl).catch((error) => {
      this.#mayHaveLostState = this.isOff && !this.isStored;
      throw error;
    });
    if (version === this.#version && !this.#isResuming) this.#applyReport(!!report.off_record);
    return report;
  }

  /** @param {boolean} isOff */
  #applyReport(isOff) {
    const mayBeUnintended = this.#mayHaveLostState || performance.now() < this.#lateResumeDeadline;
    this.#mayHaveLostState = false;
    if (isOff === (this.isOff && !this.pendingCommand)) return;
    if (!isOff) this.#lateResumeDeadline = 0;
    if (!isOff && this.#lastCommand === "off" && mayBeUnintended) {
      this.goOffRecord();
    } else {
      this.#confirmState(isOff);
    }
  }

  /** @param {boolean} isOff */
  #confirmState(isOff) {
    this.isOff = isOff;
    this.pendingCommand = undefined;
    if (!isOff) {
      this.#lastCommand = undefined;
      this.isStored = true;
    }
    this.#notifyListeners();
  }

  /** @param {boolean} off */
  #sendCommand(off) {
    const sendOnce = async () => {
      try {
        await sendRequest(
          "PUT",
          `${this.#roomUrl}/record`,
          { off },
          { signal: AbortSignal.timeout(COMMAND_TIMEOUT_MS) },
        );
        this.isStored = true;
      } catch (error) {
        if (!hasStatus(error, STATUS_NOT_STORED)) throw error;
        this.isStored = false;
        for (const listener of this.#listeners) listener();
      }
    };
    return (this.#lastRequest = this.#lastRequest.then(sendOnce, sendOnce));
  }

  #notifyListeners() {
    this.#version++;
    for (const listener of this.#listeners) listener();
  }
}
