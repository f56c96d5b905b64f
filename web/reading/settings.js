// The reader's settings dialog. Each change applies immediately.

/** @import { Preference } from "../ui/preferences.js" */
import { formatPercent } from "../model/format.js";
import { openDialog } from "../ui/dialog.js";
import { createElement } from "../ui/dom.js";
import { getPreference, setPreference } from "../ui/preferences.js";

/** @param {boolean} hasBearings */
export function openSettings(hasBearings) {
  const dialog = openDialog(
    "Appearance",
    createSlider("size", "Text size", { min: "0.7", max: "2.5", step: "0.1" }, formatPercent),
    createRadioGroup("theme", "Colours", { auto: "Automatic", light: "Light", dark: "Dark" }),
    createRadioGroup("contrast", "Contrast", { normal: "Normal", high: "High" }),
    createRadioGroup("unsure", "Unsure words", { marked: "Marked", plain: "Not marked" }),
    hasBearings &&
      createSlider(
        "facing",
        "Turn the pointers to match your seat",
        { max: "345", step: "15" },
        (angle) => `${angle}°`,
      ),
  );
  dialog.classList.add("settings");
}

/**
 * @param {Preference} name
 * @param {string} label
 * @param {Record<string, string>} range
 * @param {(value: number) => string} formatValue
 */
function createSlider(name, label, range, formatValue) {
  const input = createElement("input", { type: "range", ...range, value: getPreference(name) });
  const valueLabel = createElement("span", { class: "hint", "aria-hidden": "true" });
  const renderValue = () => (valueLabel.textContent = input.ariaValueText = formatValue(input.valueAsNumber));
  input.addEventListener("input", () => {
    setPreference(name, input.value);
    renderValue();
  });
  renderValue();
  return createElement("label", { class: "slider" }, createElement("span", {}, label), valueLabel, input);
}

/**
 * @param {Preference} name
 * @param {string} legend
 * @param {Record<string, string>} labels By value.
 */
function createRadioGroup(name, legend, labels) {
  const options = Object.entries(labels).map(([value, label]) => {
    const input = createElement("input", { type: "radio", name, value });
    input.checked = getPreference(name) === value;
    input.addEventListener("change", () => setPreference(name, value));
    return createElement("label", {}, input, label);
  });
  return createElement(
    "fieldset",
    {},
    createElement("legend", {}, legend),
    createElement("div", { class: "segmented-control" }, ...options),
  );
}
