// The vocabulary card: which meeting its entries belong to, and warnings about an agenda.

import assert from "node:assert/strict";
import { test } from "node:test";

import { clickButton, dropFile, waitForStatus, waitForValue, withPage } from "./support/browser.js";
import { startIdleDaemon } from "./support/fixtures.js";
import { createPdf } from "./support/pdf.js";

test("vocabulary and an agenda that are added before Start apply to the next meeting", async (t) => {
  const daemon = await startIdleDaemon(t);
  const fetchVocabulary = (meeting) => daemon.callApi("GET", `/meetings/${meeting}/vocabulary`);
  await withPage(daemon, {}, async (page) => {
    await page.goto(daemon.buildLink({ view: "operator" }));
    const readEntries = () => page.locator(".chips bdi").allTextContents();
    const meetings = [];
    // First with no meeting in the room, then with an ended one.
    for (const [entry, name] of [
      ["Zanzibar", "Tadeusz Wrona"],
      ["Timbuktu", "Amara Okafor"],
    ]) {
      await page.getByRole("button", { name: "Start meeting" }).waitFor();
      await page.getByLabel("Name or term").fill(entry);
      await clickButton(page, "Add");
      await waitForValue(readEntries, [entry]);
      await dropFile(page, "agenda.txt", `We meet ${name}. The budget is with ${name}.`);
      await page.getByText(new RegExp(`From the agenda: .*${name}`)).waitFor();
      await page.getByText("For the next meeting.").waitFor();

      await clickButton(page, "Start meeting");
      await page.getByText("For the next meeting.").waitFor({ state: "hidden" });
      await waitForValue(readEntries, [entry]);
      meetings.push({ entry, name, id: (await daemon.callApi("GET", "/rooms/room")).meeting });
      await daemon.callApi("DELETE", "/rooms/room/meeting");
      await waitForStatus(page, "Ended");
    }
    for (const { entry, name, id } of meetings) {
      const { text, agenda } = await fetchVocabulary(id);
      assert.equal(text.trim(), entry);
      assert.deepEqual(
        agenda.filter((phrase) => phrase.includes(" ")),
        [name],
      );
    }
  });
});

test("an agenda with an unreadable page shows a warning until the same file is read in full", async (t) => {
  const daemon = await startIdleDaemon(t);
  const createTextPage = (text, font = "F1") => `BT /${font} 12 Tf 72 720 Td (${text}) Tj ET`;
  await withPage(daemon, {}, async (page) => {
    const readWarnings = () => page.locator(".agenda-warnings[role=alert] .warning").allTextContents();
    await page.goto(daemon.buildLink({ view: "operator" }));
    await page.getByText("For the next meeting.").waitFor();

    const firstPage = createTextPage("We asked Zyntrex.");
    await dropFile(page, "agenda.pdf", createPdf([firstPage, createTextPage("We asked Qorvo.", "MissingFont")]));
    await page.getByText(/From the agenda: .*Zyntrex/).waitFor();
    const expectedWarning = "agenda.pdf: page 2 could not be read; the rest was used";
    await page.getByText(expectedWarning).waitFor();

    await dropFile(page, "notes.txt", "We meet Tadeusz Wrona. The budget is with Tadeusz Wrona.");
    await page.getByText(/From the agenda: .*Wrona/).waitFor();
    assert.deepEqual(await readWarnings(), [expectedWarning], "another file does not clear the warning");

    await dropFile(page, "agenda.pdf", createPdf([firstPage, createTextPage("We asked Qorvo.")]));
    await page.getByText(/From the agenda: .*Qorvo/).waitFor();
    assert.deepEqual(await readWarnings(), []);
  });
});
