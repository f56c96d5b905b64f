// Captures the browser's microphone, and optionally a tab's audio as a second channel.

import { UserError } from "../model/user-error.js";

/** @type {Record<string, string>} By `DOMException.name`. */
const ERROR_MESSAGES = {
  NotAllowedError: "The browser was not allowed to share that sound.",
  NotFoundError: "The browser finds no microphone.",
  NotReadableError: "Another program is using the microphone.",
};

/**
 * @param {boolean} withTab
 * @param {{ onSamples: (samples: ArrayBuffer) => void, onEnded: () => void, isMuted: () => boolean }} listener
 *   While `isMuted` holds, `onSamples` gets zeros, since the byte count is the source's clock.
 */
export async function startCapture(withTab, { onSamples, onEnded, isMuted }) {
  const context = new AudioContext();
  /** @type {MediaStream[]} In the order of the channels. */
  const streams = [];
  const getTracks = () => streams.flatMap((stream) => stream.getTracks());
  function stopCapture() {
    for (const track of getTracks()) track.stop();
    context.close();
  }

  try {
    // The browser's speech enhancement is tuned for listeners, and raises the recognizer's WER.
    const constraints = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    // Tab capture comes first, because it needs the click's transient activation. It cannot be requested without video.
    if (withTab)
      streams.push(await navigator.mediaDevices.getDisplayMedia({ audio: constraints, video: { frameRate: 1 } }));
    if (streams[0]?.getAudioTracks().length === 0) throw new UserError("Choose a tab, and turn on its audio.");
    streams.unshift(
      await navigator.mediaDevices.getUserMedia({ audio: { ...constraints, echoCancellation: withTab } }),
    );
    await context.audioWorklet.addModule(new URL("pcm-worklet.js", import.meta.url));
  } catch (error) {
    stopCapture();
    if (!(error instanceof DOMException)) throw error;
    throw new UserError(ERROR_MESSAGES[error.name] ?? `The browser cannot share that sound: ${error.message}`);
  }

  const channels = streams.length;
  const merger = context.createChannelMerger(channels);
  streams.forEach((stream, channel) => context.createMediaStreamSource(stream).connect(merger, 0, channel));
  const pcm = new AudioWorkletNode(context, "pcm", { numberOfOutputs: 0, processorOptions: { channels } });
  merger.connect(pcm);
  // Samples that were captured while muted may still be in the worklet, or in its port, after the mute has ended.
  let wasMuted = false;
  let unmuteTime = 0;
  pcm.port.onmessage = ({ data: { samples, startTime } }) => {
    if (wasMuted) unmuteTime = context.currentTime;
    wasMuted = isMuted();
    onSamples(wasMuted || startTime < unmuteTime ? new ArrayBuffer(samples.byteLength) : samples);
  };
  for (const track of getTracks()) track.onended = onEnded;
  return { format: { rate: context.sampleRate, channels }, stop: stopCapture };
}
