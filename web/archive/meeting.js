// The view of one stored meeting, with playback, editing and export.

/** @import { Session } from "../daemon/session.js" */
/** @import { MeetingSummary } from "../daemon/types.js" */
import { Pane } from "../captions/pane.js";
import { ApiError, encodeUrl, fetchWithTimeout, isAccessLost, sendRequest } from "../daemon/api.js";
import { pollUntilDone } from "../daemon/timing.js";
import { Corrections } from "../editing/corrections.js";
import { findWordPosition } from "../editing/cursor.js";
import { createTitleField, openShareDialog } from "../editing/meeting-details.js";
import { createTranscriptEditor } from "../editing/transcript-editor.js";
import { UndoStack } from "../editing/undo-stack.js";
import { formatDate, formatTimeOfDay, formatTitle } from "../model/format.js";
import { Transcript } from "../model/transcript.js";
import { createButton } from "../ui/controls.js";
import { openConfirmDialog } from "../ui/dialog.js";
import { createElement } from "../ui/dom.js";
import { createExportLinks } from "../ui/exports.js";
import { buildViewUrl, createCard, createTopBar, renderView } from "../ui/layout.js";
import { showPanel } from "../ui/panels.js";
import { createStateLabel } from "./meeting-list.js";
import { createTimeline } from "./timeline.js";

/** How often the summary is fetched, for an upload's progress and to learn that the meeting was deleted. */
const SUMMARY_INTERVAL_MS = 1000;

/**
 * @param {Session} session
 * @param {URLSearchParams} options
 */
export async function openView(session, options) {
  const id = options.get("meeting") ?? "";
  const meetingUrl = encodeUrl`/meetings/${id}`;
  const transcript = new Transcript();
  const pane = new Pane(transcript);
  const undoStack = new UndoStack();
  const header = createMeetingHeader(id, undoStack);
  /** @type {MeetingSummary} */
  let summary;
  let loadCount = 0;

  async function loadMeeting() {
    const loadNumber = ++loadCount;
    const [latestSummary, events] = await Promise.all([
      sendRequest("GET", meetingUrl),
      sendRequest("GET", `${meetingUrl}/transcript`),
    ]);
    // The response to an older request would remove the lines that have been added since.
    if (loadNumber < loadCount) return summary;
    header.render((summary = latestSummary));
    transcript.syncWithStored(events);
    return summary;
  }

  const transcriptEditor = createTranscriptEditor(pane, new Corrections(transcript, undoStack, () => id, loadMeeting), {
    hasAudio: () => summary.has_audio,
    playsOnClick: true,
  });
  const timeline = createTimeline(transcript, (seconds) => {
    const utterance = transcript.findUtteranceAt(seconds);
    transcriptEditor.cursor.moveTo(utterance && findWordPosition(utterance, seconds));
  });

  let title;
  try {
    title = formatTitle(await loadMeeting());
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return showFailure(error);
  }

  const sidebar = createElement(
    "div",
    { class: "sidebar" },
    createCard("Speakers", transcriptEditor.speakers),
    createCard("Export", createExportLinks(id)),
  );
  renderView(
    title,
    createTopBar(session, { view: "archive", title: "Archive" }),
    createElement(
      "main",
      { class: "workspace" },
      createElement("div", { class: "overview stack" }, header.node, timeline),
      transcriptEditor.node,
      sidebar,
    ),
  );
  pane.scroller.focus({ preventScroll: true });
  const requestedUtterance = transcript.getUtterance(Number(options.get("line") ?? NaN));
  const firstVisible = requestedUtterance ?? transcript.findUtteranceAt(0);
  if (firstVisible) pane.captions.getRow(firstVisible.id);
  transcriptEditor.cursor.moveTo(requestedUtterance && { utterance: requestedUtterance, index: 0 });

  pollUntilDone(SUMMARY_INTERVAL_MS, async () => {
    try {
      const latestSummary = await fetchWithTimeout(meetingUrl);
      if (summary.progress === null) return undefined;
      if (latestSummary.progress === null) await loadMeeting();
      else header.render((summary = latestSummary));
      return undefined;
    } catch (error) {
      if (!(error instanceof ApiError && isAccessLost(error))) throw error;
      transcript.clear();
      showFailure(error);
      return "done";
    }
  });
}

/** @param {ApiError} error */
function showFailure({ message }) {
  const backLink = createElement("a", { href: buildViewUrl("archive") }, "Back to the archive");
  showPanel("Cannot open this meeting", createElement("p", {}, message), createElement("p", {}, backLink));
}

/**
 * @param {string} id
 * @param {UndoStack} undoStack
 */
function createMeetingHeader(id, undoStack) {
  const title = createTitleField(() => id, undoStack);
  const metadata = createElement("p", { class: "metadata hint" });
  const deleteMeeting = () =>
    sendRequest("DELETE", encodeUrl`/meetings/${id}`).then(() => location.replace(buildViewUrl("archive")));
  const warning = "Its transcript and any audio are erased for good, and its link stops working.";
  const deleteButton = createButton(
    "Delete",
    () => openConfirmDialog({ title: "Delete this meeting?", warning, confirmLabel: "Delete" }, deleteMeeting),
    { icon: "trash" },
  );
  const shareButton = createButton("Share", () => openShareDialog(id), { icon: "share" });
  const liveLink = createElement("a", { class: "button primary" }, "Follow it live");
  const actions = createElement("div", { class: "actions" }, liveLink, shareButton, deleteButton);
  return {
    node: createElement(
      "div",
      { class: "meeting-header" },
      createElement("div", { class: "details" }, title.node, metadata),
      actions,
    ),
    /** @param {MeetingSummary} summary */
    render(summary) {
      const { started, room, ended, progress } = summary;
      const isLive = !ended && progress === null;
      title.render(summary.title ?? "");
      metadata.replaceChildren(
        createElement("span", {}, `${formatDate(started)}, ${formatTimeOfDay(started)} · ${room}`),
        createStateLabel(summary),
      );
      liveLink.href = buildViewUrl("operator", { room });
      liveLink.hidden = !isLive;
      deleteButton.hidden = isLive;
    },
  };
}
