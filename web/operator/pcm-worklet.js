// An audio worklet that posts its input as interleaved 16-bit PCM, with the context time of the first frame.

// TypeScript's DOM library does not declare the globals of a worklet.
const scope = /** @type {any} */ (globalThis);
const { AudioWorkletProcessor, registerProcessor, sampleRate } = scope;

const MESSAGES_PER_SECOND = 16;
/** The frame count of a render quantum without input, as after a track has ended. */
const RENDER_QUANTUM_FRAMES = 128;
const FULL_SCALE = 32_767;

class PcmProcessor extends AudioWorkletProcessor {
  #byteCount = 0;
  #startTime = 0;
  #channelCount;
  #bytes;

  /** @param {{ processorOptions: { channels: number } }} options */
  constructor({ processorOptions: { channels } }) {
    super();
    this.#channelCount = channels;
    this.#bytes = new DataView(new ArrayBuffer(2 * channels * Math.round(sampleRate / MESSAGES_PER_SECOND)));
  }

  /** @param {Float32Array[][]} inputs */
  process([input]) {
    for (let frame = 0; frame < (input[0]?.length ?? RENDER_QUANTUM_FRAMES); frame++) {
      if (this.#byteCount === 0) this.#startTime = scope.currentTime;
      for (let channel = 0; channel < this.#channelCount; channel++, this.#byteCount += 2) {
        const sample = Math.max(-1, Math.min(1, input[channel]?.[frame] ?? 0));
        this.#bytes.setInt16(this.#byteCount, Math.round(sample * FULL_SCALE), true);
      }
      if (this.#byteCount < this.#bytes.byteLength) continue;
      this.port.postMessage({ samples: this.#bytes.buffer, startTime: this.#startTime });
      this.#byteCount = 0;
    }
    return true;
  }
}

registerProcessor("pcm", PcmProcessor);
