// The archive, against the real daemon's stored meetings.

import assert from "node:assert/strict";
import { test } from "node:test";

import { clickButton, dropFile, matchHttpError, readCaptions, waitForValue, withPage } from "./support/browser.js";
import { getReplayDaemon } from "./support/fixtures.js";

test("meetings are listed and searched, and a word of a search hit can be played", async () => {
  const daemon = await getReplayDaemon();
  const line = (await daemon.fetchUtterances(daemon.meeting)).at(-1);
  const words = line.text.match(/\p{L}{4,}/gu);
  await withPage(daemon, { expectedErrors: [matchHttpError(400)] }, async (page) => {
    await page.goto(daemon.buildLink({ view: "archive" }));
    await waitForValue(() => page.locator(".entry").count(), 50);
    await clickButton(page, "Show earlier meetings");
    await waitForValue(
      () => page.locator(".entry").count(),
      (await daemon.callApi("GET", "/meetings?limit=100")).length,
    );

    await dropFile(page, "notes.wav", "This is no recording.");
    await page.locator(".toast").waitFor();
    await page.getByRole("searchbox").fill('"zzyzx*');
    await page.getByText("Nothing matches").waitFor();
    await page.getByRole("searchbox").fill(words.join(" ").slice(0, -1));
    const hit = page.locator(`.hit[href*="meeting=${daemon.meeting}&"]`);
    await hit.locator("mark").getByText(words.at(-1)).first().waitFor();
    await hit.click();
    await page.locator(`[data-id="${line.id}"] .selected`).waitFor();

    const audioRequest = page.waitForRequest(/\/audio\?/);
    await page.locator(`[data-id="${line.id}"] .words span`).nth(2).click();
    const start = Number(new URL((await audioRequest).url()).searchParams.get("start"));
    assert.ok(Math.abs(start - line.words[2].start) < 0.2);
    await page.waitForFunction(() => document.querySelector("audio").currentTime > 0);

    await page.goBack();
    await hit.waitFor();
  });
});

test("a meeting has a timeline, and its speakers are merged, a line is removed and the meeting deleted", async () => {
  const daemon = await getReplayDaemon();
  const meeting = daemon.seededMeetings[0];
  const lines = await daemon.fetchUtterances(meeting);
  const speakers = [...new Set(lines.map(({ speaker }) => speaker))];
  await withPage(daemon, { expectedErrors: [matchHttpError(404)] }, async (page) => {
    const url = daemon.buildLink({ view: "archive", meeting });
    await page.goto(url);
    await waitForValue(() => readCaptions(page), await daemon.fetchExportedLines(meeting));

    const getTurns = (speaker) => lines.filter((line) => line.speaker === speaker);
    const readLaneTurnCounts = () =>
      page.$$eval(".lanes path", (paths) => paths.map((path) => path.getAttribute("d").split("M").length - 1));
    await waitForValue(
      readLaneTurnCounts,
      speakers.map((speaker) => getTurns(speaker).length),
    );
    const seconds = getTurns(speakers[0]).reduce((sum, { start, end }) => sum + end - start, 0);
    assert.match(
      await page.locator(".speakers li").first().textContent(),
      new RegExp(`^${Math.round(seconds)} s · \\d+%`),
    );
    await page.getByLabel("Go to a moment").press("End");
    await page.locator(`[data-id="${lines.at(-1).id}"] .selected`).waitFor();
    assert.ok(await page.getByRole("button", { name: "Hear" }).isHidden(), "there is no recording");

    await clickButton(page, "Correct");
    await page.getByLabel("Corrected text").fill("");
    await clickButton(page, "Save");
    await waitForValue(() => page.locator(".utterance").count(), lines.length - 1);

    await page
      .getByRole("button", { name: /^Merge/ })
      .nth(1)
      .click();
    await clickButton(page, "Merge");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    const merged = await daemon.fetchExportedLines(meeting);
    assert.ok(merged.every(([speaker]) => speaker !== speakers[1]));
    assert.deepEqual(await readCaptions(page), merged);

    await clickButton(page, "Delete");
    await page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
    await page.getByRole("searchbox").waitFor();
    await page.goto(url);
    await page.getByRole("heading", { name: "Cannot open this meeting" }).waitFor();
  });
});
