// The operator view. Starting, ending and the level meters are tested in live.js.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  clickButton,
  dropFile,
  matchHttpError,
  readCaptions,
  waitForStatus,
  waitForValue,
  withPage,
} from "./support/browser.js";
import { pressKeys } from "./support/editor.js";
import { getReplayDaemon, MARKUP } from "./support/fixtures.js";
import { createUtterance, withMockEvents } from "./support/mock-events.js";
import { waitUntil } from "./support/resources.js";

test("the operator sees the speakers' bearings, and corrects a line, a name and the vocabulary by keyboard", async () => {
  const daemon = await getReplayDaemon();
  const { meeting } = daemon;
  await withPage(daemon, {}, async (page) => {
    await page.goto(daemon.buildLink({ view: "operator", room: "board" }));
    await waitForStatus(page, "Ended");

    await page.locator(".speaker-marker").nth(1).waitFor({ state: "attached" });
    const bearings = await page.$eval(".speaker-map", (map) => {
      const getCenter = (node) =>
        [node.getBoundingClientRect()].flatMap(({ x, y, width, height }) => [x + width / 2, y + height / 2]);
      const [x0, y0] = getCenter(map);
      return [...map.querySelectorAll(".avatar")]
        .map(getCenter)
        .map(([x, y]) => (Math.atan2(y0 - y, x - x0) * 180) / Math.PI);
    });
    // As in demo/make_meeting.py.
    assert.ok(Math.abs(bearings[0] - 20) < 15 && Math.abs(bearings[1] - 140) < 15, `seated at ${bearings}`);

    await pressKeys(page, "ArrowRight", "ArrowRight", "Enter");
    await page.keyboard.type("Zanzibar");
    await pressKeys(page, "Enter");
    await page.locator("[data-state=edited] .selected").getByText("Zanzibar").waitFor();
    await page.locator(".line-editor").waitFor({ state: "detached" });
    assert.match((await daemon.fetchUtterances(meeting))[0].words[1].text, /^Zanzibar/);

    await pressKeys(page, "r");
    await page.keyboard.type("Amara Okafor");
    await pressKeys(page, "Enter", "Escape");
    await page.locator(".utterance .speaker").getByText("Amara Okafor").first().waitFor();

    await pressKeys(page, "v");
    await page.keyboard.type(MARKUP.replaceAll("=", ":"));
    await pressKeys(page, "Enter");
    await page.locator(".chips bdi").getByText(MARKUP.replaceAll("=", ":"), { exact: true }).waitFor();
    assert.ok((await daemon.callApi("GET", `/meetings/${meeting}/vocabulary`)).text.includes("<img"));
    assert.equal(await page.locator("main img").count(), 0);
    await page.getByRole("button", { name: "Remove <img" }).click();
    await waitUntil(async () =>
      assert.doesNotMatch((await daemon.callApi("GET", `/meetings/${meeting}/vocabulary`)).text, /<img/),
    );

    await dropFile(page, "agenda.txt", "We meet Tadeusz Wrona. The budget is with Tadeusz Wrona, who runs Kubernetes.");
    await page.getByText(/From the agenda: .*Wrona/).waitFor();
  });
});

test("low-confidence words are selected, an alternative is applied, and a revision keeps the editor's draft", () => {
  const edits = [];
  const joined = createUtterance(1, 2, "revised", "S2", 4.8, "Any news? We need more time.", { replaces: [2] });
  async function setUp(page) {
    await page.route("**/transcript", (route) => route.fulfill({ json: [joined] }));
    await page.route("**/utterances/*", (route) => {
      edits.push({ id: Number(route.request().url().split("/").at(-1)), ...route.request().postDataJSON() });
      return route.fulfill(
        edits.length >= 2 ? { status: 409, json: { error: "That line has changed." } } : { status: 204 },
      );
    });
  }
  return withMockEvents(
    { query: { view: "operator" }, setUp, expectedErrors: [matchHttpError(409)] },
    async (page, sendEvents) => {
      const readSelectedWords = () => page.locator(".selected").allTextContents();
      const lowConfidenceLine = createUtterance(2, 3, "revised", "S2", 5, "We need more thyme.^");
      lowConfidenceLine.words[3].alternatives = [
        { text: "tine", confidence: 0.3 },
        { text: "time", confidence: 0.2 },
      ];
      await sendEvents(
        createUtterance(1, 1, "final", "S1", 4.8, "Any^ news"),
        lowConfidenceLine,
        createUtterance(3, 1, "partial", "S1", 9, "not^ yet~"),
      );
      for (const [key, word] of [
        ["u", "Any"],
        ["u", "thyme."],
        ["u", "Any"],
        ["Shift+U", "thyme."],
      ]) {
        await pressKeys(page, key);
        assert.deepEqual(await readSelectedWords(), [word]);
      }
      await pressKeys(page, "2");
      await waitForValue(() => edits, [{ id: 2, revision: 3, text: "We need more time." }]);

      await pressKeys(page, "Enter");
      await page.keyboard.type("money");
      await sendEvents(joined);
      await page.getByRole("alert").getByText("Any news? We need more time.").waitFor();
      assert.equal(await page.getByLabel("Corrected text").inputValue(), "We need more money.");
      await pressKeys(page, "Enter");
      await page.getByRole("alert").getByText("That line has changed.").waitFor();
      assert.equal(
        await page.getByLabel("Corrected text").inputValue(),
        "We need more money.",
        "a rejected save keeps the draft",
      );
      assert.deepEqual(edits[1], { id: 1, revision: 2, text: "Any news? We need more money." });

      await pressKeys(page, "Escape", "Escape");
      assert.deepEqual(await readSelectedWords(), []);
      assert.equal((await readCaptions(page))[0][1], "Any news? We need more time.");
    },
  );
});

