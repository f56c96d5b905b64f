// Simulates another host with a network namespace and a veth pair.

import assert from "node:assert/strict";

import { registerCleanup, runCommand, waitUntil } from "./resources.js";

const SUDO_PREFIX = process.getuid() === 0 ? [] : ["sudo", "--preserve-env"];

function runIp(...args) {
  const [program, ...programArgs] = [...SUDO_PREFIX, "ip", ...args];
  return runCommand(program, programArgs);
}

/** Returns the namespace's IP address, and the command prefix that runs a program in it. */
export async function createNetworkNamespace() {
  const name = `scribed${process.pid}`;
  // 198.18.0.0/15 is reserved for network tests.
  const [localAddress, remoteAddress] = [1, 2].map((host) => `198.18.${process.pid % 256}.${host}`);
  await runIp("netns", "add", name);
  // Deleting the namespace also deletes the veth pair.
  registerCleanup(() => runIp("netns", "delete", name));
  await runIp("link", "add", name, "type", "veth", "peer", "name", "veth0", "netns", name);
  await runIp("address", "add", `${localAddress}/30`, "dev", name);
  // Chromium aborts its requests at any network change, so disable the delayed assignment of an IPv6 address.
  await runIp("link", "set", name, "addrgenmode", "none");
  await runIp("link", "set", name, "up");
  await runIp("-netns", name, "address", "add", `${remoteAddress}/30`, "dev", "veth0");
  await runIp("-netns", name, "link", "set", "veth0", "up");
  await waitUntil(async () => assert.match(await runIp("link", "show", name), /state UP/));
  return { address: remoteAddress, prefix: [...SUDO_PREFIX, "ip", "netns", "exec", name] };
}
