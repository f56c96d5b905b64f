// Takes docs/page.png from a replay of the demo meeting: npm run screenshot

import { ARRAY_POSITIONS_ARG, createExcerpt } from "./support/audio.js";
import { waitForStatus, withPage } from "./support/browser.js";
import { startDaemon } from "./support/daemon.js";
import { resolveRepositoryPath, runCleanups, waitUntil } from "./support/resources.js";

const NAMES = { S1: "Amara", S2: "Tadeusz", S3: "Mei" };
const SLOW_MS = 300_000;

try {
  const file = await createExcerpt([0, 26], { name: "Boardroom", isArray: true });
  // The replay is slow, so that any machine has time for partials.
  const daemon = await startDaemon([
    "replay",
    file,
    "--speed=0.4",
    "--set=first_pass.update_ms=500",
    ARRAY_POSITIONS_ARG,
  ]);
  const id = await waitUntil(async () => (await daemon.callApi("GET", "/meetings"))[0].id);
  await withPage(
    daemon,
    { viewport: { width: 1200, height: 620 }, deviceScaleFactor: 1.5, reducedMotion: "reduce" },
    async (page) => {
      page.setDefaultTimeout(SLOW_MS);
      await page.goto((await daemon.callApi("GET", `/meetings/${id}/link`)).url);
      for (const [speaker, name] of Object.entries(NAMES)) {
        await page.locator(`[data-speaker=${speaker}]:not([data-state=partial])`).first().waitFor();
        await daemon.callApi("PATCH", `/meetings/${id}/speakers/${speaker}`, { name });
      }
      await page
        .locator("[data-state=partial]", { hasText: /jump in.*need/i, has: page.locator(".unstable") })
        .waitFor();
      await waitForStatus(page, "Listening");
      await page.screenshot({ path: resolveRepositoryPath("docs/page.png") });
    },
  );
} finally {
  await runCleanups();
}
