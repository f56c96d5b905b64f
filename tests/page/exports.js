// Uploads a recording, puts markup in every user-supplied text, and checks the exports with other programs' parsers.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { createExcerpt, OPENING_SPAN } from "./support/audio.js";
import { clickButton, dropFile, readCaptions, waitForValue, withPage } from "./support/browser.js";
import { getReplayDaemon, MARKUP } from "./support/fixtures.js";
import { createTempDirectory, memoizeFixture, runCommand } from "./support/resources.js";

const NAME = "<i>Eve</i> & co";
const EDIT = "<script>alert(2)</script> <b>bold</b> &amp; *stars* [link](x) --> end";
const FORMATS = { Word: "docx", Text: "txt", Markdown: "md", SRT: "srt", VTT: "vtt", JSON: "json" };

const collapseWhitespace = (text) => text.replace(/\s+/g, " ").trim();

function assertContains(text, ...parts) {
  for (const part of parts) assert.ok(collapseWhitespace(text).includes(part), `${part} is not in:\n${text}`);
}

/** The meeting's utterances, and the paths of its exports by file extension. */
const getExportFixture = memoizeFixture(async () => {
  const daemon = await getReplayDaemon();
  const directory = await createTempDirectory();
  return withPage(daemon, {}, async (page) => {
    await page.goto(daemon.buildLink({ view: "archive" }));
    await page.locator(".entry").first().waitFor();
    const entry = page
      .locator("a.entry", { has: page.locator("strong", { hasText: MARKUP }) })
      .filter({ hasText: "uploads" });
    // A fast machine might finish before the bar has been seen.
    const progress = entry.getByRole("progressbar", { name: /Transcribing \d+%/ }).waitFor();
    await page.route("**/meetings/*", (route) => progress.then(() => route.continue()), { times: 1 });
    await dropFile(page, `${MARKUP}.wav`, await readFile(await createExcerpt(OPENING_SPAN)));
    await progress;
    await entry.getByText("9 s").waitFor();
    assert.equal(await page.locator("main img").count(), 0);
    await entry.click();

    await page.locator(".words span").first().dblclick();
    await page.getByLabel("Corrected text").fill(EDIT);
    await clickButton(page, "Save");
    await waitForValue(async () => (await readCaptions(page))[0][1], EDIT);
    await page
      .getByLabel(/^Name of/)
      .first()
      .fill(NAME);
    await page.keyboard.press("Enter");
    await page.locator(".timeline").getByText(NAME).waitFor();
    assert.equal(await page.locator(".utterance .speaker").first().textContent(), NAME);
    assertContains(await page.getByLabel("Title of the meeting").inputValue(), MARKUP);
    assert.equal(await page.locator("main :is(img, script, i), .words b").count(), 0);

    const files = {};
    for (const [name, extension] of Object.entries(FORMATS)) {
      const [download] = await Promise.all([
        page.waitForEvent("download"),
        page.getByRole("link", { name, exact: true }).click(),
      ]);
      assert.match(download.suggestedFilename(), new RegExp(`^[^<>"]+\\.${extension}$`));
      await download.saveAs((files[extension] = join(directory, `meeting.${extension}`)));
    }
    return { files, directory, lines: await daemon.fetchUtterances(new URL(page.url()).searchParams.get("meeting")) };
  });
});

/** Parses `vtt` with Chromium's track parser, and returns each cue's duration, rendered text and element names. */
async function parseVttCues(vtt) {
  return withPage(await getReplayDaemon(), {}, (page) =>
    page.evaluate(async (vtt) => {
      const track = document.body
        .appendChild(document.createElement("video"))
        .appendChild(document.createElement("track"));
      track.src = URL.createObjectURL(new Blob([vtt], { type: "text/vtt" }));
      track.track.mode = "hidden";
      await new Promise((resolve, reject) => Object.assign(track, { onload: resolve, onerror: reject }));
      return [...track.track.cues].map((cue) => {
        const fragment = cue.getCueAsHTML();
        const tags = [...fragment.querySelectorAll(":not(span)")].map(({ localName }) => localName);
        return { seconds: cue.endTime - cue.startTime, text: fragment.textContent, tags };
      });
    }, vtt),
  );
}

