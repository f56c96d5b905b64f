// The list of speakers and their speaking time, with controls to rename and merge them.

/** @import { SpeakerStats } from "../model/speakers.js" */
/** @import { Transcript } from "../model/transcript.js" */
/** @import { Corrections } from "./corrections.js" */
import { formatDuration, formatPercent, formatSpeakerName } from "../model/format.js";
import { computeSpeakerStats } from "../model/speakers.js";
import { createAvatar, renderSpeaker } from "../ui/avatar.js";
import { createButton } from "../ui/controls.js";
import { openConfirmDialog } from "../ui/dialog.js";
import { createElement, createKeyedList, setText } from "../ui/dom.js";
import { collapseNameFormsOnLeave, createNameForm } from "./name-form.js";
import { createVoicesButton } from "./voice-list.js";

/**
 * @param {Transcript} transcript
 * @param {Corrections} corrections
 */
export function createSpeakerList(transcript, corrections) {
  const list = createElement("ul", { class: "speakers" });
  const hint = createElement("p", { class: "hint" });
  /** @type {SpeakerStats[]} */
  let speakers = [];
  /** @type {HTMLDialogElement | undefined} */
  let mergeDialog;
  transcript.observe({ clear: () => mergeDialog?.close() });
  collapseNameFormsOnLeave(list);

  /** @param {string} label */
  function openMergeDialog(label) {
    const others = speakers.filter(({ speaker }) => speaker !== label);
    const name = formatSpeakerName(speakers.find(({ speaker }) => speaker === label) ?? { speaker: label });
    const targetSelect = createElement(
      "select",
      { autofocus: "" },
      ...others.map((other) => new Option(formatSpeakerName(other), other.speaker)),
    );
    mergeDialog = openConfirmDialog(
      {
        title: "Merge two speakers",
        warning: "All their lines go under that name.",
        confirmLabel: "Merge",
      },
      () => corrections.mergeSpeakers(label, targetSelect.value),
      createElement("label", { class: "stack" }, `${name} is the same person as`, targetSelect),
    );
  }

  /** @param {SpeakerStats} initialStats */
  function createItem({ speaker }) {
    const defaultName = formatSpeakerName({ speaker });
    const avatar = createAvatar();
    const time = createElement("span", { class: "hint numeric" });
    const name = createNameForm(speaker, corrections, time);
    const mergeButton = createButton(`Merge ${defaultName} into another`, () => openMergeDialog(speaker), {
      icon: "merge",
      variant: "plain icon-only",
    });
    const node = createElement("li", {}, avatar, name.node, mergeButton);
    /** @param {SpeakerStats} stats */
    function update(stats) {
      renderSpeaker(node, avatar, stats);
      name.render(stats.name ?? "");
      const speakingTime = `${formatDuration(stats.seconds)} · ${formatPercent(stats.speakingFraction)}`;
      setText(time, stats.turns.length ? speakingTime : "No lines");
      mergeButton.disabled = speakers.length < 2;
    }
    return { node, update };
  }

  const update = createKeyedList(list, (/** @type {SpeakerStats} */ { speaker }) => speaker, createItem);
  transcript.addThrottledListener(500, () => {
    update((speakers = computeSpeakerStats(transcript.utterances, transcript.speakerNames)));
    setText(hint, speakers.length ? "Type over a label to give a name." : "Nobody has spoken yet.");
    hint.hidden = speakers.some(({ name }) => name);
  });

  return {
    node: createElement("div", {}, list, hint, createVoicesButton()),
    /** @param {string | undefined} speaker Defaults to the first speaker. */
    startRenaming(speaker) {
      const fields = [...list.querySelectorAll("input")];
      const field = fields.find(({ name }) => name === speaker) ?? fields[0];
      field?.focus();
      field?.select();
    },
  };
}
