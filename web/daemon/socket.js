/** An application-defined close code. Closing without a code would signal that the client has finished. */
const CLOSE_CODE_TIMEOUT = 4001;

/**
 * Opens a WebSocket to the daemon, and closes it after `idleTimeoutMs` without a message. On a dead network, the
 * browser would take minutes to close it.
 * @param {string} url
 * @param {number} idleTimeoutMs
 * @param {(message: any, socket: WebSocket) => void} onMessage Called with each parsed JSON message.
 * @returns {Promise<number>} The close code, once the socket has closed or timed out.
 */
export function openSocket(url, idleTimeoutMs, onMessage) {
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + url);
  return new Promise((resolve) => {
    let watchdog = setTimeout(releaseSocket, idleTimeoutMs);
    /** @param {CloseEvent} [closeEvent] */
    function releaseSocket(closeEvent) {
      clearTimeout(watchdog);
      socket.onmessage = socket.onclose = null;
      if (!closeEvent) socket.close(CLOSE_CODE_TIMEOUT);
      resolve(closeEvent?.code ?? CLOSE_CODE_TIMEOUT);
    }
    socket.onclose = releaseSocket;
    socket.onmessage = ({ data }) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(releaseSocket, idleTimeoutMs);
      onMessage(JSON.parse(data), socket);
    };
  });
}
