// Corrections that conflict with a concurrent change of their line, or with cursor movement.

import assert from "node:assert/strict";
import { test } from "node:test";

import { clickButton, isUnloadGuarded, matchHttpError, waitForStatus, withPage } from "./support/browser.js";
import {
  fetchLines,
  fetchTexts,
  getEditor,
  getWord,
  openArchivedMeeting,
  patchLine,
  replaceWord,
  saveEditor,
  typeOverWord,
} from "./support/editor.js";
import { startIdleDaemon } from "./support/fixtures.js";

const expectedErrors = [matchHttpError(404), matchHttpError(409)];

/** Starts a meeting that has the past meeting's first four lines, all by one speaker. */
async function startMeetingWithLines(daemon) {
  const { id: meeting } = await daemon.callApi("POST", "/rooms/room/meeting", {});
  for (const { words } of (await fetchLines(daemon)).slice(0, 4)) {
    await daemon.callApi("POST", `/meetings/${meeting}/utterances`, { speaker: "S1", words });
  }
  return { ...daemon, meeting };
}

/** Joins `lines` under the id of the first, as a revision does. */
async function joinLines(daemon, lines) {
  await patchLine(daemon, lines[0], { words: lines.flatMap(({ words }) => words) });
  for (const line of lines.slice(1)) await patchLine(daemon, line, { text: "" });
}

test("a correction of a final changes one word, whatever the revision makes of the line", async (t) => {
  const daemon = await startIdleDaemon(t, { settings: ["segment.pause_ms=200", "revision.join_gap_ms=1500"] });
  const { id: meeting } = await daemon.callApi("POST", "/rooms/room/meeting", {});
  await withPage(daemon, { expectedErrors }, async (page) => {
    await page.goto(daemon.buildLink({ view: "operator" }));
    // This runs in the page, since the revision can follow the final within a frame or two.
    await page.locator(".captions").evaluate((captions) => {
      const observer = new MutationObserver(() => {
        // This final is the second half of a sentence, which the revision usually joins to the first.
        const words = [...captions.querySelectorAll("[data-state=final] .words > span")];
        const word = words.find(({ textContent }) => textContent === "search");
        word?.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 2 }));
        if (word) observer.disconnect();
      });
      observer.observe(captions, { subtree: true, childList: true, attributes: true });
    });
    await clickButton(page, "Microphone");
    await getEditor(page).waitFor();
    await page.keyboard.type("Zanzibar");
    await page.waitForTimeout(3000);
    await daemon.callApi("DELETE", "/rooms/room/meeting");
    await waitForStatus(page, "Ended");
    const fetchWords = async () => (await fetchTexts(daemon, meeting)).join(" ").split(" ");
    const before = await fetchWords();
    await saveEditor(page);
    const after = await fetchWords();
    const index = after.findIndex((word) => word.startsWith("Zanzibar"));
    assert.ok(index > 0, after.join(" "));
    // The revision may have dropped the word that was typed over.
    const candidates = [0, 1].map((count) => before.toSpliced(index, count, after[index]).join(" "));
    assert.ok(candidates.includes(after.join(" ")), `“${before.join(" ")}” became “${after.join(" ")}”`);
  });
});

