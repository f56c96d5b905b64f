// Formats speakers, times and meetings for display.

/** @import { SpeakerInfo } from "../daemon/types.js" */

/** The number of speaker colors that styles/theme.css defines. */
const SPEAKER_COLOR_COUNT = 8;

/** @param {string} speaker A label such as "S2". */
const parseSpeakerNumber = (speaker) => Number(speaker.slice(1));

/** @param {SpeakerInfo} speakerInfo */
export const formatSpeakerName = ({ speaker, name }) => name ?? speaker.replace(/^S(\d+)$/, "Speaker $1");

/** @param {SpeakerInfo} speakerInfo */
export function getInitials({ speaker, name }) {
  const firstCharacters = name?.match(/(?<!\S)[\p{L}\p{N}]/gu);
  return firstCharacters ? firstCharacters.slice(0, 2).join("").toUpperCase() : String(parseSpeakerNumber(speaker));
}

/**
 * Returns the palette index of `speaker`. It depends only on the label, so all clients show the same color.
 * @param {string} speaker
 */
export const getSpeakerColorIndex = (speaker) => String(parseSpeakerNumber(speaker) % SPEAKER_COLOR_COUNT);

/** @param {number} seconds */
export function formatTimestamp(seconds) {
  const [hours, minutes, remainingSeconds] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padTwoDigits = (/** @type {number} */ part) => String(part).padStart(2, "0");
  return `${hours ? `${hours}:${padTwoDigits(minutes)}` : minutes}:${padTwoDigits(remainingSeconds)}`;
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {number} fraction */
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** @param {number} seconds */
export const formatGap = (seconds) => `Audio lost for ${seconds < 1.5 ? "a moment" : formatDuration(seconds)}`;

/** @param {string} timestamp In RFC 3339. */
export const formatDate = (timestamp) => new Date(timestamp).toLocaleDateString(undefined, { dateStyle: "full" });

/** @param {string} timestamp In RFC 3339. */
export const formatTimeOfDay = (timestamp) => new Date(timestamp).toLocaleTimeString(undefined, { timeStyle: "short" });

/** @param {{ title: string | null, room: string }} meeting */
export const formatTitle = ({ title, room }) => title || `Meeting in ${room}`;
