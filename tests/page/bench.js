// Benchmarks the page against a real daemon that transcribes real speech: npm run bench [-- opening | long | short]

import { CONVERSATION_SPAN, createExcerpt, getPulseAudioFixture } from "./support/audio.js";
import { RUNNING_STATUS, waitForStatus, withPage } from "./support/browser.js";
import { createSeededDirectory, startDaemon } from "./support/daemon.js";
import { createTempDirectory, runCleanups } from "./support/resources.js";

const MAX_PAINT_MS = 50;
const MAX_OPEN_MS = 1000;
const WORD_COUNT = 40_000;
const MIN_EVENT_COUNT = 100;
const OPEN_RUN_COUNT = 5;
const LAPTOP = { viewport: { width: 1280, height: 720 } };

/** Runs in the page. A message posted in a frame's callback is handled once that frame has been painted. */
function instrumentPage() {
  const afterPaint = (callback) =>
    requestAnimationFrame(() => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => callback(performance.now());
      port2.postMessage(0);
    });

  window.latencies = [];
  window.WebSocket = class extends WebSocket {
    constructor(url) {
      super(url);
      this.addEventListener("message", ({ data, timeStamp }) => {
        if (window.openTime && data.includes('"utterance"'))
          afterPaint((now) => window.latencies.push(now - timeStamp));
      });
    }
  };

  requestAnimationFrame(function waitForWords() {
    if (document.querySelector(".words span")) afterPaint((now) => (window.openTime = now));
    else requestAnimationFrame(waitForWords);
  });
}

const computeQuantile = (values, fraction) => values.toSorted((a, b) => a - b)[Math.ceil(fraction * values.length) - 1];

function reportResult(label, ms, maxMs, detail) {
  console.log(`${label}: ${ms.toFixed(0)} ms (bound ${maxMs}; ${detail})`);
  if (!(ms < maxMs)) process.exitCode = 1;
}

/** Measures the time from the start of navigation, with a cold cache, to the first frame of the whole meeting. */
async function timeOpening(daemon, label, query) {
  const times = [];
  while (times.length < OPEN_RUN_COUNT) {
    await withPage(daemon, LAPTOP, async (page) => {
      await page.addInitScript(instrumentPage);
      await page.goto(daemon.buildLink(query));
      times.push(await (await page.waitForFunction(() => window.openTime, null, { polling: 250 })).jsonValue());
      const wordCount = await page.$eval(".captions", (captions) => captions.textContent.split(" ").length);
      if (wordCount < 0.9 * WORD_COUNT) throw new Error(`only ${wordCount} words are in the page`);
    });
  }
  reportResult(
    `Opening ${WORD_COUNT} words, ${label}`,
    computeQuantile(times, 0.5),
    MAX_OPEN_MS,
    `median of ${OPEN_RUN_COUNT}, slowest ${Math.max(...times).toFixed(0)}`,
  );
}

async function timePainting(daemon, label, query) {
  const { playFile } = await getPulseAudioFixture();
  const speech = await createExcerpt(CONVERSATION_SPAN);
  await withPage(daemon, LAPTOP, async (page) => {
    await page.addInitScript(instrumentPage);
    await page.goto(daemon.buildLink(query));
    await waitForStatus(page, RUNNING_STATUS);
    let latencies = [];
    for (let playCount = 0; latencies.length < MIN_EVENT_COUNT; playCount++) {
      if (playCount === 20) throw new Error(`fewer than ${MIN_EVENT_COUNT} events after ${playCount} playbacks`);
      await playFile(speech);
      latencies = await page.evaluate(() => window.latencies);
    }
    const detail = `${latencies.length} events, median ${computeQuantile(latencies, 0.5).toFixed(0)}`;
    reportResult(`Event to paint, 95th percentile, ${label}`, computeQuantile(latencies, 0.95), MAX_PAINT_MS, detail);
  });
}

async function startServeDaemon(dataDirectory) {
  const { env, options } = await getPulseAudioFixture();
  return startDaemon(["serve", ...options, `--data=${dataDirectory}`], { env });
}

const startLongMeetingDaemon = async () =>
  startServeDaemon(await createSeededDirectory({ meetingCount: 1, wordCount: WORD_COUNT, openRoom: "room" }));

const PARTS = {
  async opening() {
    const daemon = await startLongMeetingDaemon();
    const [{ id: meeting }] = await daemon.callApi("GET", "/meetings");
    await timeOpening(daemon, "reading", {});
    await timeOpening(daemon, "operator", { view: "operator" });
    await timeOpening(daemon, "archive", { view: "archive", meeting });
    await daemon.kill();
  },
  async long() {
    const daemon = await startLongMeetingDaemon();
    await timePainting(daemon, `reading, after ${WORD_COUNT} words`, {});
    await timePainting(daemon, `operator, after ${WORD_COUNT} words`, { view: "operator" });
    await daemon.kill();
  },
  async short() {
    const daemon = await startServeDaemon(await createTempDirectory());
    await timePainting(daemon, "reading, new meeting", {});
    await daemon.kill();
  },
};

try {
  const requestedParts = process.argv.slice(2);
  for (const part of requestedParts.length ? requestedParts : Object.keys(PARTS)) await PARTS[part]();
} finally {
  await runCleanups();
}
