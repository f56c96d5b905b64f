// Checks every view with axe-core, on a 320 px phone in dark mode and on a laptop at 200% zoom in light mode.

import assert from "node:assert/strict";
import { test } from "node:test";

import axe from "axe-core";

import { clickButton, dropFile, matchHttpError, PHONE_VIEWPORT, waitForPaint, withPage } from "./support/browser.js";
import { getNameField, openArchivedMeeting, pressKeys } from "./support/editor.js";
import { getReplayDaemon, getVoicesDaemon, startIdleDaemon } from "./support/fixtures.js";
import { createUtterance, withMockEvents } from "./support/mock-events.js";

/** A zoom of 200% halves the viewport in CSS pixels. */
const ZOOMED_VIEWPORT = { width: 640, height: 360 };
const DISPLAY_SETTINGS = [
  [PHONE_VIEWPORT, "dark"],
  [ZOOMED_VIEWPORT, "light"],
];
const options = { reducedMotion: "reduce" };

/** Returns the elements that overflow the viewport horizontally or have a horizontal scroll bar. */
function findOverflowingElements() {
  const isOutsideViewport = (node) =>
    node.getBoundingClientRect().right > innerWidth + 1 || node.getBoundingClientRect().left < -1;
  const scrollsHorizontally = (node) =>
    getComputedStyle(node).overflowX === "auto" && node.scrollWidth > node.clientWidth + 1;
  const visibleNodes = [...document.querySelectorAll("body *")].filter(
    (node) => node.checkVisibility() && !node.closest(".visually-hidden"),
  );
  return visibleNodes
    .filter((node) => isOutsideViewport(node) || scrollsHorizontally(node))
    .map((node) => `${node.localName}.${node.classList}`);
}

async function assertAccessible(page, settings = DISPLAY_SETTINGS) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const [viewport, colorScheme] of settings) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    await waitForPaint(page);
    const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
      [],
      colorScheme,
    );
    assert.deepEqual(await page.evaluate(findOverflowingElements), [], `at ${viewport.width} pixels`);
  }
}

const UTTERANCES = [
  createUtterance(1, 1, "revised", "S1", 0, "Donaudampfschifffahrtsgesellschaftskapitän, perhaps^", {
    name: "Wolfgang Amadeus Theophilus Mozart",
    bearing: 20,
  }),
  createUtterance(2, 1, "final", "S2", 1, "Yes.", { bearing: 140 }),
  createUtterance(3, 1, "partial", "S3", 2, "And so~"),
];

test("the reading view is accessible", () =>
  withMockEvents(options, async (page, sendEvents) => {
    await sendEvents(...UTTERANCES, { type: "device", source: 0, state: "missing" });
    await assertAccessible(page);
    await clickButton(page, "Appearance");
    await page.getByRole("radio", { name: "High" }).check();
    await page.getByLabel("Text size").fill("2.5");
    await assertAccessible(page, DISPLAY_SETTINGS.slice(0, 1));
  }));

test("the display view is accessible", () =>
  withMockEvents({ ...options, query: { view: "display" } }, async (page, sendEvents) => {
    await sendEvents(...UTTERANCES, { type: "record", off: true, at: 3 });
    await assertAccessible(page);
  }));

test("the operator's view is accessible", () => {
  const levels = [0, 1].map((channel) => ({ source: 0, channel, db: -30 }));
  const json = { state: "running", meeting: null, storage_error: "the disk is full", lag: 0, seconds: 9, levels };
  const setUp = (page) => page.route("**/rooms/board", (route) => route.fulfill({ json }));
  return withMockEvents({ ...options, query: { view: "operator" }, setUp }, async (page, sendEvents) => {
    await sendEvents(...UTTERANCES);
    await page.getByLabel("Name of Speaker 3").waitFor();
    await page.keyboard.press("u");
    await page.keyboard.press("Enter");
    await page.getByLabel("Corrected text").waitFor();
    await assertAccessible(page);
    await clickButton(page, "Keys");
    await assertAccessible(page, DISPLAY_SETTINGS.slice(0, 1));
  });
});

test("selected lines, the “Said by” menu, naming and the remembered voices are accessible", async (t) => {
  const daemon = await getVoicesDaemon();
  const { meeting, speaker } = daemon;
  const name = "Donaudampfschifffahrtsgesellschaftskapitän";
  await daemon.callApi("POST", "/voices", { name, meeting, speaker });
  t.after(() => daemon.callApi("DELETE", `/voices?name=${name}`));
  await withPage(daemon, { ...options, viewport: PHONE_VIEWPORT }, async (page) => {
    await openArchivedMeeting(page, daemon);
    await pressKeys(page, "ArrowRight", "Shift+ArrowDown");
    await assertAccessible(page);
    await pressKeys(page, "s");
    await page.getByRole("menu").waitFor();
    await assertAccessible(page);
    await pressKeys(page, "Escape");
    await getNameField(page, speaker).click();
    await page.getByRole("checkbox").waitFor();
    await assertAccessible(page);
    await clickButton(page, "Remembered voices");
    await page.getByRole("dialog").waitFor();
    await assertAccessible(page);
  });
});

test("the off-record notice and the rows of uploads are accessible", async (t) => {
  const daemon = await startIdleDaemon(t);
  await withPage(daemon, { ...options, expectedErrors: [/ERR_FAILED/, matchHttpError(400)] }, async (page) => {
    await page.goto(daemon.buildLink({ view: "operator" }));
    await page.route("**/record", (route) => route.abort());
    await clickButton(page, "Off the record");
    await page.getByText("Still trying").waitFor();
    await assertAccessible(page);
    await page.unroute("**/record");
    await page.getByRole("button", { name: "Resume captions" }).waitFor();
    await assertAccessible(page);

    await page.goto(daemon.buildLink({ view: "archive" }));
    await page.locator(".entry").waitFor();
    await dropFile(page, "Donaudampfschifffahrtsgesellschaftskapitän.wav", "This is no recording.");
    await page.locator(".upload .warning").waitFor();
    await assertAccessible(page);
  });
});

test("the archive is accessible", async () => {
  const daemon = await getReplayDaemon();
  await withPage(daemon, options, async (page) => {
    // axe is slow on fifty identical entries.
    await page.route("**/meetings?*", (route) => route.continue({ url: `${daemon.origin}/meetings?limit=4` }));
    await page.goto(daemon.buildLink({ view: "archive" }));
    await page.locator(".entry").first().waitFor();
    await assertAccessible(page);
    await page.goto(daemon.buildLink({ view: "archive", meeting: daemon.meeting }));
    await page.locator(".lanes svg").first().waitFor();
    await assertAccessible(page);
    await clickButton(page, "Share");
    await page.getByRole("dialog").waitFor();
    await assertAccessible(page, DISPLAY_SETTINGS.slice(0, 1));
  });
});