for (const view of ["operator", "archive"]) {
  // The archive gets no events, so its save is rejected with 404 or 409.
  test(`a correction in the ${view} view keeps the neighbors of a line that is joined, split or reworded`, async (t) => {
    const daemon = await startMeetingWithLines(await startIdleDaemon(t));
    const lines = await fetchLines(daemon);
    await withPage(daemon, { expectedErrors }, async (page) => {
      await page.goto(daemon.buildLink({ view, meeting: daemon.meeting }));
      await typeOverWord(page, lines[1], 1, "Zan");
      await joinLines(daemon, lines.slice(0, 3));
      if (view === "operator") await page.locator(`[data-id="${lines[2].id}"]`).waitFor({ state: "detached" });
      await page.keyboard.type("zibar");
      await saveEditor(page);
      const joinedText = [lines[0].text, replaceWord(lines[1], 1, "Zanzibar"), lines[2].text].join(" ");
      assert.deepEqual(await fetchTexts(daemon), [joinedText, lines[3].text]);

      const [joined] = await fetchLines(daemon);
      const texts = joinedText.split(" ").with(0, "First").with(-1, "last.");
      await getWord(page, joined, 0).dblclick();
      await getEditor(page).fill(texts.join(" "));
      const head = joined.words.slice(0, 3);
      await patchLine(daemon, joined, { words: head.with(1, { ...head[1], text: "reworded" }) });
      await daemon.callApi("POST", `/meetings/${daemon.meeting}/utterances`, {
        speaker: "S2",
        words: joined.words.slice(3),
      });
      if (view === "operator") await page.locator("[data-speaker=S2]").waitFor();
      await saveEditor(page);
      const parts = [texts.with(1, "reworded").slice(0, 3).join(" "), texts.slice(3).join(" ")];
      assert.deepEqual(await fetchTexts(daemon), [...parts, lines[3].text]);

      await getWord(page, lines[3], 0).dblclick();
      await getEditor(page).fill("");
      await joinLines(daemon, (await fetchLines(daemon)).slice(1));
      await saveEditor(page);
      assert.deepEqual(await fetchTexts(daemon), parts, "an emptied line takes only its own words with it");
    });
  });
}

test("a correction survives the removal of its line and the start of the next meeting", async (t) => {
  const daemon = await startMeetingWithLines(await startIdleDaemon(t));
  const lines = await fetchLines(daemon);
  const texts = lines.map(({ text }) => text);
  await withPage(daemon, { expectedErrors }, async (page) => {
    await page.goto(daemon.buildLink({ view: "operator" }));
    await typeOverWord(page, lines[1], 1, "Zan");
    await patchLine(daemon, lines[1], { text: "" });
    await page.getByText("this line was removed").waitFor();
    await page.keyboard.type("zibar");
    await saveEditor(page);
    texts[1] = replaceWord(lines[1], 1, "Zanzibar");
    assert.deepEqual(await fetchTexts(daemon), texts);

    await typeOverWord(page, lines[2], 1, "Tim");
    await daemon.callApi("DELETE", "/rooms/room/meeting");
    await daemon.callApi("POST", "/rooms/room/meeting", {});
    await page.getByText("Saving corrects it in the archive").waitFor();
    await page.keyboard.type("buktu");
    await saveEditor(page);
    assert.deepEqual(await fetchTexts(daemon), texts.with(2, replaceWord(lines[2], 1, "Timbuktu")));
  });
});

test("a correction stays on its line when the timeline, a click or a key moves the cursor", async (t) => {
  const daemon = await startIdleDaemon(t);
  const lines = await fetchLines(daemon);
  await withPage(daemon, {}, async (page) => {
    await openArchivedMeeting(page, daemon);
    await typeOverWord(page, lines[0], 1, "Zanzibar");
    await page.getByLabel("Go to a moment").click();
    await saveEditor(page);
    const texts = lines.map(({ text }) => text).with(0, replaceWord(lines[0], 1, "Zanzibar"));
    assert.deepEqual(await fetchTexts(daemon), texts);

    await typeOverWord(page, lines[1], 1, "Timbuktu");
    assert.ok(await isUnloadGuarded(page));
    await page.getByLabel("Go to a moment").press("End");
    await clickButton(page, "Correct");
    await getWord(page, lines[2], 0).dblclick();
    await page.getByRole("button", { name: "Next unsure" }).click();
    await page.locator(".scroller").focus();
    for (const key of ["ArrowDown", "Escape", "Enter"]) await page.keyboard.press(key);
    await saveEditor(page);
    assert.deepEqual(await fetchTexts(daemon), texts.with(1, replaceWord(lines[1], 1, "Timbuktu")));
    assert.ok(!(await isUnloadGuarded(page)));
  });
});
