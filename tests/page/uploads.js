// Recordings that are dropped into the archive.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import { createExcerpt, FIRST_TURN_SPAN, SILENCE_SPAN } from "./support/audio.js";
import { clickButton, dropFile, isUnloadGuarded, matchHttpError, waitForValue, withPage } from "./support/browser.js";
import { startIdleDaemon } from "./support/fixtures.js";

async function fetchUploadTitles(daemon) {
  const meetings = await daemon.callApi("GET", "/meetings");
  return meetings.flatMap(({ room, title }) => (room === "uploads" ? [title] : [])).sort();
}

test("uploads beyond the daemon's limit are queued, and each failure keeps a row", async (t) => {
  const daemon = await startIdleDaemon(t, { settings: ["server.most_uploads=1"] });
  const buffers = [
    await readFile(await createExcerpt(FIRST_TURN_SPAN)),
    await readFile(await createExcerpt(SILENCE_SPAN)),
  ];
  const recordings = ["a.wav", "b.wav", "c.wav"].map((name, index) => ({ name, buffer: buffers[Math.min(index, 1)] }));
  const invalid = ["notes.wav", "<b>list.wav"].map((name) => ({ name, buffer: Buffer.from("This is no recording.") }));
  await withPage(daemon, { expectedErrors: [matchHttpError(400), matchHttpError(503)] }, async (page) => {
    const statuses = [];
    page.on("response", (response) => statuses.push(response.status()));
    await page.goto(daemon.buildLink({ view: "archive" }));
    const files = [...invalid, ...recordings].map((file) => ({ ...file, mimeType: "audio/wav" }));
    await page.locator("input[type=file]").setInputFiles(files);
    await waitForValue(() => fetchUploadTitles(daemon), ["a.wav", "b.wav", "c.wav"]);
    assert.ok(statuses.includes(503));

    const readFailures = () => page.locator(".upload:has(.warning) strong").allTextContents();
    await waitForValue(() => page.locator(".upload").count(), 2);
    assert.ok(!(await isUnloadGuarded(page)));
    await page.locator(`a[href*="${daemon.meeting}"]`).first().click();
    await page.getByRole("link", { name: "Archive" }).waitFor();
    await page.goto(daemon.buildLink({ view: "archive" }));
    await waitForValue(readFailures, ["notes.wav", "<b>list.wav"]);
    assert.match(await page.locator(".upload .warning").first().textContent(), /\w+ \w+/);
    await clickButton(page, "Remove notes.wav");
    assert.deepEqual(await readFailures(), ["<b>list.wav"]);
  });
});

test("uploads continue while a meeting is opened, and can be retried after a network failure", async (t) => {
  const daemon = await startIdleDaemon(t);
  const bytes = await readFile(await createExcerpt(SILENCE_SPAN));
  await withPage(daemon, { expectedErrors: [/ERR_FAILED/] }, async (page) => {
    await page.goto(daemon.buildLink({ view: "archive" }));
    const meetingLink = page.locator("a.entry").first();
    await meetingLink.waitFor();
    const transfer = Promise.withResolvers();
    await page.route("**/uploads?*", transfer.resolve, { times: 1 });
    await dropFile(page, "slow.wav", bytes);
    const route = await transfer.promise;
    await meetingLink.click();
    const countOpenTranscripts = async () =>
      (
        await Promise.all(
          page
            .context()
            .pages()
            .map((tab) => tab.locator(".transcript-editor").count()),
        )
      ).filter(Boolean).length;
    await waitForValue(countOpenTranscripts, 1);
    assert.ok(await isUnloadGuarded(page));
    await route.continue();
    await waitForValue(() => fetchUploadTitles(daemon), ["slow.wav"]);

    await page.bringToFront();
    await page.route("**/uploads?*", (route) => route.abort(), { times: 1 });
    await dropFile(page, "broken.wav", bytes);
    await page.locator(".upload", { hasText: "broken.wav" }).getByText("Cannot reach scribed.").waitFor();
    await clickButton(page, "Retry broken.wav");
    await waitForValue(() => fetchUploadTitles(daemon), ["broken.wav", "slow.wav"]);
    await waitForValue(() => page.locator(".upload").count(), 0);
  });
});
