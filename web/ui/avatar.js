// A speaker's avatar: color, initials and a bearing indicator.

/** @import { SpeakerInfo } from "../daemon/types.js" */
import { getInitials, getSpeakerColorIndex } from "../model/format.js";
import { createElement } from "./dom.js";

export const createAvatar = () => createElement("span", { class: "avatar", "aria-hidden": "true" });

/**
 * @param {HTMLElement} node Gets the speaker's color. It contains `avatar`.
 * @param {HTMLElement} avatar
 * @param {SpeakerInfo} speakerInfo
 */
export function renderSpeaker(node, avatar, speakerInfo) {
  node.setAttribute("data-color", getSpeakerColorIndex(speakerInfo.speaker));
  // The initials are CSS generated content, so that they are not copied with the text.
  avatar.setAttribute("data-initials", getInitials(speakerInfo));
  avatar.classList.toggle("has-bearing", speakerInfo.bearing !== undefined);
  if (speakerInfo.bearing !== undefined) avatar.style.setProperty("--bearing", `${speakerInfo.bearing}deg`);
}
