import { ApiError } from "./api.js";

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Sleeps before a retry. The jitter keeps many clients from reconnecting at the same time. */
export const sleepWithJitter = () => sleep(500 + 1000 * Math.random());

/**
 * Calls `step` every `intervalMs` while the tab is visible, until it returns "done". An `ApiError` causes a retry.
 * @param {number} intervalMs
 * @param {() => Promise<"done" | void>} step
 * @param {() => boolean} [isPaused] Replaces the test for a hidden tab.
 */
export async function pollUntilDone(intervalMs, step, isPaused = () => document.hidden) {
  const handleError = (/** @type {unknown} */ error) =>
    error instanceof ApiError ? sleepWithJitter() : Promise.reject(error);
  while (isPaused() || (await step().catch(handleError)) !== "done") await sleep(intervalMs);
}
