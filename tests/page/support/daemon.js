// Starts the real daemon, and queries its API for the values that the page must show.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

import { createTempDirectory, registerCleanup, resolveRepositoryPath, runCommand } from "./resources.js";

const PROGRAM = process.env.SCRIBED ?? resolveRepositoryPath("target/release/scribed");
/** Contains every token character that URL decoding could corrupt. */
export const TOKEN = "a+b/c.d==-0123456789abcdefghijklmnop";

/** Resolves once the daemon has printed its address. `prefix` is a command to run it under. */
export async function startDaemon(args, { listen = "127.0.0.1:0", env = process.env, prefix = [] } = {}) {
  const [program, ...programArgs] = [...prefix, PROGRAM, ...args, `--listen=${listen}`];
  const child = spawn(program, programArgs, {
    env: { ...env, SCRIBED_TOKEN: TOKEN },
    stdio: ["ignore", "ignore", "pipe"],
  });
  await once(child, "spawn").catch((cause) => {
    throw new Error(`cannot run ${program}; run cargo build --release, or set SCRIBED`, { cause });
  });
  const closed = once(child, "close");
  const sendSignal = (signal) => {
    child.kill(signal);
    return closed;
  };
  // sudo forwards SIGTERM, but cannot forward SIGKILL.
  const kill = () => sendSignal(program === "sudo" ? "SIGTERM" : "SIGKILL");
  registerCleanup(kill);

  const { origin, host } = await new Promise((resolve, reject) => {
    const log = [];
    createInterface(child.stderr).on("line", (line) => {
      log.push(line);
      const match = /captions are at (\S+)/.exec(line);
      if (match) resolve(new URL(match[1]));
    });
    closed.then(() => reject(new Error(`scribed stopped before it printed a link:\n${log.join("\n")}`)));
  });

  async function callApi(method, path, body) {
    const headers = { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" };
    const response = await fetch(origin + path, { method, headers, body: body && JSON.stringify(body) });
    const responseBody = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${response.status} ${responseBody}`);
    return responseBody ? JSON.parse(responseBody) : undefined;
  }

  /** Returns the utterances of the JSON export, with the labels that the meeting's events and the page use. */
  async function fetchUtterances(meeting) {
    const { utterances, meeting_labels: labels } = await callApi("GET", `/meetings/${meeting}/export?format=json`);
    return utterances.map((line) => ({ ...line, speaker: labels?.[line.speaker] ?? line.speaker }));
  }

  return {
    origin,
    callApi,
    kill,
    /** Shuts the daemon down gracefully, and resolves once it has exited. */
    terminate: () => sendSignal("SIGTERM"),
    fetchUtterances,
    buildLink: (query = {}) => `${origin}/?${new URLSearchParams(query)}#token=${TOKEN}`,
    /** Returns the JSON export as `[speaker, text]` pairs. */
    fetchExportedLines: async (meeting) => (await fetchUtterances(meeting)).map(({ speaker, text }) => [speaker, text]),
    restart: () => startDaemon(args, { listen: host, env, prefix }),
  };
}

/** Creates a data directory with synthetic meetings. With `openRoom`, the last is still running in that room. */
export async function createSeededDirectory({ meetingCount, wordCount, openRoom }) {
  const directory = await createTempDirectory();
  const options = [
    "--meetings",
    String(meetingCount),
    "--words",
    String(wordCount),
    ...(openRoom ? ["--open", openRoom] : []),
  ];
  await runCommand("python3", [resolveRepositoryPath("benches/seed.py"), directory, ...options]);
  return directory;
}
