// The list of stored meetings, newest first, grouped by day.

/** @import { MeetingSummary } from "../daemon/types.js" */
import { encodeUrl, hasStatus, sendRequest } from "../daemon/api.js";
import { pollUntilDone } from "../daemon/timing.js";
import { formatDate, formatDuration, formatPercent, formatTimeOfDay, formatTitle } from "../model/format.js";
import { createButton } from "../ui/controls.js";
import { createElement, createKeyedList } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";
import { buildViewUrl } from "../ui/layout.js";

const PAGE_SIZE = 50;
const PROGRESS_POLL_INTERVAL_MS = 700;

export function createMeetingList() {
  /** @type {MeetingSummary[]} */
  let meetings = [];
  const list = createElement("div", { class: "meetings" });
  const emptyMessage = createElement(
    "p",
    { class: "empty", hidden: "" },
    "No meetings yet. They are listed here once they start.",
  );
  const loadMoreButton = createButton("Show earlier meetings", loadMore);
  loadMoreButton.hidden = true;

  const update = createKeyedList(
    list,
    (/** @type {MeetingSummary | string} */ item) => (typeof item === "string" ? item : item.id),
    (item) => (typeof item === "string" ? { node: createElement("h2", {}, item), update() {} } : createEntry(item)),
  );

  function renderList() {
    const days = meetings.map(({ started }) => formatDate(started));
    update(
      meetings.flatMap((meeting, index) => (days.indexOf(days[index]) === index ? [days[index], meeting] : [meeting])),
    );
    emptyMessage.hidden = meetings.length > 0;
  }

  async function loadMore() {
    const last = meetings.at(-1);
    /** @type {MeetingSummary[]} */
    const page = await sendRequest(
      "GET",
      encodeUrl`/meetings?limit=${PAGE_SIZE}` + (last ? encodeUrl`&before=${last.id}` : ""),
    );
    loadMoreButton.hidden = page.length < PAGE_SIZE;
    meetings.push(...page.filter(({ id }) => !meetings.some((known) => known.id === id)));
    page.forEach(pollProgress);
    renderList();
  }

  /** @param {MeetingSummary} meeting */
  function pollProgress(meeting) {
    if (meeting.progress === null) return;
    pollUntilDone(PROGRESS_POLL_INTERVAL_MS, async () => {
      const handleDeletion = (/** @type {unknown} */ error) =>
        hasStatus(error, 404) ? { progress: null, failure: "Deleted" } : Promise.reject(error);
      Object.assign(meeting, await sendRequest("GET", encodeUrl`/meetings/${meeting.id}`).catch(handleDeletion));
      renderList();
      return meeting.progress === null ? "done" : undefined;
    });
  }

  return {
    node: createElement("div", { class: "stack" }, emptyMessage, list, loadMoreButton),
    loadMore,
    /** @param {MeetingSummary} meeting */
    addMeeting(meeting) {
      meetings = [meeting, ...meetings.filter(({ id }) => id !== meeting.id)];
      pollProgress(meeting);
      renderList();
    },
  };
}

/** @param {MeetingSummary} meeting */
function createEntry({ id }) {
  const node = createElement("a", { class: "card entry", href: buildViewUrl("archive", { meeting: id }) });
  let renderedJson = "";
  /** @param {MeetingSummary | string} meeting */
  function update(meeting) {
    // Re-rendering an unchanged entry would drop a click in progress.
    if (typeof meeting === "string" || renderedJson === JSON.stringify(meeting)) return;
    renderedJson = JSON.stringify(meeting);
    const details = createElement(
      "span",
      { class: "details" },
      createElement("strong", {}, formatTitle(meeting)),
      createElement("span", { class: "hint" }, meeting.room),
    );
    node.replaceChildren(
      createElement("span", { class: "hint numeric" }, formatTimeOfDay(meeting.started)),
      details,
      createStateLabel(meeting),
    );
  }
  return { node, update };
}

/** @param {MeetingSummary} meeting */
export function createStateLabel({ progress, failure, ended, seconds, has_audio }) {
  if (failure) return createElement("span", { class: "warning" }, createIcon("warning"), failure);
  if (progress !== null) return createProgressBar("Transcribing", progress);
  if (!ended)
    return createElement("span", { class: "badge", "data-status": "listening" }, createIcon("listening"), "Live");
  const audio =
    has_audio &&
    createElement("span", { role: "img", "aria-label": "With audio", title: "With audio" }, createIcon("sound"));
  return createElement("span", { class: "length hint numeric" }, audio, formatDuration(seconds));
}

/**
 * @param {string} label
 * @param {number} fraction
 */
export const createProgressBar = (label, fraction) =>
  createElement(
    "label",
    { class: "progress hint numeric" },
    `${label} ${formatPercent(fraction)}`,
    createElement("progress", { value: String(fraction) }),
  );
