// What the page shows when the daemon is shut down during a meeting, and when a meeting resumes after a crash.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  clickButton,
  NETWORK_ERROR,
  PHONE_VIEWPORT,
  readAnnouncements,
  readCaptions,
  waitForStatus,
  waitForValue,
  withPage,
} from "./support/browser.js";
import { createSeededDirectory, startDaemon } from "./support/daemon.js";
import { createUtterance, withMockEvents } from "./support/mock-events.js";
import { waitUntil } from "./support/resources.js";

const SHUTDOWN_NOTICE = /scribed was stopped\. If the meeting goes on, ask its organiser for a new link/;
const INVITE_REMINDER = /invite readers again/;
const RESUMED_EVENT = { type: "meeting", state: "resumed" };

/** Finds `text` in a live region, which screen readers announce. */
const getAlert = (page, text) => page.getByRole("alert").getByText(text);

test("after a shutdown during a meeting, a viewer is told to get a new link and the operator to invite again", async (t) => {
  const dataDirectory = await createSeededDirectory({ meetingCount: 1, wordCount: 40, openRoom: "room" });
  const env = { ...process.env, ALSA_CONFIG_PATH: "/dev/null" };
  const daemon = await startDaemon(["serve", `--data=${dataDirectory}`], { env });
  t.after(daemon.kill);
  const [{ id: meeting }] = await daemon.callApi("GET", "/meetings");
  const { url: viewerLink } = await daemon.callApi("GET", `/meetings/${meeting}/link`);
  const expectedLines = await daemon.fetchExportedLines(meeting);
  const options = { expectedErrors: [NETWORK_ERROR] };

  await withPage(daemon, options, (operator) =>
    withPage(daemon, { ...options, viewport: PHONE_VIEWPORT }, async (viewer) => {
      await Promise.all([operator.goto(daemon.buildLink({ view: "operator" })), viewer.goto(viewerLink)]);
      for (const page of [operator, viewer]) await waitForValue(() => readCaptions(page), expectedLines);

      await daemon.terminate();
      // The notice must still be there once the page has noticed that the daemon is unreachable.
      await viewer.waitForEvent("requestfailed");
      await waitForStatus(viewer, "Stopped");
      await getAlert(viewer, SHUTDOWN_NOTICE).waitFor();
      await getAlert(operator, INVITE_REMINDER).waitFor();
      assert.equal(await operator.getByText(SHUTDOWN_NOTICE).count(), 0, "an operator needs no new link");

      t.after((await daemon.restart()).kill);
      await viewer.reload();
      await getAlert(viewer, SHUTDOWN_NOTICE).waitFor();
      assert.deepEqual(await readCaptions(viewer), expectedLines);

      // The room continues in a new meeting, which has no captions yet.
      await waitForValue(() => readCaptions(operator), []);
      await getAlert(operator, INVITE_REMINDER).waitFor();
      await operator.reload();
      await getAlert(operator, INVITE_REMINDER).waitFor();
      await clickButton(operator, "Invite");
      assert.notEqual(await operator.getByRole("textbox", { name: "Viewer link" }).inputValue(), viewerLink);
      await operator.getByText(INVITE_REMINDER).waitFor({ state: "detached" });
    }),
  );
});

test("a resumed meeting clears the lag and the faults of the previous process, and stays off the record", () => {
  const levels = [0, 1].map((channel) => ({ source: 0, channel, db: -30 }));
  const json = { state: "running", meeting: null, storage_error: null, lag: 0, seconds: 60, levels };
  const setUp = (page) => page.route("**/rooms/board", (route) => route.fulfill({ json }));
  return withMockEvents({ query: { view: "operator" }, setUp }, async (page, sendEvents) => {
    const readAlerts = () => page.locator(".alerts").textContent();
    const readChannelHealth = () => page.locator(".channel-health").allTextContents();
    await sendEvents(
      createUtterance(1, 1, "final", "S1", 0, "Hello."),
      { type: "channel", source: 0, channel: 0, condition: "duplicate" },
      { type: "clipping", source: 0, channel: 1 },
      { type: "device", source: 1, state: "missing" },
      { type: "load", state: "behind" },
      { type: "fault" },
    );
    await waitForStatus(page, "Microphone fault");
    await waitForValue(readChannelHealth, ["Duplicate", "Clipping"]);
    await waitUntil(async () => assert.match(await readAlerts(), /Plug it in.*cannot keep up.*internal error/));

    await sendEvents({ type: "record", off: true, at: 9 }, RESUMED_EVENT);
    await waitForValue(readAlerts, "");
    assert.deepEqual(await readChannelHealth(), ["Good", "Good"]);
    await waitForStatus(page, "Off the record");
    assert.deepEqual(await readCaptions(page), [["S1", "Hello."]]);

    await sendEvents({ type: "record", off: false, at: 12 });
    await waitForStatus(page, "Listening");
  });
});

test("a resumed meeting keeps the stable words that the daemon finalized, whatever their revision", () =>
  withMockEvents({}, async (page, sendEvents) => {
    await sendEvents(
      createUtterance(1, 2, "partial", "S1", 0, "We agreed on~"),
      createUtterance(2, 9, "partial", "S2", 1, "Not on Friday then~"),
      createUtterance(3, 1, "partial", "S3", 2, "unstable~"),
    );
    // The last stored revision of line 2 is older than the partial that the page has.
    await sendEvents(
      createUtterance(1, 3, "final", "S1", 0, "We agreed"),
      createUtterance(2, 4, "final", "S2", 1, "Not on"),
      RESUMED_EVENT,
    );
    assert.deepEqual(await readCaptions(page), [
      ["S1", "We agreed"],
      ["S2", "Not on"],
    ]);
    assert.deepEqual(await readAnnouncements(page), ["Speaker 1: We agreed", "Speaker 2: Not on"]);
  }));
