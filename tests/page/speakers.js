// Giving lines to other speakers, splitting lines, and speakers who have no lines.

import assert from "node:assert/strict";
import { test } from "node:test";

import { clickButton, matchHttpError, readCaptions, waitForValue, withPage } from "./support/browser.js";
import {
  chooseSpeaker,
  fetchCaptions,
  fetchLines,
  fillField,
  getNameField,
  getWord,
  patchLine,
  pressKeys,
  waitForCaptions,
} from "./support/editor.js";
import { getSharedIdleDaemon } from "./support/fixtures.js";

const SPEAKERS = ["S1", "S2", "S1", "S3", "S2"];

/**
 * Starts a meeting that has a line of four words for each of `SPEAKERS`, and calls `body` with a page that shows it in
 * `view`, the daemon and the lines.
 */
async function withMeeting(view, body, options = {}) {
  const sharedDaemon = await getSharedIdleDaemon();
  const { id: meeting } = await sharedDaemon.callApi("POST", "/rooms/room/meeting", {});
  const daemon = { ...sharedDaemon, meeting };
  try {
    for (const [lineIndex, speaker] of SPEAKERS.entries()) {
      const words = ["This", "is", "line", `${lineIndex}.`].map((text, index) => {
        const start = 5 * lineIndex + index;
        return { text, start, end: start + 1, confidence: 0.75, stable: true };
      });
      await daemon.callApi("POST", `/meetings/${meeting}/utterances`, { speaker, words });
    }
    await withPage(daemon, options, async (page) => {
      await page.goto(daemon.buildLink({ view, meeting }));
      await getNameField(page, "S3").waitFor();
      await body(page, daemon, await fetchLines(daemon));
    });
  } finally {
    await daemon.callApi("DELETE", "/rooms/room/meeting");
  }
}

const readSpeakers = async (page) => (await readCaptions(page)).map(([speaker]) => speaker);
const readSelectedIds = (page) => page.$$eval(".selected-line", (rows) => rows.map((row) => Number(row.dataset.id)));
const readNames = (page) => page.$$eval(".speakers .inline-field", (fields) => fields.map(({ value }) => value));

/** Names S3 "Mei", and gives her only line to S1. */
async function createSpeakerWithoutLines(page, lines) {
  await fillField(getNameField(page, "S3"), "Mei");
  await page.locator(".utterance .speaker").getByText("Mei").waitFor();
  await getWord(page, lines[3], 0).click();
  await chooseSpeaker(page, "Speaker 1");
  await page.getByText("No lines").waitFor();
}

