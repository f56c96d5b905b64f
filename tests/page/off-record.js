// Going off the record and resuming, on a good network and a bad one.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  clickButton,
  holdKey,
  isUnloadGuarded,
  matchHttpError,
  NETWORK_ERROR,
  waitForValue,
  withPage,
} from "./support/browser.js";
import { startIdleDaemon } from "./support/fixtures.js";
import { startProxy } from "./support/proxy.js";
import { waitUntil } from "./support/resources.js";

const isOffRecord = async (daemon) => (await daemon.callApi("GET", "/rooms/room")).off_record;
const getButton = (page, name) => page.getByRole("button", { name, exact: true });
const isSilent = (bytes) => bytes.every((byte) => byte === 0);

/** Opens the operator's view, and returns the `off` of each record command and each message of the audio socket. */
async function openOperatorView(page, daemon) {
  const commands = [];
  const audioMessages = [];
  page.on("request", (request) => request.url().endsWith("/record") && commands.push(request.postDataJSON().off));
  page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => audioMessages.push(payload)));
  await page.goto(daemon.buildLink({ view: "operator" }));
  await getButton(page, "Off the record").waitFor();
  return { commands, audioMessages };
}

/** Waits for 16 more audio messages, which is a second of audio, and returns them. */
async function collectAudio(audioMessages) {
  const start = audioMessages.length + 2;
  await waitUntil(() => assert.ok(audioMessages.length >= start + 16));
  return Buffer.concat(audioMessages.slice(start).filter(Buffer.isBuffer));
}

test("off the record without a network mutes the browser at once, is retried, and leaves a gap", async (t) => {
  const daemon = await startProxy(await startIdleDaemon(t, { settings: ["first_pass.update_ms=2000"] }));
  const { id: meeting } = await daemon.callApi("POST", "/rooms/room/meeting", {});
  await withPage(daemon, { expectedErrors: [NETWORK_ERROR] }, async (page) => {
    const { audioMessages } = await openOperatorView(page, daemon);
    await clickButton(page, "Microphone");
    await page.locator(".utterance").first().waitFor();

    daemon.dropTraffic();
    await clickButton(page, "Off the record");
    const { seconds: pressTime } = await daemon.callApi("GET", "/rooms/room");
    await page.waitForTimeout(8000);
    const notice = await page.getByRole("alert").allTextContents();
    assert.equal(await getButton(page, "Resume captions").count(), 0);
    daemon.restoreNetwork();
    await waitForValue(() => isOffRecord(daemon), true);
    assert.match(notice.join(), /not off the record yet.*Still trying/);
    await page.getByText("The room is off the record.").waitFor();

    const fetchGaps = async () =>
      (await daemon.callApi("GET", `/meetings/${meeting}/transcript`)).filter(({ type }) => type === "gap");
    await waitUntil(async () => {
      const gaps = await fetchGaps();
      assert.ok(
        gaps.some(({ start, end }) => start < pressTime + 2 && end > pressTime + 6),
        `pressed at ${pressTime}: ${JSON.stringify(gaps)}`,
      );
    });
    assert.ok(audioMessages.some((message) => /^\{"lost":\{"start":\d+,"end":\d+\}\}$/.test(message)));
    assert.ok(isSilent(await collectAudio(audioMessages)));

    const { seconds: resumeTime } = await daemon.callApi("GET", "/rooms/room");
    await clickButton(page, "Resume captions");
    const fetchWords = async () => (await daemon.fetchUtterances(meeting)).flatMap(({ words }) => words);
    await waitUntil(async () => assert.ok((await fetchWords()).some(({ start }) => start > resumeTime)));
    const offRecordWords = (await fetchWords()).filter(({ start }) => pressTime + 1 < start && start < resumeTime - 1);
    assert.deepEqual(offRecordWords, []);
  });
});

