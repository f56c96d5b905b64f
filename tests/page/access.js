// Authentication, roles and the content security policy.

import assert from "node:assert/strict";
import { test } from "node:test";

import { createExcerpt, FIRST_TURN_SPAN } from "./support/audio.js";
import {
  clickButton,
  matchHttpError,
  NETWORK_ERROR,
  PHONE_VIEWPORT,
  readCaptions,
  waitForStatus,
  withPage,
} from "./support/browser.js";
import { startDaemon } from "./support/daemon.js";
import { getReplayDaemon, MARKUP } from "./support/fixtures.js";
import { createNetworkNamespace } from "./support/network.js";
import { createTempDirectory } from "./support/resources.js";

test("without a token there are no captions; with one pasted into the tab, the rooms are listed", async () => {
  const daemon = await getReplayDaemon();
  await withPage(daemon, { expectedErrors: [matchHttpError(401)], viewport: PHONE_VIEWPORT }, async (page) => {
    for (const fragment of ["", "#token=wrong", "#token=%E2%80%A6%"]) {
      await page.goto(`${daemon.origin}/?try=${fragment.length}${fragment}`);
      await page.getByRole("heading", { name: "These captions are private" }).waitFor();
    }
    await page.evaluate((link) => (location.hash = new URL(link).hash), daemon.buildLink());
    await page.getByRole("heading", { name: "Choose a room" }).waitFor();
    assert.deepEqual((await page.locator(".rooms a").allTextContents()).sort(), [MARKUP, "board"]);
    await page.getByRole("link", { name: MARKUP }).click();
    await waitForStatus(page, "Ended");
    assert.equal(await page.locator("h1").textContent(), MARKUP);
    await page.goto(`${daemon.origin}/?room=attic`);
    await page.getByText("There is no room called “attic”.").waitFor();
  });
});

test("the content security policy blocks inline scripts, inline styles and data images", async () => {
  const daemon = await getReplayDaemon();
  await withPage(daemon, { expectedErrors: [/Content Security Policy/] }, async (page) => {
    const policy = (await page.goto(daemon.buildLink())).headers()["content-security-policy"];
    assert.match(policy, /default-src 'self'.*frame-ancestors 'none'/);
    assert.doesNotMatch(policy, /unsafe|\*|https?:|data:/);
    await page.evaluate(() => {
      window.blockedDirectives = new Set();
      addEventListener("securitypolicyviolation", (event) => window.blockedDirectives.add(event.effectiveDirective));
      document.head.append(Object.assign(document.createElement("script"), { text: "alert(1)" }));
      document.head.append(Object.assign(document.createElement("style"), { textContent: "* { color: red }" }));
      new Image().src = "data:image/gif;base64,R0lGODlh";
    });
    await page.waitForFunction(() => window.blockedDirectives.size === 3);
  });
});

test("the viewer link works from another host over TLS, and shows no operator control", async (t) => {
  const { address, prefix } = await createNetworkNamespace();
  const args = ["replay", await createExcerpt(FIRST_TURN_SPAN), "--speed=50", `--data=${await createTempDirectory()}`];
  const daemon = await startDaemon(args, { listen: `${address}:0`, prefix });
  t.after(daemon.kill);
  // The daemon's certificate is self-signed.
  const options = { ignoreHTTPSErrors: true };

  const link = await withPage(daemon, options, async (page) => {
    await page.goto(daemon.buildLink({ view: "operator" }));
    await clickButton(page, "Invite");
    await page.getByAltText("QR code").evaluate((image) => image.decode());
    return page.getByRole("textbox", { name: "Viewer link" }).inputValue();
  });
  assert.ok(link.startsWith(`https://${address}:`), link);

  await withPage(
    daemon,
    { ...options, viewport: PHONE_VIEWPORT, expectedErrors: [matchHttpError(403)] },
    async (page) => {
      assert.match((await (await page.goto(link)).securityDetails()).protocol, /^TLS 1\.[23]$/);
      for (const view of ["operator", "archive"]) {
        await waitForStatus(page, "Ended");
        assert.notDeepEqual(await readCaptions(page), []);
        await page.goto(`${daemon.origin}/?view=${view}`);
        await waitForStatus(page, "Ended");
        const controls = await page
          .locator("a, button, input, select, textarea")
          .filter({ visible: true })
          .allTextContents();
        assert.deepEqual(controls, ["Save the transcript", "Appearance"]);
      }
      assert.equal(await page.evaluate(async () => (await fetch("/meetings")).status), 403);
      await clickButton(page, "Save the transcript");
      const [download] = await Promise.all([
        page.waitForEvent("download"),
        page.getByRole("link", { name: "Text" }).click(),
      ]);
      assert.equal(await download.failure(), null);
    },
  );
});

test("a room's screen shows its captions until the link is revoked", async () => {
  const daemon = await getReplayDaemon();
  await withPage(daemon, {}, async (operator) => {
    await operator.goto(daemon.buildLink({ view: "operator", room: "board" }));
    await clickButton(operator, "Link for the room's screen");
    await clickButton(operator, "Make a link");
    const link = await operator.getByRole("textbox", { name: "Projector link" }).inputValue();
    await withPage(daemon, { expectedErrors: [matchHttpError(401), NETWORK_ERROR] }, async (screen) => {
      await screen.goto(link);
      await screen.locator(".display .utterance").last().waitFor();
      await clickButton(operator, "Revoke");
      await screen.getByText("Link expired").waitFor();
    });
  });
});
