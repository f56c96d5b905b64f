// Streams audio to a room. Unacknowledged audio is buffered and resent, so a network outage loses nothing.

import { encodeUrl } from "./api.js";
import { openSocket } from "./socket.js";
import { sleepWithJitter } from "./timing.js";

/** Equal to the time for which the daemon waits for a sender to reconnect. */
const MAX_BUFFER_SECONDS = 90;
/** The daemon sends an acknowledgement every second. */
const ACK_TIMEOUT_MS = 6000;
const SAMPLE_BYTES = 2;
const CLOSE_CODE_NORMAL = 1000;
const READY_STATE_OPEN = 1;

/**
 * An off-record command, for which audio is muted before the room is off the record.
 * @typedef {object} MuteCommand
 * @property {boolean} isDelayed Becomes true if the command is slow, and that audio is then reported as lost.
 */

/** @typedef {{ bytes: Uint8Array<ArrayBuffer>, command?: MuteCommand }} Chunk */

export class AudioSender {
  /** @type {Chunk[]} */
  #unacknowledged = [];
  /** How many chunks at the end of `#unacknowledged` have not been sent on this socket. */
  #unsentCount = 0;
  /** The start and end of the buffered bytes, as offsets in the daemon's byte count. */
  #startOffset = 0;
  #endOffset = 0;
  #maxBufferBytes;
  /** @type {WebSocket | undefined} Set once the daemon has sent the offset to resume from. */
  #socket;
  #isStopped = false;

  /**
   * @param {string} room
   * @param {{ rate: number, channels: number }} format
   * @param {(isConnected: boolean) => void} onConnectionChange
   */
  constructor(room, { rate, channels }, onConnectionChange) {
    this.#maxBufferBytes = MAX_BUFFER_SECONDS * rate * channels * SAMPLE_BYTES;
    this.#runConnectionLoop(
      encodeUrl`/rooms/${room}/audio?rate=${rate}&channels=${channels}&feed=${crypto.randomUUID()}`,
      onConnectionChange,
    );
  }

  /**
   * @param {ArrayBuffer} samples Interleaved 16-bit PCM.
   * @param {MuteCommand} [command] The pending command for which `samples` were zeroed.
   */
  send(samples, command) {
    this.#unacknowledged.push({ bytes: new Uint8Array(samples), command });
    this.#unsentCount++;
    this.#endOffset += samples.byteLength;
    this.#discardBefore(this.#endOffset - this.#maxBufferBytes);
    // A `lost` message must precede its bytes, so they are buffered for up to a second, until `isDelayed` is known.
    if (!command || command.isDelayed) this.#flushChunks();
  }

  stop() {
    this.#isStopped = true;
    this.#flushChunks();
    this.#socket?.close(CLOSE_CODE_NORMAL);
  }

  /**
   * @param {string} url
   * @param {(isConnected: boolean) => void} onConnectionChange
   */
  async #runConnectionLoop(url, onConnectionChange) {
    while (!this.#isStopped) {
      await openSocket(url, ACK_TIMEOUT_MS, ({ received, new: isNewStream }, socket) => {
        if (this.#isStopped) return socket.close(CLOSE_CODE_NORMAL);
        this.#discardBefore(received);
        if (this.#socket) return;
        // A restarted daemon cannot tell whether the buffered audio was captured off the record.
        if (isNewStream) this.#discardBefore(this.#endOffset);
        this.#resumeSending(socket, received);
        onConnectionChange(true);
      });
      this.#socket = undefined;
      if (!this.#isStopped) onConnectionChange(false);
      await sleepWithJitter();
    }
  }

  /**
   * @param {WebSocket} socket
   * @param {number} received The daemon's byte count. It is below `#startOffset` if the count was reset or audio was
   * dropped.
   */
  #resumeSending(socket, received) {
    this.#endOffset += received - this.#startOffset;
    this.#startOffset = received;
    this.#socket = socket;
    this.#unsentCount = this.#unacknowledged.length;
    this.#flushChunks();
  }

  /** Sends the unsent chunks, after a `lost` message for each run that a delayed command muted. */
  #flushChunks() {
    const socket = this.#socket;
    if (socket?.readyState !== READY_STATE_OPEN) return;
    const chunks = this.#unacknowledged.slice(Math.max(0, this.#unacknowledged.length - this.#unsentCount));
    let offset = chunks.reduce((start, { bytes }) => start - bytes.length, this.#endOffset);
    /** @type {Map<MuteCommand, { start: number, end: number }>} */
    const lostRanges = new Map();
    for (const { bytes, command } of chunks) {
      const end = offset + bytes.length;
      if (command?.isDelayed) lostRanges.set(command, { start: lostRanges.get(command)?.start ?? offset, end });
      offset = end;
    }
    for (const { bytes, command } of chunks) {
      const lost = command && lostRanges.get(command);
      if (lost && lostRanges.delete(command)) socket.send(JSON.stringify({ lost }));
      socket.send(bytes);
    }
    this.#unsentCount = 0;
  }

  /** @param {number} offset */
  #discardBefore(offset) {
    while (this.#startOffset < offset && this.#unacknowledged.length) {
      const [first] = this.#unacknowledged;
      const count = Math.min(first.bytes.length, offset - this.#startOffset);
      first.bytes = first.bytes.subarray(count);
      if (!first.bytes.length) this.#unacknowledged.shift();
      this.#startOffset += count;
    }
  }
}