test("off the record survives a double-click and a held key, and resuming is a separate action", async (t) => {
  const daemon = await startIdleDaemon(t);
  await withPage(daemon, {}, async (page) => {
    const { commands } = await openOperatorView(page, daemon);
    const offButton = getButton(page, "Off the record");
    async function clickTwice() {
      const { x, y, width, height } = await offButton.boundingBox();
      await page.mouse.click(x + width / 2, y + height / 2);
      await page.getByRole("button", { name: "Off the record", pressed: true }).waitFor();
      await page.mouse.click(x + width / 2, y + height / 2, { clickCount: 2 });
    }
    const gestures = [
      clickTwice,
      () => offButton.focus().then(() => holdKey(page, "Enter")),
      () => offButton.focus().then(() => holdKey(page, "Space")),
      async () => {
        await page.keyboard.press("Escape");
        await page.keyboard.down("Shift");
        await holdKey(page, "O");
        await page.keyboard.up("Shift");
      },
      () => page.setViewportSize({ width: 320, height: 568 }).then(clickTwice),
    ];
    for (const gesture of gestures) {
      commands.length = 0;
      await gesture();
      await page.waitForTimeout(300);
      assert.deepEqual([...new Set(commands)], [true]);
      assert.ok(
        gesture === clickTwice || gesture === gestures.at(-1) || commands.length === 1,
        "auto-repeat is ignored",
      );
      await waitForValue(() => isOffRecord(daemon), true);
      await getButton(page, "Resume captions").focus();
      await holdKey(page, "Enter", 2);
      await getButton(page, "Resume captions").waitFor({ state: "hidden" });
      assert.equal(await isOffRecord(daemon), false);
    }
  });
});

test("off the record by another operator mutes the browser, and a prompt command reports no lost audio", async (t) => {
  const daemon = await startIdleDaemon(t);
  await withPage(daemon, {}, async (page) => {
    const { audioMessages } = await openOperatorView(page, daemon);
    await clickButton(page, "Microphone");
    const waitForAudio = (expectedSilent) =>
      waitForValue(async () => isSilent(await collectAudio(audioMessages)), expectedSilent);
    await waitForAudio(false);
    await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }));
    for (const off of [true, false]) {
      await daemon.callApi("PUT", "/rooms/room/record", { off });
      await waitForAudio(off);
    }
    await clickButton(page, "Off the record");
    assert.ok(isSilent(await collectAudio(audioMessages)));
    assert.deepEqual(
      audioMessages.filter((message) => !Buffer.isBuffer(message)),
      [],
    );
  });
});

test("off the record is not undone by a stale report, a failed or late resume, or a restart that forgets it", async (t) => {
  const daemon = await startIdleDaemon(t);
  await withPage(daemon, { expectedErrors: [/ERR_FAILED/, matchHttpError(507)] }, async (page) => {
    const { commands } = await openOperatorView(page, daemon);
    const resumeButton = getButton(page, "Resume captions");

    let isBlocked = true;
    await page.route("**/record", (route) => (isBlocked ? route.abort() : route.fallback()));
    await clickButton(page, "Off the record");
    await waitUntil(() => assert.ok(commands.length >= 2));
    assert.ok(await isUnloadGuarded(page));

    // This report is generated before the command arrives, and delivered after the command's response.
    const staleReport = Promise.withResolvers();
    const delayReport = async (route) => staleReport.resolve({ route, response: await route.fetch() });
    await page.route("**/rooms/room", delayReport, { times: 1 });
    const { route, response } = await staleReport.promise;
    isBlocked = false;
    await resumeButton.waitFor();
    assert.ok(!(await isUnloadGuarded(page)));
    await page.$eval(".record-notice", (notice) => {
      window.states = new Set();
      new MutationObserver(() => window.states.add(notice.dataset.state)).observe(notice, { attributes: true });
    });
    await Promise.all([page.waitForRequest("**/rooms/room"), route.fulfill({ response })]);

    commands.length = 0;
    await page.route("**/record", (route) => route.abort(), { times: 1 });
    await resumeButton.click();
    await page.getByText("Cannot reach scribed.").waitFor();
    await page.waitForTimeout(2000);
    assert.deepEqual(commands, [false]);

    // The resume request that got no response arrives late, after the operator has gone off the record again.
    await Promise.all([page.waitForResponse("**/record"), clickButton(page, "Off the record")]);
    await resumeButton.waitFor();
    await daemon.callApi("PUT", "/rooms/room/record", { off: false });
    await waitForValue(() => isOffRecord(daemon), true);
    await resumeButton.waitFor();

    const respondNotStored = (route) =>
      route.fetch().then(() => route.fulfill({ status: 507, json: { error: "full" } }));
    await page.route("**/record", respondNotStored, { times: 1 });
    await clickButton(page, "Off the record");
    await page.getByText(/The room is off the record.*could not be stored/).waitFor();
    // A restart: the daemon is unreachable, and comes back on the record.
    const simulateRestart = (route) =>
      daemon.callApi("PUT", "/rooms/room/record", { off: false }).then(() => route.abort());
    await Promise.all([page.waitForEvent("requestfailed"), page.route("**/rooms/room", simulateRestart, { times: 1 })]);
    await waitForValue(() => isOffRecord(daemon), true);
    assert.ok(!(await page.evaluate(() => window.states.has("on"))));
  });
});
