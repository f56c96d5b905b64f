// A row for each recording that is waiting, being sent or has failed.

/** @import { MeetingSummary } from "../daemon/types.js" */
/** @import { Upload } from "./upload-queue.js" */
import { createButton } from "../ui/controls.js";
import { createElement, createKeyedList } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";
import { showToast } from "../ui/toast.js";
import { warnBeforeUnload } from "../ui/unload.js";
import { createProgressBar } from "./meeting-list.js";
import { UploadQueue } from "./upload-queue.js";

/** @param {(meeting: MeetingSummary) => void} onAccepted */
export function createUploadList(onAccepted) {
  const rows = createElement("div", { class: "meetings" });
  const hint = createElement(
    "p",
    { class: "hint" },
    "Keep this tab open until all are sent. Links open in a new tab meanwhile.",
  );
  const updateRows = createKeyedList(rows, (/** @type {Upload} */ { id }) => String(id), createRow);
  const queue = new UploadQueue({
    onChange: render,
    onAccepted,
    onFailed: ({ name, failure }) => showToast(`${name} was not uploaded. ${failure}`),
  });
  const node = createElement("div", { class: "stack" }, hint, rows);

  function render() {
    updateRows(queue.uploads);
    hint.hidden = !queue.isBusy;
    node.hidden = !queue.uploads.length;
  }

  /** @param {Upload} upload */
  function createRow(upload) {
    const { name, file } = upload;
    function retryUpload() {
      queue.removeUpload(upload);
      if (file) queue.addFile(file);
    }
    const state = createElement("span");
    const retryButton = createButton("Retry", retryUpload);
    retryButton.ariaLabel = `Retry ${name}`;
    const removeButton = createButton(`Remove ${name}`, () => queue.removeUpload(upload), {
      icon: "close",
      variant: "plain icon-only",
    });
    function update() {
      const { failure, sentFraction } = upload;
      if (failure) state.replaceChildren(createElement("span", { class: "warning" }, createIcon("warning"), failure));
      else if (sentFraction === undefined) state.replaceChildren(createElement("span", { class: "hint" }, "Waiting"));
      else state.replaceChildren(createProgressBar("Sending", sentFraction));
      retryButton.hidden = !failure || !file;
    }
    const title = createElement("strong", { class: "details" }, name);
    return {
      node: createElement("p", { class: "card entry upload" }, title, state, retryButton, removeButton),
      update,
    };
  }

  // Every link loads a new document, which would abort the transfers.
  addEventListener("click", ({ target }) => {
    const link = target instanceof Element && target.closest("a");
    if (link) link.target = queue.isBusy ? "_blank" : "";
  });
  warnBeforeUnload(() => queue.isBusy);
  render();
  return { node, addFile: (/** @type {File} */ file) => queue.addFile(file) };
}
