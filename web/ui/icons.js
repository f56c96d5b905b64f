// Stroked SVG icons in a 24 by 24 view box.

import { createSvgElement } from "./dom.js";

const CIRCLE = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const TRAY = "M4 16v3a1 1 0 0 0 1 1h14a1 1 0 0 0 1-1v-3";
const SLASH = "M4 4l16 16";

const PATHS = {
  archive: "M3 5h18v4H3zM5 9v10h14V9M10 13h4",
  captions: "M3 5h18v14H3zM7 11h4m3 0h3M7 15h7",
  check: "M5 13l4 4L19 7",
  clock: `${CIRCLE}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  display: "M3 4h18v12H3zM12 16v4m-4 0h8",
  down: "M12 5v14m-6-6l6 6 6-6",
  download: `${TRAY}M12 4v11m-4-4l4 4 4-4`,
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  keyboard: "M3 6h18v12H3zM7 10h.01M11 10h.01M15 10h2M8 14h8",
  listening: "M4 10v4M8 7v10M12 4v16M16 8v8M20 11v2",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  disconnected: `M3 9a14 14 0 0 1 2.5-1.8M10 5.7A14 14 0 0 1 21 9M6 13a9 9 0 0 1 4-2.2M18 13l-1.5-1M9 16.5a5 5 0 0 1 6 0M12 20h.01${SLASH}`,
  merge: "M6 20v-3l6-6 6 6v3M12 11V4M8 8l4-4 4 4",
  microphone: "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3",
  mute: `M9 6a3 3 0 0 1 6 0v5M9 10v1a3 3 0 0 0 4 2.8M5 11a7 7 0 0 0 11 5.7M19 11v1M12 18v3${SLASH}`,
  next: "M5 12h14m-6-6l6 6-6 6",
  pause: "M8 5v14M16 5v14",
  person: "M8 8a4 4 0 1 0 8 0a4 4 0 1 0-8 0M5 20a7 5 0 0 1 14 0",
  play: "M7 5l12 7-12 7z",
  plus: "M12 5v14M5 12h14",
  ellipsis: "M5 12h.01M12 12h.01M19 12h.01",
  search: "M4 11a7 7 0 1 0 14 0a7 7 0 1 0-14 0M16 16l4 4",
  select: "M3 7l2 2 4-4M3 17l2 2 4-4M13 7h8M13 17h8",
  share: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h2m4 0v3m-6 1v2m3-3h.01M18 20h2",
  sliders: "M4 7h9m4 0h3M4 17h3m4 0h9M15 4v6M9 14v6",
  sound: "M4 10v4h3l5 4V6l-5 4zM16 9a4 4 0 0 1 0 6M18.5 6a8 8 0 0 1 0 12",
  split: "M12 3v18M8 9l-3 3 3 3M16 9l3 3-3 3",
  stop: "M6 6h12v12H6z",
  text: "M2 19L8 5l6 14M4.2 14h7.6M15.5 16a3 3 0 1 0 6 0a3 3 0 1 0-6 0M21.5 12.5V19",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  undo: "M9 14L4 9l5-5M4 9h10a5.5 5.5 0 0 1 0 11h-3",
  upload: `${TRAY}M12 15V4M8 8l4-4 4 4`,
  warning: "M12 4l9 16H3zM12 10v4M12 17h.01",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const createIcon = (name) =>
  createSvgElement(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    createSvgElement("path", { d: PATHS[name] }),
  );
