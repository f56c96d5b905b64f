import { encodeUrl } from "../daemon/api.js";
import { createElement } from "./dom.js";

const FORMATS = { docx: "Word", text: "Text", markdown: "Markdown", srt: "SRT", vtt: "VTT", json: "JSON" };

/** @param {string} meeting */
export function createExportLinks(meeting) {
  const links = Object.entries(FORMATS).map(([format, label]) =>
    createElement(
      "a",
      { class: "button", download: "", href: encodeUrl`/meetings/${meeting}/export?format=${format}` },
      label,
    ),
  );
  return createElement("div", { class: "exports" }, ...links);
}
