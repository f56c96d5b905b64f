// Requests for the remembered voices, which all meetings share.

import { encodeUrl, hasStatus, sendRequest } from "./api.js";

/** @typedef {{ name: string, seconds: number }} Voice */

/** @returns {Promise<Voice[]>} By name. */
export const fetchVoices = () => sendRequest("GET", "/voices");

/**
 * Whether a voice is remembered under `name`. Like the daemon, this ignores case and Unicode normalization.
 * @param {string} name
 */
export async function isVoiceRemembered(name) {
  const foldName = (/** @type {string} */ text) => text.toLowerCase().normalize();
  return (await fetchVoices()).some((voice) => foldName(voice.name) === foldName(name));
}

/**
 * Stores the voice of `speaker`, or adds its speech to the voice that `name` already has.
 * @param {string} name
 * @param {string} meeting
 * @param {string} speaker
 */
export const rememberVoice = (name, meeting, speaker) => sendRequest("POST", "/voices", { name, meeting, speaker });

/**
 * Succeeds also if the voice has already been erased.
 * @param {string} name
 */
export async function eraseVoice(name) {
  try {
    await sendRequest("DELETE", encodeUrl`/voices?name=${name}`);
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
  }
}
