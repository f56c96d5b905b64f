// Reminds the operator to invite readers again after a shutdown of the daemon has ended a meeting.

/** @import { Room } from "../model/room.js" */
import { createElement } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";

const MESSAGE =
  "scribed was stopped during a meeting, so that meeting's link gets no more captions. " +
  "If the meeting goes on, invite readers again once captions are running.";

/**
 * The reminder stays through the daemon's restart and a reload, until a later meeting is shared or ends.
 * @param {Room} room
 */
export function createInviteReminder(room) {
  const storageKey = `scribed.interrupted-meeting.${room.name}`;
  const node = createElement("div", { class: "invite-reminder", role: "alert" });
  /** @type {string | undefined} The id of the meeting that the shutdown ended. */
  let interruptedMeeting;

  /** @param {string | undefined} meeting */
  function setInterruptedMeeting(meeting) {
    if (meeting === interruptedMeeting) return;
    interruptedMeeting = meeting;
    node.replaceChildren(meeting ? createElement("p", { class: "warning" }, createIcon("warning"), MESSAGE) : "");
    try {
      if (meeting) sessionStorage.setItem(storageKey, meeting);
      else sessionStorage.removeItem(storageKey);
    } catch {
      // Storage is blocked, so the reminder does not survive a reload.
    }
  }

  try {
    setInterruptedMeeting(sessionStorage.getItem(storageKey) ?? undefined);
  } catch {
    // Storage is blocked, so there is no earlier reminder.
  }
  room.addListener(() => {
    const { meeting, isEnded, isEndedByShutdown } = room.conditions;
    if (isEnded) setInterruptedMeeting(isEndedByShutdown ? meeting : undefined);
  });

  return {
    node,
    /** @param {string} meeting The id of the meeting whose viewer link was shown. */
    markInvited(meeting) {
      if (meeting !== interruptedMeeting) setInterruptedMeeting(undefined);
    },
  };
}