/** `normalizeText` removes what the format cannot preserve. */
function assertSubtitles(cues, lines, normalizeText = (text) => text) {
  const parsedCues = cues.map(({ seconds, text }) => {
    const rows = text.split("\n");
    assert.ok(rows.length <= 2 && rows.every((row) => [...row].length <= 42), text);
    // The tolerance covers ffmpeg's rounding to centiseconds.
    assert.ok(seconds > 5 / 6 - 0.011 && seconds < 7.011, `${seconds} s for ${text}`);
    const [, speaker, words] = /^(.*?):\s(.*)/s.exec(text) ?? assert.fail(`no speaker is marked in ${text}`);
    return { speaker, words };
  });
  assert.equal(normalizeText(parsedCues[0].speaker), normalizeText(NAME));
  assert.equal(
    normalizeText(collapseWhitespace(parsedCues.map(({ words }) => words).join(" "))),
    normalizeText(lines.map(({ text }) => text).join(" ")),
  );
}

test("markup in a file name, a speaker's name or an edit stays text in the page and in the plain exports", async () => {
  const { files } = await getExportFixture();
  assertContains(await readFile(files.txt, "utf8"), NAME, EDIT);
  const [{ name, text }] = JSON.parse(await readFile(files.json, "utf8")).utterances;
  assert.deepEqual([name, text], [NAME, EDIT]);

  const markdown = await readFile(files.md, "utf8");
  const { marked } = await import("marked");
  const rendered = await withPage(await getReplayDaemon(), {}, (page) =>
    page.evaluate((html) => {
      const { body } = new DOMParser().parseFromString(html, "text/html");
      return { text: body.textContent, markupElementCount: body.querySelectorAll("img, script, a, b, i").length };
    }, marked(markdown)),
  );
  assertContains(rendered.text, MARKUP, NAME, EDIT);
  assert.equal(rendered.markupElementCount, 0);
});

test("the browser's track parser reads our VTT", async () => {
  const { files, lines } = await getExportFixture();
  const cues = await parseVttCues(await readFile(files.vtt, "utf8"));
  assertSubtitles(cues, lines);
  assert.deepEqual(
    cues.flatMap(({ tags }) => tags),
    [],
  );
});

test("ffmpeg reads our SRT", async () => {
  const { files, lines } = await getExportFixture();
  const ass = await runCommand("ffmpeg", ["-v", "error", "-xerror", "-i", files.srt, "-f", "ass", "-"]);
  const parseTimestamp = (timestamp) => timestamp.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
  const cues = [...ass.matchAll(/^Dialogue: \d+,(.*?),(.*?),(?:.*?,){6}(.*)/gm)].map(([, start, end, text]) => ({
    seconds: parseTimestamp(end) - parseTimestamp(start),
    text: text.replaceAll("\\N", "\n"),
  }));
  // SRT has no escapes, so brackets come back as look-alikes.
  assertSubtitles(cues, lines, (text) => text.replace(/[<>‹›]/g, "|"));
});

test("LibreOffice reads our Word file", async () => {
  const { files, directory, lines } = await getExportFixture();
  const profile = `-env:UserInstallation=${pathToFileURL(join(directory, "profile"))}`;
  await runCommand("soffice", [
    profile,
    "--headless",
    "--convert-to",
    "txt:Text (encoded):UTF8",
    "--outdir",
    join(directory, "read"),
    files.docx,
  ]);
  assertContains(
    await readFile(join(directory, "read", "meeting.txt"), "utf8"),
    MARKUP,
    NAME,
    ...lines.map(({ text }) => text),
  );
});
