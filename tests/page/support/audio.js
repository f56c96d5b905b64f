// Excerpts of the demo meeting, and a private PulseAudio server to play them on.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { access, writeFile } from "node:fs/promises";
import { join } from "node:path";

import {
  createTempDirectory,
  memoizeFixture,
  registerCleanup,
  resolveRepositoryPath,
  runCommand,
  waitUntil,
} from "./resources.js";

export const DEMO_MEETING_PATH = resolveRepositoryPath("demo/meeting.flac");
export const ARRAY_POSITIONS_ARG = "--set=array.positions=[[0.05,0.0],[0.0,0.05],[-0.05,0.0],[0.0,-0.05]]";

/** Time spans of the demo meeting in seconds, cut at pauses. */
export const FIRST_TURN_SPAN = [0, 4.7];
export const OPENING_SPAN = [0, 9.3];
export const CONVERSATION_SPAN = [0, 17.8];
export const MEETING_SPAN = [0, 34.8];
export const SILENCE_SPAN = [0, 0.4];

/** Writes a span of the demo meeting to a WAV file, and returns its path. `isArray` keeps all channels. */
export async function createExcerpt([startSeconds, endSeconds], { name = "board", isArray = false } = {}) {
  const file = join(await createTempDirectory(), `${name}.wav`);
  await runCommand("sox", [
    DEMO_MEETING_PATH,
    file,
    "trim",
    String(startSeconds),
    `=${endSeconds}`,
    ...(isArray ? [] : ["remix", "1"]),
  ]);
  return file;
}

/**
 * A PulseAudio server. A daemon started with its `env` and `options` captures the played files over low-level noise.
 */
export const getPulseAudioFixture = memoizeFixture(async () => {
  const directory = await createTempDirectory();
  const socket = join(directory, "socket");
  const env = {
    ...process.env,
    PULSE_RUNTIME_PATH: directory,
    PULSE_STATE_PATH: directory,
    PULSE_COOKIE: join(directory, "cookie"),
    PULSE_SERVER: `unix:${socket}`,
    ALSA_CONFIG_PATH: join(directory, "alsa.conf"),
    DBUS_SESSION_BUS_ADDRESS: `unix:path=${directory}/none`,
  };
  await writeFile(
    env.ALSA_CONFIG_PATH,
    'pcm.table { type pulse device "table.monitor" hint { show on description "The table" } }\n',
  );

  async function spawnBackground(program, args) {
    const child = spawn(program, args, { env, stdio: "ignore" });
    await once(child, "spawn");
    const closed = once(child, "close");
    registerCleanup(() => (child.kill("SIGKILL"), closed));
  }

  await spawnBackground("pulseaudio", [
    ...[
      "-n",
      "--daemonize=no",
      "--exit-idle-time=-1",
      "--use-pid-file=no",
      "--disable-shm=yes",
      "--realtime=no",
      "--high-priority=no",
    ],
    "--load=module-null-sink sink_name=table rate=16000 channels=1 norewinds=1",
    `--load=module-native-protocol-unix auth-anonymous=1 socket=${socket}`,
  ]);
  await waitUntil(() => access(socket));
  // The daemon reports digital silence as a device fault, so play low-level noise.
  await spawnBackground("pacat", [
    "--device=table",
    "--raw",
    "--rate=16000",
    "--channels=1",
    "--volume=6000",
    "/dev/urandom",
  ]);

  return {
    env,
    options: ["--device=table", "--set=audio.device_channels=1"],
    /** Resolves when `file` has been played or `signal` has aborted the playback. */
    playFile: (file, signal) =>
      runCommand("paplay", ["--device=table", file], { env, signal }).catch(
        (error) => signal?.aborted || Promise.reject(error),
      ),
  };
});
