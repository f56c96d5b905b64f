// End-to-end tests against `serve`, which transcribes real speech from an audio device or from the browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CONVERSATION_SPAN, createExcerpt, getPulseAudioFixture } from "./support/audio.js";
import {
  clickButton,
  NETWORK_ERROR,
  PHONE_VIEWPORT,
  readAnnouncements,
  readCaptions,
  RUNNING_STATUS,
  waitForStatus,
  waitForValue,
  withPage,
} from "./support/browser.js";
import { createSeededDirectory, startDaemon } from "./support/daemon.js";
import { watchLayoutShift } from "./support/layout-shift.js";
import { createTempDirectory, waitUntil } from "./support/resources.js";

/** A loaded machine produces few partials. These settings make lines long enough to have stable words there too. */
const LONG_LINE_ARGS = ["segment.pause_ms=1000", "first_pass.stable_after_ms=400"].map((setting) => `--set=${setting}`);

test("an operator runs a meeting by keyboard, and a reader's stable words have no layout shift", async (t) => {
  const { env, options, playFile } = await getPulseAudioFixture();
  const speech = await createExcerpt(CONVERSATION_SPAN);
  const args = ["serve", "--service", `--data=${await createTempDirectory()}`, ...options, ...LONG_LINE_ARGS];
  const daemon = await startDaemon(args, { env });
  t.after(daemon.kill);
  await withPage(daemon, {}, async (operator) => {
    const reader = await operator.context().newPage();
    const events = [];
    reader.on("websocket", (socket) =>
      socket.on("framereceived", ({ payload }) => events.push(...[JSON.parse(payload)].flat())),
    );
    await reader.setViewportSize(PHONE_VIEWPORT);
    await reader.goto(daemon.buildLink());
    await waitForStatus(reader, "No meeting");
    assert.equal(reader.url(), `${daemon.origin}/`, "the token has left the address bar");
    const readLayoutShift = await watchLayoutShift(reader);

    await operator.goto(daemon.buildLink({ view: "operator" }));
    await operator.getByRole("button", { name: "Start meeting" }).waitFor();
    await operator.getByLabel("Title of the meeting").fill("Launch");
    await operator.keyboard.press("Enter");
    await operator.keyboard.press("Escape");
    await operator.keyboard.press("Shift+M");
    await waitForStatus(reader, RUNNING_STATUS);
    const { meeting } = await daemon.callApi("GET", "/rooms/room");
    assert.equal((await daemon.callApi("GET", `/meetings/${meeting}`)).title, "Launch");

    await operator.getByRole("meter").waitFor();
    await operator.$eval("[role=meter]", (meter) => {
      window.levels = new Set();
      new MutationObserver(() => window.levels.add(Number(meter.ariaValueNow))).observe(meter, { attributes: true });
    });
    const playback = new AbortController();
    const playUntilAborted = async () =>
      playback.signal.aborted || playFile(speech, playback.signal).then(playUntilAborted);
    await Promise.all([
      playUntilAborted(),
      reader.waitForFunction(() => window.layoutShift.updateCount >= 2).finally(() => playback.abort()),
    ]);
    const levels = await operator.evaluate(() => [...window.levels]);
    assert.ok(Math.max(...levels) - Math.min(...levels) >= 10, `the meter moves with the speech: ${levels}`);
    assert.match(await operator.locator(".microphones").textContent(), /Lag \d+\.\d s.*Good/);

    await operator.keyboard.press("Shift+O");
    await waitForStatus(reader, "Off the record");
    await operator.getByRole("button", { name: "Off the record", pressed: true }).waitFor();
    await operator.keyboard.press("Shift+C");
    await reader.locator(".note").getByText("Back on the record").waitFor();

    await operator.keyboard.press("Shift+M");
    await operator.getByRole("button", { name: "End", exact: true }).press("Enter");
    await waitForStatus(reader, "Ended");
    assert.deepEqual((await readLayoutShift()).shifts, []);
    const expectedLines = await daemon.fetchExportedLines(meeting);
    assert.ok(expectedLines.length > 0);
    assert.deepEqual(await readCaptions(reader), expectedLines);
    await waitForValue(() => readCaptions(operator), expectedLines);

    const announced = (await readAnnouncements(reader)).flatMap((line) => /^Speaker \d+: (.*)/.exec(line)?.[1] ?? []);
    const finals = new Map(
      events
        .filter(({ state }) => state === "final")
        .reverse()
        .map(({ id, text }) => [id, text]),
    );
    const finalTexts = events.filter(({ state }) => state === "final" || state === "revised").map(({ text }) => text);
    const countOccurrences = (lines, text) => lines.filter((line) => line === text).length;
    assert.ok(finals.size > 0 && announced.every((text) => finalTexts.includes(text)), "no partial is read out");
    for (const text of finals.values())
      assert.equal(countOccurrences(announced, text), countOccurrences([...finals.values()], text), text);

    await reader.reload();
    await waitForStatus(reader, "Ended");
    assert.deepEqual(await readCaptions(reader), expectedLines);
    assert.deepEqual(await readAnnouncements(reader), [], "the backlog is not announced");
  });
});

test("after a restart in mid-meeting, two open pages end with the text of the export", async (t) => {
  const dataDirectory = await createSeededDirectory({ meetingCount: 1, wordCount: 40, openRoom: "room" });
  // Without an audio device, the operator's browser is the only source.
  const env = { ...process.env, ALSA_CONFIG_PATH: "/dev/null" };
  const daemon = await startDaemon(["serve", `--data=${dataDirectory}`, "--set=first_pass.update_ms=2000"], { env });
  t.after(daemon.kill);
  const [{ id: meeting }] = await daemon.callApi("GET", "/meetings");
  const { url } = await daemon.callApi("GET", `/meetings/${meeting}/link`);

  /** Waits for a stored line that starts after all those that are stored now. */
  async function waitForNewLine() {
    const fetchFinals = async () => (await daemon.fetchUtterances(meeting)).filter(({ state }) => state !== "partial");
    const { end } = (await fetchFinals()).at(-1);
    await waitUntil(async () => assert.ok((await fetchFinals()).at(-1).start > end));
  }

  await withPage(daemon, { expectedErrors: [NETWORK_ERROR] }, (operator) =>
    withPage(daemon, { expectedErrors: [NETWORK_ERROR] }, async (viewer) => {
      const pages = [operator, viewer];
      const waitForAllStatuses = (status) => Promise.all(pages.map((page) => waitForStatus(page, status)));
      await Promise.all([operator.goto(daemon.buildLink({ view: "operator" })), viewer.goto(url)]);
      await Promise.all([waitForNewLine(), clickButton(operator, "Microphone")]);
      await waitForAllStatuses(RUNNING_STATUS);

      await daemon.kill();
      await waitForAllStatuses("Connection lost");
      assert.notDeepEqual(await readCaptions(viewer), [], "the text stays");
      t.after((await daemon.restart()).kill);
      await waitForNewLine();
      await clickButton(operator, "Stop sharing");
      await clickButton(operator, "End meeting");
      await clickButton(operator, "End");
      await waitForAllStatuses("Ended");

      const expectedLines = await daemon.fetchExportedLines(meeting);
      for (const page of pages) assert.deepEqual(await readCaptions(page), expectedLines);
    }),
  );
});
