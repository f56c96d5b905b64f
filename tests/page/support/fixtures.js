// Daemon fixtures that several test files use.

import assert from "node:assert/strict";

import { ARRAY_POSITIONS_ARG, createExcerpt, MEETING_SPAN, OPENING_SPAN, SILENCE_SPAN } from "./audio.js";
import { createSeededDirectory, startDaemon } from "./daemon.js";
import { createTempDirectory, memoizeFixture, waitUntil } from "./resources.js";

/** An HTML injection string. It has no slash, so that it is a valid file name. */
export const MARKUP = `<img src=x onerror="alert(1)"> R&D #1 + 50%?`;

/**
 * A shared daemon that has replayed and recorded two speakers at an array in the room "board", and silence in a room
 * named `MARKUP`. `seededMeetings` lists the ids of its older, synthetic meetings.
 */
export const getReplayDaemon = memoizeFixture(async () => {
  const files = [
    await createExcerpt(OPENING_SPAN, { isArray: true }),
    await createExcerpt(SILENCE_SPAN, { name: MARKUP, isArray: true }),
  ];
  const dataDirectory = await createSeededDirectory({ meetingCount: 55, wordCount: 150 });
  const daemon = await startDaemon([
    "replay",
    ...files,
    "--speed=50",
    `--data=${dataDirectory}`,
    "--record",
    ARRAY_POSITIONS_ARG,
  ]);
  return waitUntil(async () => {
    const meetings = await daemon.callApi("GET", "/meetings?limit=100");
    assert.ok(meetings.length === 57 && meetings.every(({ ended }) => ended));
    const meeting = meetings.find(({ room, has_audio }) => room === "board" && has_audio).id;
    return { ...daemon, meeting, seededMeetings: meetings.slice(2).map(({ id }) => id) };
  });
});

export const ATTENDEES = ["Amara Okafor", "Tadeusz Wrona", "Mei Lin"];

/** A shared daemon that has replayed one channel of the demo meeting. The voice of `speaker` can be remembered. */
export const getVoicesDaemon = memoizeFixture(async () => {
  const daemon = await startDaemon([
    "replay",
    await createExcerpt(MEETING_SPAN),
    "--speed=50",
    `--data=${await createTempDirectory()}`,
    `--set=speakers.names=${JSON.stringify(ATTENDEES)}`,
  ]);
  const meeting = await waitUntil(async () => (await daemon.callApi("GET", "/meetings")).find(({ ended }) => ended).id);
  const [speaker] = (await daemon.callApi("GET", `/meetings/${meeting}/speakers`)).rememberable;
  assert.ok(speaker, "no speaker's voice can be remembered");
  return { ...daemon, meeting, speaker };
});

/** A shared daemon with no audio device. A test that starts a meeting in it must also end it. */
export const getSharedIdleDaemon = memoizeFixture(() => startIdleDaemon());

/**
 * Starts a daemon with no audio device and `meetingCount` synthetic past meetings. It is killed after the test `t`, if
 * that is given.
 */
export async function startIdleDaemon(t, { meetingCount = 1, settings = [] } = {}) {
  const dataDirectory = await createSeededDirectory({ meetingCount, wordCount: 150 });
  const args = ["serve", "--service", `--data=${dataDirectory}`, ...settings.map((setting) => `--set=${setting}`)];
  const daemon = await startDaemon(args, { env: { ...process.env, ALSA_CONFIG_PATH: "/dev/null" } });
  t?.after(daemon.kill);
  const [{ id: meeting }] = await daemon.callApi("GET", "/meetings");
  return { ...daemon, meeting };
}
