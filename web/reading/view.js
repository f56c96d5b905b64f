// The reading view: a room's live captions.

/** @import { Session } from "../daemon/session.js" */
import { LivePane } from "../captions/pane.js";
import { Room } from "../model/room.js";
import { createButton } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { createElement } from "../ui/dom.js";
import { createExportLinks } from "../ui/exports.js";
import { createTopBar, renderView } from "../ui/layout.js";
import { holdWakeLock } from "../ui/wake-lock.js";
import { Announcer } from "./announcer.js";
import { openSettings } from "./settings.js";

/**
 * @param {Session} session
 * @param {string} roomName
 */
export function openView(session, roomName) {
  const room = new Room(roomName, session.role);
  const pane = new LivePane(room);

  const hasBearings = () => room.transcript.utterances.some(({ bearing }) => bearing !== undefined);
  const settingsButton = createButton("Appearance", () => openSettings(hasBearings()), {
    icon: "text",
    variant: "plain icon-only",
  });
  /** @type {HTMLDialogElement | undefined} */
  let exportDialog;
  const openExportDialog = () =>
    (exportDialog = openDialog("Save the transcript", createExportLinks(room.conditions.meeting ?? "")));
  room.transcript.observe({ clear: () => exportDialog?.close() });
  const saveButton = createButton("Save the transcript", openExportDialog, {
    icon: "download",
    variant: "plain icon-only",
  });
  room.addListener(() => (saveButton.hidden = session.role === "screen" || !room.conditions.meeting));

  renderView(
    roomName,
    createTopBar(
      session,
      { view: "reading", title: roomName, room: roomName },
      pane.status.badge,
      saveButton,
      settingsButton,
    ),
    createElement("main", { class: "reading" }, pane.node, pane.status.banner, new Announcer(room).node),
  );
  // The focus makes the arrow keys scroll the captions.
  pane.scroller.focus();
  holdWakeLock(room);
  room.connect();
}