test("the operator is told of bad channels, a missing microphone and a full disk", () => {
  const levels = [0, 1, 2].map((channel) => ({ source: 0, channel, db: -30 }));
  const json = { state: "running", meeting: null, storage_error: "the disk is full", lag: 2.5, seconds: 60, levels };
  const setUp = (page) => page.route("**/rooms/board", (route) => route.fulfill({ json }));
  return withMockEvents({ query: { view: "operator" }, setUp }, async (page, sendEvents) => {
    await sendEvents(
      { type: "channel", source: 0, channel: 1, condition: "duplicate" },
      { type: "clipping", source: 0, channel: 2 },
    );
    await waitForValue(() => page.locator(".channel-health").allTextContents(), ["Good", "Duplicate", "Clipping"]);
    await page.getByText("Lag 2.5 s").waitFor();
    await sendEvents({ type: "device", source: 0, state: "missing" }, { type: "load", state: "behind" });
    await waitUntil(async () =>
      assert.match(await page.locator(".alerts").textContent(), /disk is full.*Plug it in.*cannot keep up/),
    );
    await clickButton(page, "Keys");
    await page.getByRole("dialog").getByText("Go off the record").waitFor();
  });
});

test("shared browser audio resumes at the acknowledged byte after a disconnection, and discards its buffer after a restart", () => {
  const json = { state: "running", meeting: null, can_start: true, lag: 0, seconds: 60, levels: [] };
  const connections = [];
  async function setUp(page) {
    await page.route("**/rooms/board", (route) => route.fulfill({ json }));
    await page.routeWebSocket(/\/audio\?/, (socket) => {
      const connection = { socket, bytes: Buffer.alloc(0) };
      socket.onMessage((chunk) => (connection.bytes = Buffer.concat([connection.bytes, chunk])));
      socket.onClose((code) => (connection.code = code));
      connections.push(connection);
    });
  }
  /** Sends `acknowledgement` on the newest socket, and waits for non-silent audio. */
  async function acknowledgeAudio(connectionCount, acknowledgement) {
    await waitForValue(() => connections.length, connectionCount);
    const connection = connections.at(-1);
    connection.socket.send(JSON.stringify(acknowledgement));
    await waitUntil(() => assert.ok(connection.bytes.subarray(-2000).filter(Boolean).length > 500));
    return connection;
  }
  return withMockEvents({ query: { view: "operator" }, setUp }, async (page) => {
    await clickButton(page, "Microphone and a call's tab");
    const first = await acknowledgeAudio(1, { received: 0, new: true });
    assert.match(first.socket.url(), /rate=\d+&channels=2&feed=./);
    const received = first.bytes.length - 1000;
    const unacknowledged = first.bytes.subarray(-1000);
    await first.socket.close({ code: 1001 });
    const second = await acknowledgeAudio(2, { received });
    assert.equal(second.socket.url(), first.socket.url());
    assert.deepEqual(second.bytes.subarray(0, 1000), unacknowledged);
    await second.socket.close({ code: 1001 });
    const third = await acknowledgeAudio(3, { received: 0, new: true });
    assert.notDeepEqual(third.bytes.subarray(0, 1000), unacknowledged);
    await clickButton(page, "Stop sharing");
    await waitForValue(() => third.code, 1000);
  });
});
