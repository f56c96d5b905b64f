// A page that was offline when its link was revoked or its meeting deleted.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  clickButton,
  matchHttpError,
  NETWORK_ERROR,
  PHONE_VIEWPORT,
  waitForValue,
  withPage,
} from "./support/browser.js";
import { createSeededDirectory, startDaemon } from "./support/daemon.js";
import { startProxy } from "./support/proxy.js";

const NAME = "Amara Okafor";
const expectedErrors = [NETWORK_ERROR, matchHttpError(401), matchHttpError(404)];

const fetchViewerLink = async ({ callApi, meeting }) => (await callApi("GET", `/meetings/${meeting}/link`)).url;
const createScreenLink = async ({ callApi }) => (await callApi("POST", "/rooms/room/screen")).url;
const revokeScreenLink = ({ callApi }) => callApi("DELETE", "/rooms/room/screen");
const endMeeting = ({ callApi }) => callApi("DELETE", "/rooms/room/meeting");
const deleteMeeting = ({ callApi, meeting }) => callApi("DELETE", `/meetings/${meeting}`);

const CASES = [
  {
    name: "a viewer's reading view",
    getLink: fetchViewerLink,
    setUp: (page) => clickButton(page, "Save the transcript"),
    revokeAccess: (daemon) => endMeeting(daemon).then(() => deleteMeeting(daemon)),
  },
  { name: "a viewer's view of an ended meeting", getLink: fetchViewerLink, isEnded: true, revokeAccess: deleteMeeting },
  { name: "a screen's display", getLink: createScreenLink, revokeAccess: revokeScreenLink },
  {
    name: "a screen's reading view of an ended meeting",
    getLink: async (daemon) => (await createScreenLink(daemon)).replace("&view=display", ""),
    isEnded: true,
    revokeAccess: revokeScreenLink,
  },
  {
    name: "the operator's view",
    getLink: ({ buildLink }) => buildLink({ view: "operator" }),
    async setUp(page) {
      await page.locator(".words > span").last().click();
      await clickButton(page, "Correct");
      await page.keyboard.type("Zanzibar");
    },
    isEnded: true,
    revokeAccess: deleteMeeting,
  },
  {
    name: "the archive's view of the meeting",
    getLink: ({ buildLink, meeting }) => buildLink({ view: "archive", meeting }),
    isEnded: true,
    revokeAccess: deleteMeeting,
  },
];

for (const { name, getLink, setUp, isEnded, revokeAccess } of CASES) {
  test(`after a revocation while offline, nothing of the meeting is left in ${name}`, async (t) => {
    const dataDirectory = await createSeededDirectory({ meetingCount: 1, wordCount: 150, openRoom: "room" });
    const env = { ...process.env, ALSA_CONFIG_PATH: "/dev/null" };
    const directDaemon = await startDaemon(["serve", `--data=${dataDirectory}`], { env });
    t.after(directDaemon.kill);
    const [{ id: meeting }] = await directDaemon.callApi("GET", "/meetings");
    const daemon = { ...(await startProxy(directDaemon)), meeting };
    const lines = await daemon.fetchUtterances(meeting);
    for (const speaker of new Set(lines.map((line) => line.speaker))) {
      await daemon.callApi("PATCH", `/meetings/${meeting}/speakers/${speaker}`, { name: NAME });
    }
    await withPage(daemon, { expectedErrors, viewport: PHONE_VIEWPORT }, async (page) => {
      await page.goto(daemon.rewriteUrl(await getLink(daemon)));
      await page.locator(".utterance").last().waitFor();
      // The announcer gets this as a note.
      await daemon.callApi("PUT", "/rooms/room/record", { off: true });
      if (isEnded) await endMeeting(daemon);
      if (!page.url().includes("archive")) {
        await page.locator(`.banner[data-status=${isEnded ? "ended" : "off-record"}]`).waitFor({ state: "attached" });
      }
      await setUp?.(page);

      const secrets = [NAME, "Went off the record", ...lines.map(({ text }) => text)];
      async function findSecrets() {
        const contents = await page.evaluate(() => {
          const values = [...document.querySelectorAll("input, textarea")].map(({ value }) => value);
          return [document.body.textContent, ...values].join();
        });
        return secrets.filter((secret) => contents.includes(secret));
      }
      daemon.refuseConnections();
      await revokeAccess(daemon);
      await page.waitForEvent("requestfailed");
      assert.notDeepEqual(await findSecrets(), [], "the text stays while the page is offline");
      daemon.restoreNetwork();
      await waitForValue(findSecrets, []);
      await waitForValue(() => page.locator("dialog, [download], textarea").count(), 0);
      assert.equal(await page.getByRole("button", { name: "Save" }).count(), 0);
    });
  });
}
