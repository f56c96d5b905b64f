// The "Said by" menu. Arrow keys only move the focus; a click, Enter or Space chooses.

/** @import { Utterance } from "../daemon/types.js" */
/** @import { Transcript } from "../model/transcript.js" */
import { NEW_SPEAKER } from "../daemon/stored-transcript.js";
import { formatSpeakerName } from "../model/format.js";
import { computeSpeakerStats } from "../model/speakers.js";
import { createAvatar, renderSpeaker } from "../ui/avatar.js";
import { createButton } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";

/**
 * @param {Transcript} transcript
 * @param {() => Utterance[]} getLines Returns the lines that a choice applies to.
 * @param {(speaker: string) => unknown} onChoose Gets a label or `NEW_SPEAKER`.
 */
export function createSpeakerMenu(transcript, getLines, onChoose) {
  const menu = createElement("div", { class: "speaker-menu", role: "menu", "aria-label": "Said by", popover: "auto" });
  const button = createButton("Said by", () => {}, { icon: "person" });
  button.popoverTargetElement = menu;
  button.ariaHasPopup = "menu";
  const closeMenu = () => menu.togglePopover(false);

  /**
   * @param {string} label
   * @param {string} speaker
   * @param {Element} symbol
   */
  function createItem(label, speaker, symbol) {
    const chooseSpeaker = () => {
      closeMenu();
      return onChoose(speaker);
    };
    const item = createButton(label, chooseSpeaker, { variant: "plain" });
    const isCurrent = getLines().every((line) => line.speaker === speaker);
    item.role = "menuitemradio";
    item.ariaChecked = String(isCurrent);
    item.prepend(symbol);
    if (isCurrent) item.append(createIcon("check"));
    return item;
  }

  menu.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return;
    const items = computeSpeakerStats(transcript.utterances, transcript.speakerNames).map((stats) => {
      const avatar = createAvatar();
      const item = createItem(formatSpeakerName(stats), stats.speaker, avatar);
      renderSpeaker(item, avatar, stats);
      item.autofocus = stats.speaker === getLines()[0]?.speaker;
      return item;
    });
    menu.replaceChildren(...items, createItem("New speaker", NEW_SPEAKER, createIcon("plus")));
    button.scrollIntoView({ block: "nearest" });
    const { left, top } = button.getBoundingClientRect();
    menu.style.setProperty("--button-left", `${left}px`);
    menu.style.setProperty("--button-top", `${top}px`);
  });

  menu.addEventListener("keydown", (event) => {
    // The transcript's shortcuts do not apply here, and Escape closes only the menu.
    event.stopPropagation();
    if (event.key === "Tab") closeMenu();
    const items = [...menu.querySelectorAll("button")];
    const index = items.findIndex((item) => item === event.target);
    const nextIndex = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: -1 }[event.key];
    if (nextIndex === undefined) return;
    event.preventDefault();
    items.at(nextIndex % items.length)?.focus();
  });

  return {
    node: createElement("span", {}, button, menu),
    open: () => menu.showPopover(),
    clear() {
      closeMenu();
      menu.replaceChildren();
    },
  };
}
