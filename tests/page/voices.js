// Remembered voices, and corrections that teach the clustering. Both need a meeting with real speech.

import assert from "node:assert/strict";
import { test } from "node:test";

import { clickButton, matchHttpError, waitForValue, withPage } from "./support/browser.js";
import {
  chooseSpeaker,
  fetchCaptions,
  fetchLines,
  fillField,
  getNameField,
  getWord,
  openArchivedMeeting,
  pressKeys,
  waitForCaptions,
} from "./support/editor.js";
import { ATTENDEES, getVoicesDaemon, MARKUP } from "./support/fixtures.js";

const getCheckbox = (page) => page.getByRole("checkbox", { name: "Remember this voice" });
const fetchVoiceNames = async (daemon) => (await daemon.callApi("GET", "/voices")).map(({ name }) => name);
const rememberVoice = ({ callApi, meeting, speaker }, name) => callApi("POST", "/voices", { name, meeting, speaker });
const fetchName = async (daemon) => (await fetchLines(daemon)).find(({ speaker }) => speaker === daemon.speaker).name;

/** Calls `body` with a page that shows the meeting in the archive. Afterwards, no voice or name is left. */
async function withVoices(options, body) {
  const daemon = await getVoicesDaemon();
  try {
    await withPage(daemon, options, (page) => openArchivedMeeting(page, daemon).then(() => body(page, daemon)));
  } finally {
    for (const name of await fetchVoiceNames(daemon)) {
      await daemon.callApi("DELETE", `/voices?name=${encodeURIComponent(name)}`);
    }
    await daemon.callApi("PATCH", `/meetings/${daemon.meeting}/speakers/${daemon.speaker}`, { name: "" });
  }
}

async function nameAndRemember(page, daemon, name) {
  await getNameField(page, daemon.speaker).fill(name);
  await getCheckbox(page).check();
  await clickButton(page, "Save");
}

test("a voice is remembered only when asked, and undo erases the voice that its naming created", () =>
  withVoices({}, async (page, daemon) => {
    const field = getNameField(page, daemon.speaker);
    await field.click();
    assert.ok(!(await getCheckbox(page).isChecked()));
    await page.getByText("Stores biometric data").filter({ visible: true }).waitFor();
    await fillField(field, "Amara");
    await page.getByTitle("Undo the naming").waitFor();
    assert.deepEqual(await fetchVoiceNames(daemon), []);

    await field.fill("Amara Okafor");
    await getCheckbox(page).waitFor();
    await pressKeys(page, "Tab", "Space", "Shift+Tab", "Enter");
    await page.getByText("The voice of Amara Okafor is remembered.").waitFor();
    assert.deepEqual(await fetchVoiceNames(daemon), ["Amara Okafor"]);
    assert.ok(!(await getCheckbox(page).isChecked()));

    await clickButton(page, "Undo");
    await page.getByText("The voice of Amara Okafor is erased.").waitFor();
    assert.deepEqual(await fetchVoiceNames(daemon), []);
    assert.equal(await fetchName(daemon), "Amara");
  }));

test("attendees and remembered names are suggested, and undo keeps a voice that existed before", () =>
  withVoices({}, async (page, daemon) => {
    await rememberVoice(daemon, "Zoë");
    const field = getNameField(page, daemon.speaker);
    await field.click();
    const readSuggestions = () => field.evaluate(({ list }) => [...list.options].map(({ value }) => value));
    await waitForValue(readSuggestions, [...ATTENDEES, "Zoë"]);

    await nameAndRemember(page, daemon, "ZOË");
    await page.getByTitle("Undo the naming").click();
    await page.getByText("keeps this speaker's speech until you erase it").waitFor();
    assert.deepEqual(await fetchVoiceNames(daemon), ["Zoë"]);
  }));

test("a refused voice shows the daemon's message, and the name is kept", () =>
  withVoices({ expectedErrors: [matchHttpError(409)] }, async (page, daemon) => {
    const refusal = { status: 409, json: { error: "that speaker has too little speech" } };
    await page.route("**/voices", (route) =>
      route.request().method() === "POST" ? route.fulfill(refusal) : route.fallback(),
    );
    await nameAndRemember(page, daemon, "Amara");
    await page.getByText("That speaker has too little speech.").waitFor();
    await waitForValue(() => getNameField(page, daemon.speaker).inputValue(), "Amara");
    await clickButton(page, "Undo");
    await page.getByText("Undid the naming.", { exact: true }).waitFor();
    assert.equal(await fetchName(daemon), undefined);
  }));

test("a speaker with too little speech has no choice to remember their voice", () =>
  withVoices({}, async (page, daemon) => {
    const words = [{ text: "Yes.", start: 100, end: 101, confidence: 1, stable: true }];
    await daemon.callApi("POST", `/meetings/${daemon.meeting}/utterances`, { speaker: "S50", words });
    await page.reload();
    await getNameField(page, "S50").click();
    await page.locator("#names-S50 option").first().waitFor({ state: "attached" });
    assert.equal(await getCheckbox(page).count(), 0);
  }));

test("the remembered voices are listed as text in each of the operator's views, and erased after a confirmation", () =>
  withVoices({}, async (page, daemon) => {
    for (const query of [{ view: "archive" }, { view: "archive", meeting: daemon.meeting }, { view: "operator" }]) {
      await rememberVoice(daemon, MARKUP);
      await page.goto(daemon.buildLink(query));
      await clickButton(page, "Remembered voices");
      await waitForValue(() => page.locator(".voice-list bdi").allTextContents(), [MARKUP]);
      await clickButton(page, `Erase ${MARKUP}`);
      assert.equal(await page.locator("dialog img").count(), 0);
      await clickButton(page, "Cancel");
      assert.deepEqual(await fetchVoiceNames(daemon), [MARKUP]);
      await clickButton(page, `Erase ${MARKUP}`);
      await clickButton(page, "Erase");
      await page.getByText("No voice is remembered.").waitFor();
      assert.deepEqual(await fetchVoiceNames(daemon), []);
    }
  }));

test("the archive matches the daemon after a change of speaker in real speech, and after its undo", () =>
  withVoices({}, async (page, daemon) => {
    const before = await fetchCaptions(daemon);
    const line = (await fetchLines(daemon)).find(({ speaker }) => speaker === daemon.speaker);
    await getWord(page, line, 0).click();
    await chooseSpeaker(page, "New speaker");
    await page.getByTitle("Undo the change of speaker").waitFor();
    const corrected = await fetchCaptions(daemon);
    assert.notDeepEqual(corrected, before);
    await waitForCaptions(page, daemon, corrected);

    await clickButton(page, "Undo");
    await page.getByText("Undid the change of speaker.").waitFor();
    assert.equal((await fetchLines(daemon)).find(({ id }) => id === line.id).speaker, line.speaker);
    await waitForCaptions(page, daemon, await fetchCaptions(daemon));
  }));
