// Launches headless Chromium, and provides helpers that read and drive the page.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

import { createExcerpt, OPENING_SPAN } from "./audio.js";
import { memoizeFixture, registerCleanup, TEST_TIMEOUT_MS, waitUntil } from "./resources.js";

/** Chromium logs each failed request as an error, even one that the page expects. */
export const matchHttpError = (status) => new RegExp(`status of ${status}`);
export const NETWORK_ERROR = /net::ERR_(CONNECTION|EMPTY_RESPONSE|SOCKET)|WebSocket connection/;

/** The status of a running meeting, which may lag on a loaded machine. */
export const RUNNING_STATUS = /^(Listening|Running late)$/;

export const PHONE_VIEWPORT = { width: 320, height: 568 };

/** The shared browser. Its fake microphone plays the opening of the demo meeting in a loop. */
const getBrowser = memoizeFixture(async () => {
  const candidatePaths = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "chromium"));
  const executablePath = process.env.CHROMIUM ?? candidatePaths.find(existsSync);
  assert.ok(executablePath, "there is no chromium on PATH; install it, or set CHROMIUM");
  const fakeMicrophoneArgs = [
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    `--use-file-for-fake-audio-capture=${await createExcerpt(OPENING_SPAN)}`,
  ];
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--no-proxy-server", ...fakeMicrophoneArgs],
  });
  registerCleanup(() => browser.close());
  return browser;
});

/**
 * Runs `body` in a new browser context. Fails on an uncaught exception, a request to a host other than the daemon, a
 * CSP violation, a script dialog, or a console error that matches none of `expectedErrors`.
 */
export async function withPage(daemon, { expectedErrors = [], ...options }, body) {
  const context = await (await getBrowser()).newContext({ viewport: { width: 1024, height: 640 }, ...options });
  try {
    const errors = [];
    const checkHost = (url) => {
      if (!/^blob:/.test(url) && new URL(url).host !== new URL(daemon.origin).host) errors.push(url);
    };
    context.setDefaultTimeout(TEST_TIMEOUT_MS);
    context.on("weberror", (webError) => errors.push(webError.error().stack || String(webError.error())));
    context.on("request", (request) => checkHost(request.url()));
    context.on("page", (page) => page.on("websocket", (socket) => checkHost(socket.url())));
    context.on("dialog", (dialog) => {
      errors.push(`a script ran: ${dialog.message()}`);
      return dialog.dismiss();
    });
    context.on("console", (message) => {
      const text = message.text();
      if (message.type() === "error" && !expectedErrors.some((pattern) => pattern.test(text))) errors.push(text);
    });
    const result = await body(await context.newPage()).catch((error) => {
      throw errors.length ? new Error(`the page reported:\n${errors.join("\n")}`, { cause: error }) : error;
    });
    assert.deepEqual(errors, []);
    return result;
  } finally {
    await context.close();
  }
}

export const waitForStatus = (page, text) =>
  page.locator(".top-bar [role=status]").getByText(text, { exact: true }).waitFor();

export const clickButton = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** Returns the captions as `[speaker, text]` pairs. */
export const readCaptions = (page) =>
  page.$$eval(".utterance", (rows) =>
    rows.map((row) => [row.dataset.speaker, row.querySelector(".words").textContent.trim()]),
  );

export const readAnnouncements = (page) => page.locator("[role=log] p").allTextContents();

export const waitForPaint = (page) =>
  page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));

/** Waits until `readValue` returns a value that deep-equals `expected`. */
export const waitForValue = (readValue, expected) =>
  waitUntil(async () => assert.deepEqual(await readValue(), expected));

/** Dispatches a `drop` event with one file on the drop zone. */
export function dropFile(page, name, bytes) {
  return page.evaluate(
    ([name, base64]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))], name));
      document
        .querySelector(".drop-zone")
        .dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    },
    [name, Buffer.from(bytes).toString("base64")],
  );
}

/** Whether the browser would ask for confirmation before leaving the page. */
export const isUnloadGuarded = (page) =>
  page.evaluate(() => !dispatchEvent(new Event("beforeunload", { cancelable: true })));

/** Holds `key` down long enough for it to auto-repeat `repeatCount` times. */
export async function holdKey(page, key, repeatCount = 5) {
  for (let index = 0; index <= repeatCount; index++) {
    await page.keyboard.down(key);
    await page.waitForTimeout(100);
  }
  await page.keyboard.up(key);
}
