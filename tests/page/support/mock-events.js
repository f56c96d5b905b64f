// Mocks the event WebSocket, for event sequences that audio cannot produce deterministically. The real daemon serves
// the page.

import { waitForPaint, withPage } from "./browser.js";
import { getReplayDaemon } from "./fixtures.js";

/** Creates an utterance event. In `markedText`, the suffix ~ marks an unstable word, and ^ a low-confidence word. */
export function createUtterance(id, revision, state, speaker, start, markedText, overrides = {}) {
  const words = markedText.split(" ").map((word, index) => ({
    text: word.replace(/[~^]$/, ""),
    start: start + index / 10,
    end: start + (index + 1) / 10,
    stable: !word.endsWith("~"),
    confidence: word.endsWith("^") ? 0.3 : 0.95,
  }));
  const text = words.map((word) => word.text).join(" ");
  return { type: "utterance", id, revision, state, speaker, start, end: words.at(-1).end, text, words, ...overrides };
}

/** Creates `count` finals by three alternating speakers. Each wraps to two or three rows on a phone. */
export const createFinals = (count, first = 0) =>
  Array.from({ length: count }, (_, index) => first + index).map((id) =>
    createUtterance(id, 1, "final", `S${1 + (id % 3)}`, 10 * id, `Line ${id} of a meeting that goes on and on`),
  );

/**
 * Opens a view of a meeting that has just started, and calls `body` with the page, a function that sends events, and
 * the page's sockets. `setUp` runs before the page loads.
 */
export async function withMockEvents({ query = {}, setUp, ...options }, body) {
  const daemon = await getReplayDaemon();
  await withPage(daemon, options, async (page) => {
    const sockets = [];
    let seq = 2 ** 52;
    let resolveEcho;
    const { meeting } = daemon;
    const serializeEvent = (event) => JSON.stringify({ meeting, ...event, seq: ++seq });
    const sendHeartbeat = () => sockets.at(-1)?.send(JSON.stringify({ type: "pulse", meeting }));
    const heartbeatTimer = setInterval(sendHeartbeat, 2000).unref();
    await page.routeWebSocket(/\/events/, (socket) => {
      sockets.push(socket);
      if (socket.url().includes("after=0")) socket.send(serializeEvent({ type: "meeting", state: "started" }));
      sendHeartbeat();
      socket.onMessage(() => resolveEcho());
    });
    // The page sends nothing itself, so an echo confirms that all earlier events have been received.
    await page.addInitScript(() => {
      const NativeWebSocket = WebSocket;
      window.WebSocket = function (url) {
        const socket = new NativeWebSocket(url);
        socket.addEventListener("message", ({ data }) => data.includes('"type":"echo"') && socket.send("echo"));
        return socket;
      };
    });
    await setUp?.(page);
    await page.goto(daemon.buildLink({ room: "board", ...query }));
    await page.locator(".banner[data-status=listening]").waitFor({ state: "attached" });

    async function sendEvents(...events) {
      const echo = new Promise((resolve) => (resolveEcho = resolve));
      for (const event of [...events, { type: "echo" }]) sockets.at(-1).send(serializeEvent(event));
      await echo;
      await waitForPaint(page);
    }
    await body(page, sendEvents, sockets).finally(() => clearInterval(heartbeatTimer));
  });
}
