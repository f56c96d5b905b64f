// The button that goes off the record, and the notice that shows the result and offers to resume.

/** @import { RecordState } from "./record-state.js" */
import { createButton } from "../ui/controls.js";
import { createElement, setText } from "../ui/dom.js";
import { warnBeforeUnload } from "../ui/unload.js";

/** @param {RecordState} record */
function describeState({ pendingCommand, failure, isOff, isStored }) {
  if (pendingCommand) {
    const progress = failure ? `${failure} Still trying.` : "Waiting for scribed.";
    return `The room is not off the record yet. ${progress} This browser sends no sound, but other microphones may be heard.`;
  }
  if (!isOff) return "";
  return `The room is off the record.${isStored ? "" : " That could not be stored, so a restart of scribed may undo it."}`;
}

/**
 * @param {RecordState} record
 * @param {() => void} restoreFocus Called when the resume button is hidden while it has the focus.
 * @returns The notice must be laid out below `offButton`, so that a double-click cannot reach the resume button.
 */
export function createRecordControls(record, restoreFocus) {
  const offButton = createButton("Off the record", () => record.goOffRecord(), {
    icon: "pause",
    variant: "off-record",
  });
  const resumeButton = createButton("Resume captions", () => record.resumeRecord(), { icon: "play" });
  const message = createElement("p", { role: "alert" });
  const notice = createElement("div", { class: "record-notice" }, message, resumeButton);

  function render() {
    const isConfirmed = record.isOff && !record.pendingCommand;
    if (!isConfirmed && document.activeElement === resumeButton) restoreFocus();
    offButton.ariaPressed = String(isConfirmed);
    resumeButton.hidden = !isConfirmed;
    notice.dataset.state = record.pendingCommand ? "pending" : record.isOff ? "off" : "on";
    setText(message, describeState(record));
  }

  record.addListener(render);
  render();
  warnBeforeUnload(() => !!record.pendingCommand);
  return { offButton, notice };
}
