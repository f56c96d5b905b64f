// Steps that the tests of editing, undo, speakers and voices share.

import { clickButton, readCaptions, waitForValue } from "./browser.js";

export const getEditor = (page) => page.getByLabel("Corrected text");

export async function openArchivedMeeting(page, daemon, meeting = daemon.meeting) {
  await page.goto(daemon.buildLink({ view: "archive", meeting }));
  await page.locator(".lanes svg").first().waitFor();
}

export const getWord = (page, line, index) => page.locator(`[data-id="${line.id}"] .words > span`).nth(index);

/** Opens the editor on `line`, and types `text` over its word at `index`. */
export async function typeOverWord(page, line, index, text) {
  await getWord(page, line, index).dblclick();
  await getEditor(page).waitFor();
  await page.keyboard.type(text);
}

export async function saveEditor(page) {
  await clickButton(page, "Save");
  await getEditor(page).waitFor({ state: "detached" });
}

export async function pressKeys(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

export const getNameField = (page, speaker) => page.getByLabel(`Name of Speaker ${speaker.slice(1)}`, { exact: true });

/** Saves `text` in the inline field `field`, and returns the focus to the transcript. */
export async function fillField(field, text) {
  await field.fill(text);
  await pressKeys(field.page(), "Enter", "Escape");
}

/** Chooses `name` in the "Said by" menu. */
export async function chooseSpeaker(page, name) {
  await clickButton(page, "Said by");
  await page.getByRole("menuitemradio", { name, exact: true }).click();
}

/** The text of `line` with `text` in place of its word at `index`. */
export const replaceWord = (line, index, text) => line.text.split(" ").with(index, text).join(" ");

/** Returns the current revision of each utterance of `meeting`, by start time. */
export async function fetchLines(daemon, meeting = daemon.meeting) {
  const events = await daemon.callApi("GET", `/meetings/${meeting}/transcript`);
  return events.filter(({ type }) => type === "utterance").sort((first, second) => first.start - second.start);
}

export const fetchTexts = async (daemon, meeting) => (await fetchLines(daemon, meeting)).map(({ text }) => text);

/** Returns the lines as `[speaker, text]` pairs. */
export const fetchCaptions = async (daemon) => (await fetchLines(daemon)).map(({ speaker, text }) => [speaker, text]);

/** Waits until both the page and the daemon have the `[speaker, text]` pairs `expected`. */
export const waitForCaptions = (page, daemon, expected) =>
  waitForValue(() => Promise.all([readCaptions(page), fetchCaptions(daemon)]), [expected, expected]);

/** Patches the current revision of `line` through the API, as another client would. */
export async function patchLine(daemon, line, change, meeting = daemon.meeting) {
  const { revision } = (await fetchLines(daemon, meeting)).find(({ id }) => id === line.id);
  await daemon.callApi("PATCH", `/meetings/${meeting}/utterances/${line.id}`, { revision, ...change });
}
