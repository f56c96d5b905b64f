// Buttons and form controls that show a toast if their action fails.

/** @import { IconName } from "./icons.js" */
import { createElement } from "./dom.js";
import { createIcon } from "./icons.js";
import { runAction } from "./toast.js";

/**
 * @param {string} label
 * @param {() => unknown} action
 * @param {{ icon?: IconName, variant?: string }} [options] `variant` lists classes from styles/controls.css.
 */
export function createButton(label, action, { icon: iconName, variant = "" } = {}) {
  const node = createElement(
    "button",
    { type: "button", class: `button ${variant}` },
    !!iconName && createIcon(iconName),
    createElement("span", {}, label),
  );
  if (/icon-only|compact/.test(variant)) node.title = label;
  node.addEventListener("click", () => runAction(action));
  // An auto-repeated Enter would click repeatedly, also on a button that gets the focus from the first click.
  node.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
  return node;
}

/**
 * @param {Record<string, string>} attributes
 * @param {() => unknown} action
 * @param {(Node | false)[]} children
 */
export function createForm(attributes, action, ...children) {
  const node = createElement("form", attributes, ...children);
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    runAction(action);
  });
  return node;
}

/**
 * Creates an inline text field. Enter or blur saves it, and Escape restores the saved text.
 * @param {Record<string, string>} attributes
 * @param {(text: string) => Promise<unknown>} onSave
 */
export function createInlineField(attributes, onSave) {
  const node = createElement("input", { class: "inline-field", autocomplete: "off", dir: "auto", ...attributes });
  let savedText = "";
  node.addEventListener("change", async () => {
    const text = node.value.trim();
    if (await runAction(() => onSave(text))) savedText = text;
    else node.value = savedText;
  });
  node.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") node.value = savedText;
  });
  return {
    node,
    /** @param {string} text The daemon's value. It does not overwrite unsaved input. */
    render(text) {
      if (node.value === savedText || document.activeElement !== node) node.value = text;
      savedText = text;
    },
  };
}

/**
 * Creates a drop zone for files, which also opens the file chooser on a click.
 * @param {{ label: string, hint: string, accept: string }} options
 * @param {(file: File) => unknown} onFile Called for each file, sequentially.
 */
export function createDropZone({ label, hint, accept }, onFile) {
  const input = createElement("input", { type: "file", class: "visually-hidden", accept, multiple: "" });
  const caption = createElement("span", {}, createElement("strong", {}, label), " ", createElement("small", {}, hint));
  const node = createElement("label", { class: "drop-zone" }, input, createIcon("upload"), caption);

  /** @param {FileList | null | undefined} list */
  async function handleFiles(list) {
    const files = [...(list ?? [])];
    input.value = "";
    for (const file of files) await runAction(() => onFile(file));
  }

  input.addEventListener("change", () => handleFiles(input.files));
  // The whole window handles drops, because the browser would navigate to a file dropped outside the zone.
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      node.classList.toggle("drag-over", type === "dragover");
      if (type === "drop") handleFiles(event.dataTransfer.files);
    });
  }
  return node;
}
