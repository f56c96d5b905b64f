// Lazily created fixtures, their cleanup, and polling.

import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/** The timeout of one wait. Only a failing test reaches it. */
export const TEST_TIMEOUT_MS = Number(process.env.TEST_TIMEOUT_MS ?? 60_000);

const cleanups = [];

export const registerCleanup = (cleanup) => cleanups.push(cleanup);

export async function runCleanups() {
  while (cleanups.length) await cleanups.pop()();
}

export function memoizeFixture(createFixture) {
  let fixture;
  return () => (fixture ??= createFixture());
}

export async function createTempDirectory() {
  const directory = await mkdtemp(join(tmpdir(), "scribed-page-"));
  registerCleanup(() => rm(directory, { recursive: true, force: true }));
  return directory;
}

export const resolveRepositoryPath = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

/** Runs `program` and returns its stdout. Rejects if it fails or is not installed. */
export const runCommand = async (program, args, options) => (await promisify(execFile)(program, args, options)).stdout;

/** Retries `check` until it does not throw, and returns its result. Rethrows after `TEST_TIMEOUT_MS`. */
export async function waitUntil(check) {
  const deadline = Date.now() + TEST_TIMEOUT_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
    }
  }
}
