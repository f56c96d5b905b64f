// The toolbar below the transcript, with the actions for the selected word or lines.

/** @import { Transcript } from "../model/transcript.js" */
/** @import { WordPosition } from "./cursor.js" */
/** @import { LineSelection } from "./line-selection.js" */
import { isLowConfidence } from "../model/confidence.js";
import { formatPercent } from "../model/format.js";
import { createButton } from "../ui/controls.js";
import { createElement, setText } from "../ui/dom.js";

/** Each alternative has a digit key as its shortcut. */
export const MAX_ALTERNATIVES = 3;

/**
 * @typedef {object} Actions
 * @property {() => unknown} editLine
 * @property {() => unknown} togglePlayback
 * @property {() => unknown} selectNextLowConfidence
 * @property {() => unknown} showShortcuts
 * @property {(which: number) => unknown} applyAlternative
 * @property {() => unknown} splitLine
 * @property {() => unknown} toggleLineSelection
 */

/**
 * @param {Transcript} transcript
 * @param {Actions} actions
 * @param {HTMLElement} speakerMenu
 * @param {HTMLElement} undoButton
 */
export function createWordBar(transcript, actions, speakerMenu, undoButton) {
  const wordDetails = createElement("p", { class: "word-details", "aria-live": "polite", "aria-atomic": "true" });
  const alternatives = createElement("span", { class: "alternatives" });
  const playButton = createButton("Hear", actions.togglePlayback, { icon: "sound", variant: "compact" });
  const splitButton = createButton("Split", actions.splitLine, { icon: "split", variant: "compact" });
  splitButton.title = "Split the line before this word";
  const selectButton = createButton("Select lines", actions.toggleLineSelection, {
    icon: "select",
    variant: "compact",
  });
  const wordTools = createElement(
    "span",
    { class: "word-tools" },
    alternatives,
    createButton("Correct", actions.editLine, { icon: "edit", variant: "compact" }),
    playButton,
    splitButton,
  );
  const tools = createElement("span", { class: "word-tools" }, wordTools, selectButton, speakerMenu);

  const countLabel = createElement("span", { class: "count" });
  const nextButton = createButton("Next unsure", actions.selectNextLowConfidence);
  nextButton.append(countLabel);
  transcript.addThrottledListener(500, () => {
    const lowConfidenceCount = transcript.utterances.reduce(
      (sum, line) => sum + line.words.filter((word) => isLowConfidence(word, line)).length,
      0,
    );
    setText(countLabel, String(lowConfidenceCount));
  });
  const shortcutsButton = createButton("Keys", actions.showShortcuts, { icon: "keyboard", variant: "plain icon-only" });

  return {
    node: createElement(
      "div",
      { class: "word-bar" },
      wordDetails,
      tools,
      createElement("span", { class: "persistent-tools" }, undoButton, nextButton, shortcutsButton),
    ),
    /**
     * @param {WordPosition | undefined} position
     * @param {LineSelection} selection
     * @param {boolean} hasAudio
     */
    render(position, selection, hasAudio) {
      tools.hidden = !position;
      if (!position) {
        alternatives.replaceChildren();
        return wordDetails.replaceChildren(createElement("span", { class: "hint" }, "Pick a word to correct it."));
      }
      const word = position.utterance.words[position.index];
      const lineCount = `${selection.size} ${selection.size === 1 ? "line" : "lines"} selected`;
      const lineState = selection.has(position.utterance) ? ", including this one" : ", but not this one";
      wordDetails.replaceChildren(
        createElement("b", selection.size ? { class: "visually-hidden" } : {}, word.text),
        " ",
        selection.size
          ? createElement("span", {}, lineCount, createElement("span", { class: "visually-hidden" }, lineState))
          : createElement("span", { class: "hint" }, `${formatPercent(word.confidence)} sure`),
      );
      const alternativeButtons = (word.alternatives ?? []).slice(0, MAX_ALTERNATIVES).map(({ text }, optionIndex) => {
        const alternativeButton = createButton(text || "(nothing)", () => actions.applyAlternative(optionIndex), {
          variant: "alternative",
        });
        alternativeButton.prepend(createElement("kbd", {}, String(optionIndex + 1)));
        return alternativeButton;
      });
      alternatives.replaceChildren(...alternativeButtons);
      wordTools.hidden = selection.size > 0;
      selectButton.ariaPressed = String(selection.size > 0);
      // Not `disabled`, which would drop the focus after a split.
      splitButton.ariaDisabled = String(position.index === 0);
      playButton.hidden = !hasAudio;
    },
  };
}
