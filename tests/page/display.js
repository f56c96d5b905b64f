// The display view: rolling lines for a projector or for OBS.

import assert from "node:assert/strict";
import { test } from "node:test";

import { waitForValue } from "./support/browser.js";
import { createFinals, createUtterance, withMockEvents } from "./support/mock-events.js";
import { runCommand } from "./support/resources.js";

/** Returns the first word of each visible line, or "cut" for a line that is only partly visible. */
const readVisibleLines = (page) =>
  page.$eval(".scroller", (scroller) => {
    const viewport = scroller.getBoundingClientRect();
    const lines = new Map();
    for (const word of scroller.querySelectorAll(".words span")) {
      const { top, bottom } = word.getBoundingClientRect();
      if (bottom <= viewport.top + 2 || top >= viewport.bottom - 2 || lines.has(top)) continue;
      lines.set(top, top < viewport.top - 2 || bottom > viewport.bottom + 2 ? "cut" : word.textContent);
    }
    return [...lines.values()];
  });

test("the display rolls three whole lines, and always names their speaker", () =>
  withMockEvents({ query: { view: "display" } }, async (page, sendEvents) => {
    await sendEvents(...createFinals(5), createUtterance(9, 1, "partial", "S4", 90, "Newest words~"));
    await waitForValue(() => readVisibleLines(page), ["Line", "Line", "Newest"]);
    await sendEvents(createUtterance(9, 2, "partial", "S4", 90, `Newest ${"more ".repeat(60)}more~`));
    await waitForValue(() => readVisibleLines(page), ["more", "more", "more"]);
    await page.locator(".sticky-label.visible").getByText("Speaker 4").waitFor();
    assert.equal(await page.locator("a, button").count(), 0);
    await sendEvents({ type: "record", off: true, at: 99 });
    await page.getByRole("alert").getByText("Off the record").waitFor();
  }));

test("the overlay is transparent except for its two lines, which are hidden off the record", () =>
  withMockEvents(
    { query: { view: "display", background: "transparent" }, colorScheme: "dark", reducedMotion: "reduce" },
    async (page, sendEvents) => {
      async function readAlpha(x, y) {
        const image = await page.screenshot({ omitBackground: true, clip: { x, y, width: 1, height: 1 } });
        const decoding = runCommand(
          "ffmpeg",
          ["-i", `data:image/png;base64,${image.toString("base64")}`, "-f", "rawvideo", "-pix_fmt", "rgba", "-"],
          { encoding: "buffer" },
        );
        return (await decoding)[3];
      }
      await sendEvents(...createFinals(5));
      await waitForValue(() => readVisibleLines(page), ["Line", "Line"]);
      assert.equal(await readAlpha(500, 100), 0);
      const { x, y } = await page.locator(".scroller").boundingBox();
      await sendEvents(...createFinals(1, 5));
      assert.equal(await readAlpha(x, y), 255);
      await sendEvents({ type: "record", off: true, at: 99 });
      assert.equal(await readAlpha(x, y), 0);
    },
  ));
