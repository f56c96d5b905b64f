// Entry point: selects the view from the URL and the session's role.

import { hasToken, signIn } from "./daemon/session.js";
import { showAccessDenied, showLoadFailure, showRoomList, showUnreachable } from "./ui/panels.js";
import { applyPreferences } from "./ui/preferences.js";

const options = new URLSearchParams(location.search);

// Views are imported lazily, so that a reader's browser does not download the operator's modules.
const VIEWS = {
  reading: () => import("./reading/view.js"),
  display: () => import("./display/view.js"),
  operator: () => import("./operator/view.js"),
  archive: () => (options.has("meeting") ? import("./archive/meeting.js") : import("./archive/list.js")),
};

async function routeToView() {
  const requestedView = /** @type {const} */ (["display", "operator", "archive"]).find(
    (view) => view === options.get("view"),
  );
  const viewModule = VIEWS[requestedView ?? "reading"]().catch(reportError);
  const session = await signIn(showUnreachable);
  if (!session) return showAccessDenied();
  if (!(await viewModule)) return showLoadFailure();

  const view =
    requestedView && (requestedView === "display" || session.role === "operator") ? requestedView : "reading";
  if (view === "archive") return (await VIEWS.archive()).openView(session, options);
  const room = options.get("room") ?? (session.rooms.length === 1 ? session.rooms[0] : null);
  if (room === null || !session.rooms.includes(room)) return showRoomList(session, view, room);
  (await VIEWS[view]()).openView(session, room, options);
}

// Pasting a new link into this tab changes only the URL fragment, which does not reload the page.
addEventListener("hashchange", () => hasToken() && location.reload());
applyPreferences();
routeToView();
