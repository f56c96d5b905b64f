// HTTP requests to the daemon. Every failure is thrown as an `ApiError`.

import { UserError } from "../model/user-error.js";

export class ApiError extends UserError {
  /**
   * @param {number} status The HTTP status, or 0 if there was no response.
   * @param {string} [responseBody]
   * @param {number} [retryAfterSeconds] From the Retry-After header.
   */
  constructor(status, responseBody = "", retryAfterSeconds = 0) {
    super(
      status ? (parseErrorMessage(responseBody) ?? `scribed answered with error ${status}.`) : "Cannot reach scribed.",
    );
    this.status = status;
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

/**
 * Returns the `error` field of `responseBody` as a sentence, or `undefined` if the body is not JSON, as from a proxy.
 * @param {string} responseBody
 */
function parseErrorMessage(responseBody) {
  try {
    /** @type {{ error: string }} */
    const { error } = JSON.parse(responseBody);
    return error.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)).replace(/\w$/, "$&.");
  } catch {
    return undefined;
  }
}

/**
 * @param {unknown} error
 * @param {number} status
 */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

/**
 * Whether `error` says that the meeting was deleted or the link revoked.
 * @param {unknown} error
 */
export const isAccessLost = (error) => [401, 403, 404].some((status) => hasStatus(error, status));

/**
 * A template tag that percent-encodes the values interpolated into a URL path or query.
 * @param {TemplateStringsArray} strings
 * @param {(string | number)[]} values
 */
export const encodeUrl = (strings, ...values) => String.raw(strings, ...values.map(encodeURIComponent));

/**
 * @param {string} method
 * @param {string} url
 * @param {object} [body] Sent as JSON.
 * @param {RequestInit} [options]
 * @returns {Promise<any>}
 */
export async function sendRequest(method, url, body, options) {
  const json = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  let response;
  let responseBody;
  try {
    response = await fetch(url, { method, cache: "no-store", ...json, ...options });
    responseBody = await response.text();
  } catch {
    throw new ApiError(0);
  }
  if (!response.ok) throw new ApiError(response.status, responseBody);
  return responseBody ? JSON.parse(responseBody) : undefined;
}

const REQUEST_TIMEOUT_MS = 10_000;

/**
 * Sends a request with a timeout, by default a GET. For small polled responses, where a dead network must not block the
 * caller.
 * @param {string} url
 * @param {RequestInit} [options]
 */
export const fetchWithTimeout = (url, options) =>
  sendRequest("GET", url, undefined, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...options });

/**
 * Uploads `file` with XMLHttpRequest, because `fetch` does not report upload progress.
 * @param {string} url
 * @param {File} file
 * @param {(fraction: number) => void} [onProgress]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export function uploadFile(url, file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", url + encodeUrl`?name=${file.name}`);
    xhr.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / (total || 1));
    signal?.addEventListener("abort", () => xhr.abort());
    xhr.onloadend = () => {
      const { status, responseText } = xhr;
      if (status >= 200 && status < 300) resolve(JSON.parse(responseText));
      else reject(new ApiError(status, responseText, Number(xhr.getResponseHeader("Retry-After"))));
    };
    xhr.send(file);
  });
}
