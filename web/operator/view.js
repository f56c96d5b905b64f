// The operator view: meeting controls and live transcript editing.

/** @import { Session } from "../daemon/session.js" */
import { LivePane } from "../captions/pane.js";
import { pollUntilDone } from "../daemon/timing.js";
import { Corrections } from "../editing/corrections.js";
import { createTranscriptEditor } from "../editing/transcript-editor.js";
import { UndoStack } from "../editing/undo-stack.js";
import { Room } from "../model/room.js";
import { createButton } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { createCard, createTopBar, renderView } from "../ui/layout.js";
import { holdWakeLock } from "../ui/wake-lock.js";
import { createAlerts } from "./alerts.js";
import { createBrowserAudioCard } from "./browser-audio.js";
import { createMeetingControls } from "./meeting-controls.js";
import { createMicrophonesCard } from "./microphones.js";
import { createRecordControls } from "./record-controls.js";
import { RecordState } from "./record-state.js";
import { openScreenLinkDialog } from "./screen-link.js";
import { createSpeakerMap } from "./speaker-map.js";
import { createVocabularyCard } from "./vocabulary.js";

const REPORT_POLL_INTERVAL_MS = 160;

/**
 * @param {Session} session
 * @param {string} roomName
 */
export function openView(session, roomName) {
  const room = new Room(roomName, session.role);
  const pane = new LivePane(room);
  const undoStack = new UndoStack();
  const record = new RecordState(roomName);
  const recordControls = createRecordControls(record, () => pane.scroller.focus({ preventScroll: true }));
  const controls = createMeetingControls(room, refreshReport, undoStack, recordControls);
  const meters = createMicrophonesCard(room);
  const alerts = createAlerts(room);
  const vocabulary = createVocabularyCard(room, refreshReport, undoStack);
  const browserAudio = createBrowserAudioCard(roomName, record);
  browserAudio.node.hidden = true;
  let isRecording = false;

  async function refreshReport() {
    const report = await record.fetchReport();
    isRecording = report.recording;
    // A replay accepts no other audio source.
    browserAudio.node.hidden = !report.can_start;
    for (const component of [controls, meters, alerts, vocabulary]) component.render(report);
  }

  const corrections = new Corrections(
    room.transcript,
    undoStack,
    () => room.conditions.meeting ?? "",
    vocabulary.refreshVocabulary,
  );
  const transcriptEditor = createTranscriptEditor(pane, corrections, {
    hasAudio: () => isRecording,
    extraShortcuts: [
      { keys: ["V"], description: "Add to the vocabulary", handler: vocabulary.focus },
      { keys: ["I"], description: "Invite readers", handler: controls.inviteReaders },
      { keys: ["Shift+O"], description: "Go off the record", handler: () => record.goOffRecord() },
      { keys: ["Shift+C"], description: "Resume captions", handler: () => record.resumeRecord() },
      { keys: ["Shift+M"], description: "Start or end the meeting", handler: controls.toggleMeeting },
    ],
  });
  pane.node.after(pane.status.banner);
  pane.backToLiveButton.addEventListener("click", () => transcriptEditor.cursor.clear());

  const screenLinkButton = createButton("Link for the room's screen", () => openScreenLinkDialog(roomName), {
    icon: "display",
    variant: "plain icon-only",
  });
  const speakers = createCard("Speakers", ...createSpeakerMap(room), transcriptEditor.speakers);
  const sidebar = createElement("div", { class: "sidebar" }, alerts.node, speakers, vocabulary.node, browserAudio.node);
  renderView(
    `Operator · ${roomName}`,
    createTopBar(session, { view: "operator", title: roomName, room: roomName }, pane.status.badge, screenLinkButton),
    createElement(
      "main",
      { class: "workspace" },
      controls.node,
      createElement("div", { class: "stack" }, transcriptEditor.node, meters.node),
      sidebar,
    ),
  );
  pane.scroller.focus({ preventScroll: true });
  holdWakeLock(room);
  room.connect();
  // Reports mute and unmute a shared microphone, so polling continues in a hidden tab while it is shared.
  pollUntilDone(REPORT_POLL_INTERVAL_MS, refreshReport, () => document.hidden && !browserAudio.isSharing());
}
