/**
 * Makes the browser ask for confirmation before the page is closed, reloaded or left.
 * @param {() => boolean} hasUnfinishedWork Evaluated at each attempt to leave.
 */
export function warnBeforeUnload(hasUnfinishedWork) {
  addEventListener("beforeunload", (event) => {
    if (hasUnfinishedWork()) event.preventDefault();
  });
}
