// The card that streams this browser's audio to the room: its microphone, and the far end of a call in another tab.

/** @import { RecordState } from "./record-state.js" */
import { AudioSender } from "../daemon/audio-sender.js";
import { createButton } from "../ui/controls.js";
import { createElement, setText } from "../ui/dom.js";
import { createCard } from "../ui/layout.js";
import { showToast } from "../ui/toast.js";
import { warnBeforeUnload } from "../ui/unload.js";
import { startCapture } from "./capture.js";

const IDLE_MESSAGE = "Caption what it hears, while this page is open.";
const RECONNECTING_MESSAGE = "Reconnecting. The last 90 seconds are kept.";

/**
 * @param {string} room
 * @param {RecordState} record
 */
export function createBrowserAudioCard(room, record) {
  /** @type {(() => void) | undefined} */
  let releaseCapture;
  const statusLabel = createElement("p", { class: "hint", role: "status" });
  const microphoneButton = createButton("Microphone", () => startSharing(false), { icon: "microphone" });
  const tabButton = createButton("Microphone and a call's tab", () => startSharing(true), { icon: "sound" });
  const startButtons = createElement(
    "fieldset",
    { class: "actions" },
    microphoneButton,
    !!navigator.mediaDevices?.getDisplayMedia && tabButton,
  );
  const stopButton = createButton("Stop sharing", stopSharing, { icon: "stop" });

  /** @param {string} message */
  function renderStatus(message) {
    setText(statusLabel, message);
    startButtons.hidden = !!releaseCapture;
    stopButton.hidden = !releaseCapture;
  }

  /** @param {boolean} withTab */
  async function startSharing(withTab) {
    const onEnded = () => {
      stopSharing();
      showToast("This browser's sound is no longer being shared.");
    };
    startButtons.disabled = true;
    const onSamples = (/** @type {ArrayBuffer} */ samples) => sender.send(samples, record.pendingCommand);
    const capture = await startCapture(withTab, { onSamples, onEnded, isMuted: () => record.isMuted }).finally(() => {
      startButtons.disabled = false;
    });
    const sharingMessage = withTab ? "Sharing the microphone and a tab." : "Sharing the microphone.";
    const sender = new AudioSender(room, capture.format, (isConnected) =>
      renderStatus(isConnected ? sharingMessage : RECONNECTING_MESSAGE),
    );
    releaseCapture = () => {
      capture.stop();
      sender.stop();
    };
    renderStatus("Connecting…");
    stopButton.focus();
  }

  function stopSharing() {
    const hadFocus = document.activeElement === stopButton;
    releaseCapture?.();
    releaseCapture = undefined;
    renderStatus(IDLE_MESSAGE);
    if (hadFocus) microphoneButton.focus();
  }

  // Navigating to another view would silently stop the audio stream.
  warnBeforeUnload(() => !!releaseCapture);
  addEventListener("pagehide", stopSharing);
  startButtons.disabled = !navigator.mediaDevices;
  renderStatus(startButtons.disabled ? "Browsers share a microphone only over HTTPS." : IDLE_MESSAGE);
  return { node: createCard("This browser", statusLabel, startButtons, stopButton), isSharing: () => !!releaseCapture };
}
