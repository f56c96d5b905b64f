// The daemon's wire types, limited to the fields that the page reads. Times are seconds since the meeting started.

/**
 * @typedef {object} Word
 * @property {string} text
 * @property {number} start
 * @property {number} end
 * @property {number} confidence
 * @property {boolean} stable
 * @property {{ text: string, confidence: number }[]} [alternatives]
 */

/** @typedef {{ speaker: string, name?: string, bearing?: number }} SpeakerInfo */

/**
 * @typedef {object} UtteranceContent
 * @property {"utterance"} type
 * @property {number} id
 * @property {number} revision
 * @property {"partial" | "final" | "revised" | "edited"} state
 * @property {number} start
 * @property {number} end
 * @property {string} text
 * @property {Word[]} words
 * @property {number[]} [replaces]
 */

/** @typedef {SpeakerInfo & UtteranceContent} Utterance */
/** @typedef {"ok" | "missing" | "busy" | "stalled" | "silent" | "unsuitable" | "closed"} DeviceState */
/** @typedef {"good" | "apart" | "foreign" | "clipped" | "duplicate"} ChannelCondition */

/**
 * @typedef {object} MeetingEvent
 * @property {"meeting"} type
 * @property {string} meeting
 * @property {"started" | "resumed" | "ended"} state
 * @property {"shutdown"} [reason] Set if the meeting ended because the daemon was stopped.
 */

/** @typedef {{ type: "speaker", speaker: string, name?: string, merges: string[] }} SpeakerEvent */

/**
 * Events of other types are ignored.
 * @typedef {{ seq: number } & (
 *   | Utterance
 *   | { type: "retract", id: number }
 *   | SpeakerEvent
 *   | MeetingEvent
 *   | { type: "gap", start: number, end: number }
 *   | { type: "record", off: boolean, at: number }
 *   | { type: "device", source: number, state: DeviceState }
 *   | { type: "channel", source: number, channel: number, condition: ChannelCondition }
 *   | { type: "clipping", source: number, channel: number }
 *   | { type: "layout", source: number, layout: string }
 *   | { type: "load", state: "behind" | "normal" }
 *   | { type: "fault" }
 * )} RoomEvent
 */

/** @typedef {{ type: "pulse", meeting: string | null }} Heartbeat Ends the catch-up, then repeats every 5 s. */

/**
 * @typedef {object} RoomReport
 * @property {"idle" | "waiting" | "running" | "ending"} state
 * @property {string | null} meeting
 * @property {boolean} can_start
 * @property {boolean} off_record
 * @property {boolean} recording
 * @property {string | null} storage_error
 * @property {number} lag
 * @property {number} seconds
 * @property {{ source: number, channel: number, db: number }[]} levels
 */

/**
 * @typedef {object} MeetingSummary
 * @property {string} id
 * @property {string} room
 * @property {string | null} title
 * @property {string} started
 * @property {number} seconds
 * @property {boolean} ended
 * @property {boolean} has_audio
 * @property {number | null} progress
 * @property {string | null} failure
 */

/**
 * @typedef {object} SearchHit
 * @property {string} meeting
 * @property {string} room
 * @property {string | null} title
 * @property {string} started
 * @property {number} utterance
 * @property {number} start
 * @property {string} who
 * @property {string} text
 */

/** @typedef {{ text: string, agenda: string[] }} Vocabulary */

export {};
