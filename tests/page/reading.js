// The reading view, driven by mock events.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  clickButton,
  PHONE_VIEWPORT,
  readAnnouncements,
  readCaptions,
  waitForPaint,
  waitForStatus,
  waitForValue,
} from "./support/browser.js";
import { watchLayoutShift } from "./support/layout-shift.js";
import { createFinals, createUtterance, withMockEvents } from "./support/mock-events.js";
import { waitUntil } from "./support/resources.js";

const PHONE_OPTIONS = { viewport: PHONE_VIEWPORT, reducedMotion: "reduce" };
const readDistanceToEnd = (page) =>
  page.$eval(".scroller", (scroller) => Math.round(scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop));
const isAtEnd = async (page) => (await readDistanceToEnd(page)) <= 1;

test("lines are ordered, joined, replaced and retracted, touching only the words that differ", () =>
  withMockEvents(PHONE_OPTIONS, async (page, sendEvents) => {
    const readLabels = () => page.locator(".utterance:not(.same-speaker) .speaker").allTextContents();
    await sendEvents(
      createUtterance(1, 1, "final", "S1", 0, "We"),
      createUtterance(2, 2, "partial", "S1", 2, "agreed~"),
      createUtterance(3, 1, "partial", "S2", 1, "<b>no</b>~", { bearing: 90 }),
      createUtterance(2, 1, "partial", "S1", 2, "stale"),
      createUtterance(3, 2, "partial", "S2", 2.1, "<b>no</b>~", { bearing: 90 }),
    );
    assert.deepEqual(await readCaptions(page), [
      ["S1", "We"],
      ["S2", "<b>no</b>"],
      ["S1", "agreed"],
    ]);
    assert.deepEqual(await readLabels(), ["Speaker 1", "Speaker 2", "Speaker 1"]);
    assert.equal(await page.locator(".utterance .has-bearing").count(), 1, "only a known direction is shown");
    await sendEvents({ type: "retract", id: 3 });
    assert.deepEqual(await readLabels(), ["Speaker 1"]);
    await sendEvents(createUtterance(1, 2, "revised", "S3", 0, "We agreed.", { replaces: [2] }), {
      type: "gap",
      start: 3,
      end: 8,
    });
    assert.deepEqual(await readCaptions(page), [["S3", "We agreed."]]);
    assert.equal(await page.locator(".note").textContent(), "Audio lost for 5 s");

    await sendEvents(
      { type: "meeting", meeting: "next", state: "started" },
      createUtterance(1, 1, "partial", "S1", 0, "so we meat on the~ Friday~"),
    );
    assert.deepEqual(await page.locator(".unstable").allTextContents(), ["the", "Friday"]);
    await page.$eval(".words", (line) => {
      window.mutatedNodes = [];
      const recordMutation = (record) => window.mutatedNodes.push(...record.removedNodes, ...record.addedNodes);
      new MutationObserver((records) => records.forEach(recordMutation)).observe(line, {
        childList: true,
        subtree: true,
      });
    });
    await sendEvents(
      createUtterance(1, 2, "final", "S1", 0, "we meet on Friday then"),
      createUtterance(2, 1, "partial", "S2", 5, "cut off~"),
    );
    const mutatedWords = await page.evaluate(() =>
      window.mutatedNodes.map((node) => node.textContent.trim()).filter(Boolean),
    );
    assert.deepEqual(mutatedWords.sort(), ["meat", "meet", "so", "the", "then"]);
    await sendEvents({ type: "meeting", meeting: "next", state: "resumed" });
    assert.deepEqual(await readCaptions(page), [["S1", "we meet on Friday then"]]);
  }));

