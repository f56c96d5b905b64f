// A TCP proxy between the browser and a daemon. Unlike offline emulation, it also breaks open WebSockets.

import { once } from "node:events";
import { connect, createServer } from "node:net";

import { registerCleanup } from "./resources.js";

/** Returns `daemon` with the proxy's `origin` and `buildLink`, and the functions that control the network. */
export async function startProxy(daemon) {
  const { hostname, port } = new URL(daemon.origin);
  const sockets = new Set();
  let mode = "online";
  const server = createServer((client) => {
    if (mode === "refusing") return client.destroy();
    const upstream = connect(Number(port), hostname);
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from.on("data", (bytes) => mode === "online" && to.write(bytes));
      from.on("error", () => from.destroy());
      from.on("close", () => (sockets.delete(from), to.end()));
    }
  });
  await once(server.listen(0, hostname), "listening");

  function resetConnections(nextMode) {
    mode = nextMode;
    for (const socket of sockets) socket.destroy();
  }
  registerCleanup(() => (resetConnections("refusing"), server.close()));

  const origin = `http://${hostname}:${server.address().port}`;
  const rewriteUrl = (url) => url.replace(daemon.origin, origin);
  return {
    ...daemon,
    origin,
    rewriteUrl,
    buildLink: (query) => rewriteUrl(daemon.buildLink(query)),
    /** Discards all traffic, so requests hang. */
    dropTraffic: () => (mode = "dropping"),
    /** Closes all connections, so requests fail at once. */
    refuseConnections: () => resetConnections("refusing"),
    restoreNetwork: () => resetConnections("online"),
  };
}