for (const view of ["operator", "archive"]) {
  test(`“Said by” in the ${view} view applies on confirming, and can add a speaker`, () =>
    withMeeting(view, async (page, daemon, lines) => {
      await getWord(page, lines[0], 0).click();
      await pressKeys(page, "s", "ArrowDown", "ArrowDown", "Escape");
      await page.getByRole("menu").waitFor({ state: "hidden" });
      await pressKeys(page, "s", "ArrowUp", "ArrowUp", "ArrowUp");
      const items = page.getByRole("menuitemradio");
      assert.deepEqual(await items.allTextContents(), ["Speaker 1", "Speaker 2", "Speaker 3", "New speaker"]);
      assert.equal(await page.getByRole("menuitemradio", { checked: true }).textContent(), "Speaker 1");
      await pressKeys(page, "Enter");
      await waitForValue(() => readSpeakers(page), SPEAKERS.with(0, "S2"));
      assert.equal((await fetchLines(daemon))[0].revision, lines[0].revision + 1, "only Enter changed the line");

      await chooseSpeaker(page, "New speaker");
      await waitForValue(() => readSpeakers(page), SPEAKERS.with(0, "S4"));
      await getNameField(page, "S4").waitFor();
      await clickButton(page, "Undo");
      await waitForValue(() => readSpeakers(page), SPEAKERS.with(0, "S2"));
    }));

  test(`a line is split in the ${view} view, and undo joins it again`, () =>
    withMeeting(view, async (page, daemon, lines) => {
      const before = await fetchCaptions(daemon);
      await getWord(page, lines[0], 0).click();
      await pressKeys(page, "/");
      await page.getByText("Pick the word that starts the new line.").waitFor();
      await pressKeys(page, "ArrowRight", "/");
      await page.getByTitle("Undo the split").waitFor();
      await waitForValue(async () => (await readCaptions(page))[1], ["S1", "is line 0."]);
      // The cursor has followed its word into the new line.
      await pressKeys(page, "ArrowRight");
      await clickButton(page, "Split");
      await waitForValue(async () => (await readCaptions(page))[2], ["S1", "line 0."]);
      await chooseSpeaker(page, "Speaker 3");
      const parts = [
        ["S1", "This"],
        ["S1", "is"],
        ["S3", "line 0."],
      ];
      await waitForCaptions(page, daemon, [...parts, ...before.slice(1)]);

      for (let count = 0; count < 3; count++) await pressKeys(page, "ControlOrMeta+z");
      await waitForCaptions(page, daemon, before);
      assert.deepEqual((await fetchLines(daemon))[0].words, lines[0].words);
      const events = await daemon.callApi("GET", `/meetings/${daemon.meeting}/transcript`);
      assert.ok(!events.some(({ type }) => type === "retract"), "a deletion would erase the recording");
    }));

  test(`several lines are selected in the ${view} view, and moved in one undo step`, () =>
    withMeeting(view, async (page, daemon, lines) => {
      const getIds = (...indices) => indices.map((index) => lines[index].id);
      await getWord(page, lines[0], 1).click();
      await getWord(page, lines[2], 1).click({ modifiers: ["Shift"] });
      await getWord(page, lines[4], 1).click({ modifiers: ["ControlOrMeta"] });
      assert.deepEqual(await readSelectedIds(page), getIds(0, 1, 2, 4));
      await pressKeys(page, "Escape");
      assert.deepEqual(await readSelectedIds(page), []);

      await getWord(page, lines[1], 1).click();
      await clickButton(page, "Select lines");
      for (const index of [2, 3, 1]) await getWord(page, lines[index], 0).click();
      assert.deepEqual(await readSelectedIds(page), getIds(2, 3));
      await clickButton(page, "Select lines");
      assert.deepEqual(await readSelectedIds(page), []);

      await getWord(page, lines[0], 0).click();
      await pressKeys(page, "Shift+ArrowDown", "Shift+ArrowDown", "Shift+ArrowUp", "ArrowDown", "ArrowDown", "x");
      assert.deepEqual(await readSelectedIds(page), getIds(0, 1, 3));
      assert.match(await page.locator(".word-details").textContent(), /3 lines selected, including this one/);
      await pressKeys(page, "s", "End", "Enter");
      await waitForValue(() => readSpeakers(page), ["S4", "S4", "S1", "S4", "S2"]);
      await waitForValue(() => readSelectedIds(page), []);

      await pressKeys(page, "ControlOrMeta+z");
      await page.getByRole("button", { name: "Undo", disabled: true }).waitFor();
      await waitForValue(() => readSpeakers(page), SPEAKERS);
    }));

  test(`a named speaker without lines stays in the ${view} view, and can be renamed, given lines and merged`, () =>
    withMeeting(view, async (page, daemon, lines) => {
      await createSpeakerWithoutLines(page, lines);
      await page.reload();
      await waitForValue(() => readNames(page), ["", "", "Mei"]);
      await fillField(getNameField(page, "S3"), "Mei Lin");
      await page.getByTitle("Undo the naming").click();
      await page.getByText("Undid the naming.").waitFor();
      await waitForValue(() => readNames(page), ["", "", "Mei"]);

      await getWord(page, lines[4], 0).click();
      await chooseSpeaker(page, "Mei");
      await waitForValue(async () => (await readSpeakers(page))[4], "S3");
      await clickButton(page, "Undo");
      await page.getByText("No lines").waitFor();

      await clickButton(page, "Merge Speaker 3 into another");
      await clickButton(page, "Merge");
      await waitForValue(() => readNames(page), ["Mei", ""]);
    }));
}

test("undo brings back a speaker without lines whose name was removed, or who was merged", () =>
  withMeeting("archive", async (page, daemon, lines) => {
    await createSpeakerWithoutLines(page, lines);
    await fillField(getNameField(page, "S3"), "");
    await waitForValue(() => readNames(page), ["", ""]);
    await clickButton(page, "Undo");
    await waitForValue(() => readNames(page), ["", "", "Mei"]);

    await clickButton(page, "Merge Speaker 3 into another");
    await clickButton(page, "Merge");
    await waitForValue(() => readNames(page), ["Mei", ""]);
    await clickButton(page, "Undo");
    await waitForValue(() => readNames(page), ["", "", "Mei"]);
  }));

test("a half-typed name is neither lost nor saved when relabeled lines reorder the speakers", () =>
  withMeeting("operator", async (page, daemon, lines) => {
    await getNameField(page, "S3").pressSequentially("Me");
    await patchLine(daemon, lines[0], { speaker: "S3" });
    await waitForValue(() => readNames(page), ["Me", "", ""]);
    assert.equal((await fetchLines(daemon))[0].name, undefined);
    await pressKeys(page, "i", "Enter");
    await waitForValue(async () => (await fetchLines(daemon))[0].name, "Mei");
  }));

test("a move of a stale line moves none, and the archive then shows what was relabeled, split and joined", () =>
  withMeeting(
    "archive",
    async (page, daemon, lines) => {
      const getUrl = ({ id }) => `/meetings/${daemon.meeting}/utterances/${id}`;
      await getWord(page, lines[0], 0).click();
      await pressKeys(page, "Shift+ArrowDown");
      await daemon.callApi("POST", `${getUrl(lines[1])}/split`, { revision: lines[1].revision, word: 2 });
      await patchLine(daemon, lines[2], { speaker: "S2" });
      const other = { id: lines[4].id, revision: lines[4].revision };
      await daemon.callApi("POST", `${getUrl(lines[3])}/join`, { revision: lines[3].revision, other });
      const expected = await fetchCaptions(daemon);

      await chooseSpeaker(page, "Speaker 3");
      await page.locator(".toast").waitFor();
      await waitForCaptions(page, daemon, expected);
      await chooseSpeaker(page, "Speaker 3");
      await waitForValue(() => readSpeakers(page), ["S3", "S3", "S2", "S2", "S3"]);
    },
    { expectedErrors: [matchHttpError(409)] },
  ));