test("the live line does not move when its unstable words and the lines above it change", () =>
  withMockEvents(PHONE_OPTIONS, async (page, sendEvents) => {
    const readLayoutShift = await watchLayoutShift(page);
    const longText = "and so on ".repeat(4).trim();
    // At the start of a meeting, and again once it scrolls.
    for (const id of [1, 21]) {
      const start = 10 * id;
      const createPartial = (revision, text, speaker = "S2") =>
        createUtterance(id + 1, revision, "partial", speaker, start + 1, text);
      const readFirstWordBox = () =>
        page
          .locator(`[data-id="${id + 1}"] .words span`)
          .first()
          .boundingBox();
      await sendEvents(
        createUtterance(id, 1, "partial", "S1", start, "Well"),
        createPartial(1, `We should ${longText.replaceAll(" ", "~ ")}~`),
      );
      const before = await readFirstWordBox();
      const changes = [
        createPartial(2, "We should go~"),
        createUtterance(id, 2, "partial", "S1", start, `Well ${longText}`),
        createPartial(3, "We should go home~", "S1"),
        createUtterance(id, 3, "revised", "S1", start, "Well."),
        createPartial(4, "We should go home now~"),
        { type: "retract", id },
      ];
      for (const change of changes) {
        await sendEvents(change);
        const { x, y } = await readFirstWordBox();
        assert.ok(x === before.x && Math.abs(y - before.y) <= 1, `${change.text} moved it from ${before.y} to ${y}`);
      }
      for (const state of ["stalled", "ok"]) await sendEvents({ type: "device", source: 0, state });
      await sendEvents(
        createUtterance(id + 1, 5, "final", "S2", start + 1, "We should go home now."),
        ...createFinals(12, id + 2),
      );
    }
    const { updateCount, shifts } = await readLayoutShift();
    assert.deepEqual(shifts, []);
    assert.ok(updateCount >= 8);
  }));

test("a screen reader gets each final once, and no partials", () =>
  withMockEvents(PHONE_OPTIONS, async (page, sendEvents) => {
    await sendEvents(createUtterance(1, 1, "partial", "S1", 0, "good mourning~"));
    assert.doesNotMatch(await page.locator("body").ariaSnapshot(), /good/);
    await sendEvents(
      createUtterance(1, 2, "final", "S1", 0, "Good morning all, hello there"),
      createUtterance(1, 3, "revised", "S1", 0, "Good morning, all."),
      createUtterance(2, 1, "revised", "S3", 0.3, "Hello there."),
      createUtterance(3, 1, "revised", "S2", 0.3, "Sorry."),
      createUtterance(4, 1, "revised", "S2", 0.3, "Sorry!", { replaces: [3] }),
      createUtterance(1, 4, "edited", "S1", 0, "Good morning, Al.", { name: "Bea" }),
    );
    assert.deepEqual(await readAnnouncements(page), ["Speaker 1: Good morning all, hello there", "Speaker 2: Sorry."]);
  }));

test("scrolling back pauses auto-scrolling and shows a sticky speaker label and a button to resume", () =>
  withMockEvents(PHONE_OPTIONS, async (page, sendEvents) => {
    const backToLiveButton = page.getByRole("button", { name: "Back to live" });
    await sendEvents(...createFinals(200));
    await waitForValue(() => isAtEnd(page), true);
    assert.ok(await backToLiveButton.isHidden());

    await page.$eval(".scroller", (scroller) => scroller.scrollBy(0, -600));
    await backToLiveButton.waitFor();
    await waitForPaint(page);
    const readLineY = async () => (await page.locator('[data-id="194"]').boundingBox()).y;
    const before = await readLineY();
    await sendEvents(...createFinals(1, 200), createUtterance(185, 2, "revised", "S1", 1850, "Short."));
    assert.ok(Math.abs((await readLineY()) - before) <= 1);

    await page.$eval(".scroller", (scroller) => scroller.scrollTo(0, 0));
    await page.locator('[data-id="0"] .speaker').waitFor();

    await backToLiveButton.click();
    await sendEvents(createUtterance(201, 1, "final", "S5", 2010, `${"and on ".repeat(100)}again`));
    await waitForValue(() => isAtEnd(page), true);
    assert.ok(await backToLiveButton.isHidden());
    await page.locator(".sticky-label.visible").getByText("Speaker 5").waitFor();
  }));

test("reduced motion is honoured", () =>
  withMockEvents({ viewport: PHONE_VIEWPORT }, async (page, sendEvents) => {
    await sendEvents(...createFinals(10));
    await page.evaluate(() => {
      const { scrollTo } = Element.prototype;
      Element.prototype.scrollTo = function (options) {
        window.motion.add(options.behavior);
        scrollTo.call(this, options);
      };
      window.motion = new Set();
      addEventListener("animationstart", () => window.motion.add("animation"));
    });
    for (const [id, reducedMotion, expected] of [
      [10, "no-preference", ["animation", "smooth"]],
      [11, "reduce", ["instant"]],
    ]) {
      await waitForValue(() => isAtEnd(page), true);
      await page.emulateMedia({ reducedMotion });
      await page.evaluate(() => window.motion.clear());
      await sendEvents(...createFinals(1, id));
      await sendEvents(createUtterance(id, 2, "revised", "S1", 10 * id, `Line ${id} of a meeting that went on and on`));
      await waitForValue(() => page.evaluate(() => [...window.motion].sort()), expected);
    }
  }));

