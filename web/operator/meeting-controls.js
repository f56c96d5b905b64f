// The header of the operator view: the title field and the controls that start and end the meeting.

/** @import { RoomReport } from "../daemon/types.js" */
/** @import { UndoStack } from "../editing/undo-stack.js" */
/** @import { Room } from "../model/room.js" */
import { encodeUrl, sendRequest } from "../daemon/api.js";
import { createTitleField, openShareDialog } from "../editing/meeting-details.js";
import { formatTimestamp } from "../model/format.js";
import { createButton } from "../ui/controls.js";
import { openConfirmDialog } from "../ui/dialog.js";
import { createElement, setText } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";
import { buildViewUrl } from "../ui/layout.js";
import { runAction } from "../ui/toast.js";
import { createInviteReminder } from "./invite-reminder.js";

const STATE_LABELS = { idle: "No meeting is running", waiting: "Starts when somebody speaks", ending: "Ending…" };

/**
 * @param {Room} room
 * @param {() => Promise<void>} refreshReport Fetches the room's report.
 * @param {UndoStack} undoStack
 * @param {{ offButton: HTMLElement, notice: HTMLElement }} recordControls
 */
export function createMeetingControls(room, refreshReport, undoStack, { offButton, notice }) {
  /** @type {RoomReport | undefined} */
  let report;
  const getRunningMeeting = () => (report?.state === "running" && report.meeting) || undefined;
  const title = createTitleField(getRunningMeeting, undoStack);
  /** @type {(method: string, resource: string, body?: object) => Promise<void>} */
  const sendCommand = (method, resource, body) =>
    sendRequest(method, encodeUrl`/rooms/${room.name}/${resource}`, body).then(refreshReport);

  const startMeeting = () => sendCommand("POST", "meeting", { title: title.node.value.trim() || undefined });
  const confirmEnd = () =>
    openConfirmDialog(
      {
        title: "End the meeting?",
        warning: "Captions stop for everybody, and the meeting goes to the archive.",
        confirmLabel: "End",
      },
      () => sendCommand("DELETE", "meeting"),
    );
  const inviteReminder = createInviteReminder(room);
  async function inviteReaders() {
    const { meeting } = room.conditions;
    if (!meeting) return;
    await openShareDialog(meeting);
    inviteReminder.markInvited(meeting);
  }

  const startButton = createButton("Start meeting", startMeeting, { icon: "play", variant: "primary" });
  const endButton = createButton("End meeting", confirmEnd, { icon: "stop" });
  const inviteButton = createButton("Invite", inviteReaders, { icon: "share" });
  const archiveLink = createElement("a", { class: "button" }, createIcon("archive"), "Open in the archive");
  const progress = createElement("p", { class: "hint numeric" });
  const buttons = createElement(
    "div",
    { class: "actions", hidden: "" },
    archiveLink,
    inviteButton,
    offButton,
    startButton,
    endButton,
  );

  /** @param {string | undefined} meeting */
  async function loadTitle(meeting) {
    title.render((meeting && (await sendRequest("GET", encodeUrl`/meetings/${meeting}`)).title) ?? "");
  }

  return {
    node: createElement(
      "div",
      { class: "meeting-header" },
      createElement("div", { class: "details" }, title.node, progress),
      buttons,
      notice,
      inviteReminder.node,
    ),
    inviteReaders,
    toggleMeeting: () => (getRunningMeeting() ? confirmEnd() : startButton.hidden || startMeeting()),
    /** @param {RoomReport} latestReport */
    render(latestReport) {
      const previousMeeting = getRunningMeeting();
      report = latestReport;
      if (getRunningMeeting() !== previousMeeting) runAction(() => loadTitle(getRunningMeeting()));
      const { state, seconds, recording, can_start } = latestReport;
      setText(
        progress,
        state === "running"
          ? `${formatTimestamp(seconds)} · ${recording ? "Audio is being recorded" : "Audio is not kept"}`
          : STATE_LABELS[state],
      );
      buttons.hidden = false;
      startButton.hidden = !can_start || state === "running" || state === "ending";
      endButton.hidden = state !== "running";
      const { meeting, isEnded } = room.conditions;
      inviteButton.hidden = !meeting;
      archiveLink.hidden = !isEnded;
      archiveLink.href = buildViewUrl("archive", { meeting });
    },
  };
}
