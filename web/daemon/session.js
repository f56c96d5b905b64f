// Authentication: exchanges the token in a link for a session cookie.

import { fetchWithTimeout, hasStatus } from "./api.js";
import { sleepWithJitter } from "./timing.js";

/** @typedef {{ role: "operator" | "viewer" | "screen", rooms: string[] }} Session */

const TOKEN_PREFIX = "#token=";
/** The characters of a bearer token. Some other characters are invalid in an HTTP header. */
const TOKEN_PATTERN = /^[\w.~+/=-]+$/;

export const hasToken = () => location.hash.startsWith(TOKEN_PREFIX);

/** Returns the token in the URL fragment, and removes it from the address bar, which may be on a projector. */
function takeToken() {
  if (!hasToken()) return undefined;
  // Not URLSearchParams, which reads + as a space. Mail programs may have escaped + / and =.
  const token = location.hash.slice(TOKEN_PREFIX.length).replace(/%[0-7][\da-f]/gi, decodeURIComponent);
  history.replaceState(null, "", location.pathname + location.search);
  return TOKEN_PATTERN.test(token) ? token : undefined;
}

/** @returns {Promise<Session>} */
export async function fetchSession() {
  const [{ role, room }, rooms] = await Promise.all([fetchWithTimeout("/session"), fetchWithTimeout("/rooms")]);
  // A viewer's meeting can be read even if its room is gone, or if it was an upload.
  return { role, rooms: role === "viewer" ? [room] : rooms.map((/** @type {{ name: string }} */ { name }) => name) };
}

/**
 * Creates or restores a session, retrying until the daemon responds.
 * @param {() => void} onUnreachable Called at the first failure.
 * @returns {Promise<Session | undefined>} `undefined` if the daemon responds with 401.
 */
export async function signIn(onUnreachable) {
  const token = takeToken();
  for (let failureCount = 0; ; failureCount++) {
    try {
      if (token) await fetchWithTimeout("/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
      return await fetchSession();
    } catch (error) {
      if (hasStatus(error, 401)) return undefined;
      if (failureCount === 0) onUnreachable();
      await sleepWithJitter();
    }
  }
}
