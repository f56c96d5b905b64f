// The form that names one speaker, and can remember their voice.

/** @import { Corrections } from "./corrections.js" */
import { StoredTranscript } from "../daemon/stored-transcript.js";
import { fetchVoices } from "../daemon/voices.js";
import { formatSpeakerName } from "../model/format.js";
import { normalizeText } from "../model/text.js";
import { createForm } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { runAction, showToast } from "../ui/toast.js";

const BIOMETRIC_NOTICE = "Stores biometric data on the machine that runs scribed, until you erase it.";

/**
 * Enter saves the form and Escape resets it. Leaving it saves a name, but never a voice.
 * @param {string} speaker
 * @param {Corrections} corrections
 * @param {Node} details Shown after the name.
 */
export function createNameForm(speaker, corrections, details) {
  const defaultName = formatSpeakerName({ speaker });
  const suggestions = createElement("datalist", { id: `names-${speaker}` });
  const field = createElement("input", {
    class: "inline-field",
    "aria-label": `Name of ${defaultName}`,
    placeholder: defaultName,
    name: speaker,
    list: suggestions.id,
    autocomplete: "off",
    dir: "auto",
  });
  const notice = createElement("p", { class: "hint", id: `notice-${speaker}` }, BIOMETRIC_NOTICE);
  const checkbox = createElement("input", { type: "checkbox", "aria-describedby": notice.id });
  // Safari does not focus a clicked checkbox or button. The tabindex keeps the focus in the form.
  const voiceOption = createElement(
    "div",
    { class: "voice-option", tabindex: "-1", hidden: "" },
    createElement("label", {}, checkbox, "Remember this voice"),
    createElement("button", { class: "button primary" }, "Save"),
    notice,
  );
  const node = createForm({ class: "name-form" }, saveName, field, suggestions, details, voiceOption);
  /** The name that the daemon has. */
  let storedName = "";
  /** `storedName`, or the name that is being saved. */
  let savedName = "";

  async function saveName() {
    const name = (field.value = normalizeText(field.value));
    const remembersVoice = checkbox.checked;
    if (remembersVoice && !name) return showToast("Type the name to remember this voice under.");
    if (name === savedName && !remembersVoice) return;
    savedName = name;
    checkbox.checked = false;
    if (!(await runAction(() => corrections.renameSpeaker(speaker, name, remembersVoice)))) {
      field.value = savedName = storedName;
    } else if (remembersVoice) {
      showToast(`The voice of ${name} is remembered.`);
    }
  }

  async function loadChoices() {
    const [{ attendees, rememberable }, voices] = await Promise.all([
      new StoredTranscript(corrections.getMeetingId()).fetchSpeakerChoices(),
      fetchVoices(),
    ]);
    const names = new Set([...attendees, ...voices.map(({ name }) => name)]);
    suggestions.replaceChildren(...[...names].map((value) => createElement("option", { value })));
    voiceOption.hidden = !checkbox.checked && !(rememberable.includes(speaker) && node.matches(":focus-within"));
  }

  field.addEventListener("focus", () => runAction(loadChoices));
  node.addEventListener("focusout", ({ relatedTarget }) => {
    const isLeaving = !(relatedTarget instanceof Node && node.contains(relatedTarget));
    if (isLeaving && !checkbox.checked) runAction(saveName);
  });
  node.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    field.value = savedName;
    checkbox.checked = false;
  });

  return {
    node,
    /** @param {string} name The daemon's value. It does not overwrite unsaved input. */
    render(name) {
      if (field.value === savedName) field.value = name;
      savedName = storedName = name;
    },
  };
}

/**
 * Hides the voice option of each form in `container` that has been left. This waits for the end of the click or key
 * press: on blur, the layout shift would move the target of a click from under the pointer.
 * @param {Element} container
 */
export function collapseNameFormsOnLeave(container) {
  const selector = ".name-form:not(:focus-within, :has(:checked)) .voice-option";
  for (const type of ["click", "keyup"]) {
    addEventListener(type, () => {
      for (const option of container.querySelectorAll(selector)) option.toggleAttribute("hidden", true);
    });
  }
}
