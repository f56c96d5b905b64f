// A sticky label that names the speaker of a block whose own label has scrolled out of the viewport.

/** @import { Transcript } from "../model/transcript.js" */
/** @import { CaptionList } from "./captions.js" */
import { createElement } from "../ui/dom.js";
import { SpeakerLabel } from "./row.js";

/**
 * @param {HTMLElement} scroller
 * @param {CaptionList} captions
 * @param {Transcript} transcript
 * @returns {HTMLElement} An overlay for the top of `scroller`.
 */
export function createStickyLabel(scroller, captions, transcript) {
  let label = new SpeakerLabel();
  const column = createElement("div", { class: "column" }, label.node);
  const node = createElement("div", { class: "sticky-label", "aria-hidden": "true" }, column);
  let isScheduled = false;

  function updateLabel() {
    isScheduled = false;
    const { top, height } = node.getBoundingClientRect();
    const row = captions.findRowAtY(top + height - 1);
    const utterance = row?.entry.type === "utterance" && row.entry;
    const ownLabel = row?.node.querySelector(":not(.same-speaker) > .label");
    const isOwnLabelVisible = ownLabel && ownLabel.getBoundingClientRect().top >= top - 1;
    node.classList.toggle("visible", !!utterance && !isOwnLabelVisible);
    if (utterance) label.render(utterance);
  }

  function scheduleUpdate() {
    if (!isScheduled) requestAnimationFrame(updateLabel);
    isScheduled = true;
  }

  function clearLabel() {
    label = new SpeakerLabel();
    column.replaceChildren(label.node);
    node.classList.remove("visible");
  }

  scroller.addEventListener("scroll", scheduleUpdate);
  transcript.observe({ clear: clearLabel, put: scheduleUpdate, remove: scheduleUpdate });
  return node;
}