test("silence, a dead microphone, off the record and a lost connection each look different", () =>
  withMockEvents({ setUp: (page) => page.clock.install() }, async (page, sendEvents, sockets) => {
    const appearances = [];
    async function recordAppearance(status, text) {
      await waitForStatus(page, status);
      const indicator = page.locator(".banner, .footnote").filter({ hasText: text });
      appearances.push(
        await indicator.evaluate((node) => [
          getComputedStyle(node).backgroundColor,
          node.querySelector("path").getAttribute("d"),
        ]),
      );
    }

    await sendEvents(createUtterance(1, 1, "final", "S1", 0, "Hello."));
    assert.equal(await page.locator(".footnote").textContent(), "");
    await page.clock.fastForward(6000);
    await recordAppearance("Listening", "Nobody is speaking");
    await sendEvents({ type: "device", source: 0, state: "missing" });
    await recordAppearance("Microphone fault", "without captions");
    await sendEvents({ type: "device", source: 0, state: "ok" }, { type: "record", off: true, at: 9 });
    await recordAppearance("Off the record", "Nothing is being captioned");

    // The socket stays open, as on a dead network, but no heartbeat arrives.
    let restoreNetwork;
    const networkRestored = new Promise((resolve) => (restoreNetwork = resolve));
    await page.route("**/rooms", (route) => networkRestored.then(() => route.continue()));
    await page.clock.fastForward(12_000);
    await recordAppearance("Connection lost", "Reconnecting");
    for (const part of [0, 1]) assert.equal(new Set(appearances.map((appearance) => appearance[part])).size, 4);

    restoreNetwork();
    await waitForStatus(page, "Off the record");
    assert.ok(Number(new URL(sockets[1].url()).searchParams.get("after")) > 2 ** 52, "it asks only for what it missed");
    assert.deepEqual(await readCaptions(page), [["S1", "Hello."]]);
    await sockets[1].close({ code: 4000 });
    await waitForValue(() => readCaptions(page), []);
  }));

test("size, colors, contrast and low-confidence marking are persisted, and a wake lock is held", () => {
  const setUp = (page) =>
    page.addInitScript(() => {
      window.lockCount = 0;
      navigator.wakeLock.request = async () => (window.lockCount++, { release: () => window.lockCount-- });
    });
  return withMockEvents({ setUp }, async (page, sendEvents) => {
    async function readWordStyle() {
      await sendEvents(createUtterance(1, 1, "revised", "S1", 0, "perhaps^"));
      return page.$eval(".words span", (word) => {
        const { fontSize, color, textDecorationLine } = getComputedStyle(word);
        return {
          fontSize,
          color,
          textDecorationLine,
          backgroundColor: getComputedStyle(document.body).backgroundColor,
        };
      });
    }
    const defaultStyle = await readWordStyle();
    assert.equal(defaultStyle.textDecorationLine, "underline");
    await clickButton(page, "Appearance");
    await page.getByLabel("Text size").fill("2");
    for (const name of ["Dark", "High", "Not marked"]) await page.getByRole("radio", { name }).check();

    await page.reload();
    await waitForStatus(page, "Listening");
    const { fontSize, ...customStyle } = await readWordStyle();
    assert.equal(Math.round(parseFloat(fontSize) / parseFloat(defaultStyle.fontSize)), 2);
    assert.deepEqual(customStyle, {
      color: "rgb(255, 255, 255)",
      textDecorationLine: "none",
      backgroundColor: "rgb(0, 0, 0)",
    });

    assert.equal(await page.evaluate(() => window.lockCount), 1);
    await sendEvents({ type: "meeting", state: "ended" });
    await waitUntil(async () => assert.equal(await page.evaluate(() => window.lockCount), 0));
  });
});
