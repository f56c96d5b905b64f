// The archive's index view: search, the meeting list and recording uploads.

/** @import { Session } from "../daemon/session.js" */
import { createVoicesButton } from "../editing/voice-list.js";
import { createDropZone } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { createTopBar, renderView } from "../ui/layout.js";
import { runAction } from "../ui/toast.js";
import { createMeetingList } from "./meeting-list.js";
import { createSearchBox } from "./search.js";
import { createUploadList } from "./upload-list.js";

/**
 * @param {Session} session
 * @param {URLSearchParams} options
 */
export function openView(session, options) {
  const meetings = createMeetingList();
  const uploads = createUploadList(meetings.addMeeting);

  const dropZoneOptions = {
    label: "Drop in a recording to transcribe it",
    hint: "or choose a file",
    accept: "audio/*,video/*",
  };
  const browseSection = createElement(
    "div",
    { class: "stack" },
    createDropZone(dropZoneOptions, uploads.addFile),
    uploads.node,
    meetings.node,
  );
  const search = createSearchBox(options.get("q") ?? "", (isSearching) => (browseSection.hidden = isSearching));
  renderView(
    "Archive",
    createTopBar(session, { view: "archive", title: "Archive" }, createVoicesButton()),
    createElement(
      "main",
      { class: "archive" },
      createElement("div", { class: "archive-content" }, search.node, search.results, browseSection),
    ),
  );
  runAction(meetings.loadMore);
}
