// Undoing corrections, deletions, names, merges, titles and vocabulary.

import assert from "node:assert/strict";
import { test } from "node:test";

import { createExcerpt, OPENING_SPAN } from "./support/audio.js";
import { clickButton, readCaptions, waitForStatus, waitForValue, withPage } from "./support/browser.js";
import { startDaemon } from "./support/daemon.js";
import {
  chooseSpeaker,
  fetchLines,
  fetchTexts,
  fillField,
  getEditor,
  getNameField,
  getWord,
  openArchivedMeeting,
  patchLine,
  replaceWord,
  saveEditor,
  typeOverWord,
} from "./support/editor.js";
import { startIdleDaemon } from "./support/fixtures.js";
import { createTempDirectory, waitUntil } from "./support/resources.js";

/** Returns the state that an undo restores, which excludes ids, revisions and utterance states. */
async function fetchState(daemon) {
  const lines = (await fetchLines(daemon)).map(({ speaker, name, words }) => ({ speaker, name, words }));
  return { lines, title: (await daemon.callApi("GET", `/meetings/${daemon.meeting}`)).title };
}

test("undo reverts every kind of change in the archive, newest first", async (t) => {
  const daemon = await startIdleDaemon(t);
  const [first, second] = await fetchLines(daemon);
  const alternatives = [{ text: "Alternative", confidence: 0.3 }];
  await patchLine(daemon, second, { words: second.words.with(0, { ...second.words[0], alternatives }) });
  const speakers = [...new Set((await fetchLines(daemon)).map(({ speaker }) => speaker))];
  const [source, target] = speakers.slice(1).map((speaker) => `Speaker ${speaker.slice(1)}`);
  await withPage(daemon, {}, async (page) => {
    await openArchivedMeeting(page, daemon);
    const changes = [
      () => typeOverWord(page, first, 1, "Zanzibar").then(() => saveEditor(page)),
      () =>
        getWord(page, second, 0)
          .click()
          .then(() => page.keyboard.press("1")),
      () =>
        getWord(page, first, 0)
          .click()
          .then(() => chooseSpeaker(page, source)),
      () => fillField(getNameField(page, speakers[1]), "Amara"),
      async () => {
        await clickButton(page, `Merge ${source} into another`);
        await page.getByRole("dialog").getByRole("combobox").selectOption({ label: target });
        await clickButton(page, "Merge");
        await page.getByRole("dialog").waitFor({ state: "detached" });
      },
      async () => {
        await getWord(page, first, 0).dblclick();
        await getEditor(page).fill("");
        await saveEditor(page);
      },
      () => fillField(page.getByLabel("Title of the meeting"), "Launch"),
    ];
    const states = [];
    for (const change of changes) {
      states.push(await fetchState(daemon));
      await change();
      await waitUntil(async () => assert.notDeepEqual(await fetchState(daemon), states.at(-1)));
      await waitForValue(() => readCaptions(page), await daemon.fetchExportedLines(daemon.meeting));
    }
    for (const [index, state] of states.reverse().entries()) {
      await (index % 2 ? page.keyboard.press("ControlOrMeta+z") : clickButton(page, "Undo"));
      await waitForValue(() => fetchState(daemon), state);
    }
    await page.getByRole("button", { name: "Undo", disabled: true }).waitFor();
    assert.deepEqual(await readCaptions(page), await daemon.fetchExportedLines(daemon.meeting));
    assert.equal(await page.getByLabel("Title of the meeting").inputValue(), "");
  });
});

test("undo skips what another client has changed, and can be retried after a network failure", async (t) => {
  const daemon = await startIdleDaemon(t);
  const lines = await fetchLines(daemon);
  const url = `/meetings/${daemon.meeting}`;
  const { speaker } = lines[0];
  await withPage(daemon, { expectedErrors: [/ERR_FAILED/] }, async (page) => {
    await openArchivedMeeting(page, daemon);
    for (const line of lines.slice(0, 2)) await typeOverWord(page, line, 1, "Zanzibar").then(() => saveEditor(page));
    await fillField(getNameField(page, speaker), "Amara");
    await page.getByTitle("Undo the naming").waitFor();
    await fillField(page.getByLabel("Title of the meeting"), "Launch");
    await page.getByTitle("Undo the change of title").waitFor();

    await daemon.callApi("PATCH", url, { title: "Their title" });
    await daemon.callApi("PATCH", `${url}/speakers/${speaker}`, { name: "Their name" });
    await patchLine(daemon, lines[1], { text: "Their text." });
    const concurrentState = await fetchState(daemon);
    for (const next of ["Undo the naming", "Undo the correction"]) {
      await clickButton(page, "Undo");
      await page.getByTitle(next).waitFor();
    }
    await page.locator(".toast").evaluate((toast) => toast.remove());
    await clickButton(page, "Undo");
    await page.getByText("it has been changed since").waitFor();
    assert.deepEqual(await fetchState(daemon), concurrentState);

    await page.route("**/utterances/*", (route) => route.abort(), { times: 1 });
    await clickButton(page, "Undo");
    await page.getByText("Cannot reach scribed.").waitFor();
    assert.equal((await fetchTexts(daemon))[0], replaceWord(lines[0], 1, "Zanzibar"));
    await clickButton(page, "Undo");
    await waitForValue(async () => (await fetchTexts(daemon)).slice(0, 2), [lines[0].text, "Their text."]);
  });
});

test("undo in the operator's view restores a vocabulary entry, and a deleted line without its recording", async (t) => {
  const args = [
    "replay",
    await createExcerpt(OPENING_SPAN),
    "--speed=50",
    `--data=${await createTempDirectory()}`,
    "--record",
  ];
  const daemon = await startDaemon(args);
  t.after(daemon.kill);
  await withPage(daemon, {}, async (page) => {
    await page.goto(daemon.buildLink({ view: "operator" }));
    await waitForStatus(page, "Ended");
    const [{ id: meeting }] = await daemon.callApi("GET", "/meetings");
    const lines = await fetchLines(daemon, meeting);
    await getWord(page, lines[0], 0).dblclick();
    await getEditor(page).fill("");
    await page.getByText("erases its recording for good").waitFor();
    await saveEditor(page);

    await page.getByLabel("Name or term").fill("Zanzibar");
    await clickButton(page, "Add");
    await page.getByRole("button", { name: "Remove Zanzibar" }).waitFor();
    await page.keyboard.press("ControlOrMeta+z");
    await clickButton(page, "Remove Zanzibar");
    await page.getByTitle("Undo the removal").waitFor();
    assert.equal((await fetchLines(daemon, meeting)).length, lines.length - 1, "a text field has its own undo");
    await page.keyboard.press("ControlOrMeta+z");
    await page.getByRole("button", { name: "Remove Zanzibar" }).waitFor();
    assert.match((await daemon.callApi("GET", `/meetings/${meeting}/vocabulary`)).text, /Zanzibar/);

    for (let count = 0; count < 2; count++) await page.keyboard.press("ControlOrMeta+z");
    await page.getByText("The words are back, but their recording is erased.").waitFor();
    assert.deepEqual((await fetchLines(daemon, meeting))[0].words, lines[0].words);
    await waitForValue(() => readCaptions(page), await daemon.fetchExportedLines(meeting));
  });
});
