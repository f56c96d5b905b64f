// The client-side state of a room, built from its events: the transcript, its conditions and the connection state.

/** @import { ConnectionState } from "../daemon/connection.js" */
/** @import { Session } from "../daemon/session.js" */
/** @import { ChannelCondition, DeviceState, MeetingEvent, RoomEvent } from "../daemon/types.js" */
import { subscribeToRoom } from "../daemon/connection.js";
import { Transcript } from "./transcript.js";

/**
 * @typedef {Exclude<ConnectionState, "open">
 *   | "idle" | "ended" | "shutdown" | "off-record" | "device-fault" | "lagging" | "listening"} RoomStatus
 */

/** @param {{ source: number, channel: number }} channelId */
export const getChannelKey = ({ source, channel }) => `${source}/${channel}`;

/** The state of the current meeting, apart from its transcript. A new meeting gets a new instance. */
class RoomConditions {
  /** @type {string | undefined} */
  meeting;
  isEnded = false;
  /** Whether the meeting ended because the daemon was stopped. */
  isEndedByShutdown = false;
  isOffRecord = false;
  isLagging = false;
  faultCount = 0;
  /** @type {Map<number, DeviceState>} By source. */
  devices = new Map();
  /** @type {Map<number, string>} By source. */
  layouts = new Map();
  /** @type {Map<string, ChannelCondition>} By the result of `getChannelKey`. */
  channels = new Map();
  /** @type {Set<string>} The keys of the channels that have clipped. */
  clipping = new Set();

  /** @param {RoomEvent} event */
  apply(event) {
    if (event.type === "meeting") this.#applyMeetingEvent(event);
    else if (event.type === "record") this.isOffRecord = event.off;
    else if (event.type === "load") this.isLagging = event.state === "behind";
    else if (event.type === "fault") this.faultCount++;
    else if (event.type === "device" && event.state === "closed") this.devices.delete(event.source);
    else if (event.type === "device") this.devices.set(event.source, event.state);
    else if (event.type === "layout") this.layouts.set(event.source, event.layout);
    else if (event.type === "channel") this.channels.set(getChannelKey(event), event.condition);
    else if (event.type === "clipping") this.clipping.add(getChannelKey(event));
  }

  /** @param {MeetingEvent} event */
  #applyMeetingEvent({ meeting, state, reason }) {
    this.meeting = meeting;
    this.isEnded = state === "ended";
    this.isEndedByShutdown = this.isEnded && reason === "shutdown";
    if (state === "resumed") this.#resetProcessConditions();
  }

  /** A restarted daemon sends no event to clear the faults that the previous process reported. */
  #resetProcessConditions() {
    this.isLagging = false;
    this.faultCount = 0;
    this.devices.clear();
    this.channels.clear();
    this.clipping.clear();
  }
}

export class Room {
  transcript = new Transcript();
  conditions = new RoomConditions();
  /** True while the backlog, the events from before the page opened, is being applied. */
  isCatchingUp = false;
  /** @type {ConnectionState} */
  #connectionState = "connecting";
  /** @type {(() => void)[]} */
  #listeners = [];
  #role;

  /**
   * @param {string} name
   * @param {Session["role"]} role
   */
  constructor(name, role) {
    this.name = name;
    this.#role = role;
  }

  /** @param {() => void} listener Called after any event, and any change in the connection. */
  addListener(listener) {
    this.#listeners.push(listener);
  }

  connect() {
    subscribeToRoom(this.name, {
      onEvents: (events, isBacklog) => {
        this.isCatchingUp = isBacklog;
        for (const event of events) this.#applyEvent(event);
        this.isCatchingUp = false;
        this.#notifyListeners();
      },
      onNoMeeting: () => this.#clearMeeting(),
      onConnectionChange: (connectionState) => {
        this.#connectionState = connectionState;
        this.#notifyListeners();
      },
    });
  }

  /** @returns {RoomStatus} The status with the highest priority for a reader. */
  get status() {
    const { meeting, isEnded, isEndedByShutdown, isOffRecord, devices, isLagging } = this.conditions;
    // Only a viewer link is bound to one meeting. The other roles follow the room into its next meeting.
    const endedStatus = isEndedByShutdown && this.#role === "viewer" ? "shutdown" : "ended";
    // An ended meeting has no more captions to miss, so a disconnection is not reported.
    if (isEnded && this.#connectionState === "disconnected") return endedStatus;
    if (this.#connectionState !== "open") return this.#connectionState;
    if (meeting === undefined) return "idle";
    if (isEnded) return endedStatus;
    if (isOffRecord) return "off-record";
    if ([...devices.values()].some((state) => state !== "ok")) return "device-fault";
    return isLagging ? "lagging" : "listening";
  }

  /** @param {RoomEvent} event */
  #applyEvent(event) {
    if (event.type === "meeting") {
      const isDifferentMeeting = (this.conditions.meeting ?? event.meeting) !== event.meeting;
      if (event.state === "started" || isDifferentMeeting) this.#clearMeeting();
    }
    this.conditions.apply(event);
    this.transcript.apply(event);
  }

  #clearMeeting() {
    this.conditions = new RoomConditions();
    this.transcript.clear();
  }

  #notifyListeners() {
    for (const listener of this.#listeners) listener();
  }
}
