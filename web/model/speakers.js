/** @import { SpeakerEvent, SpeakerInfo, Utterance } from "../daemon/types.js" */

/**
 * @typedef {SpeakerInfo & { seconds: number, speakingFraction: number, isSpeaking: boolean, turns: Utterance[] }}
 * SpeakerStats
 */

/**
 * @param {Map<string, string>} names By label. Updated in place.
 * @param {SpeakerEvent} event
 */
export function applySpeakerEvent(names, { speaker, name, merges }) {
  for (const merged of merges) names.delete(merged);
  if (name) names.set(speaker, name);
  else names.delete(speaker);
}

/** @type {(speaker: string, name?: string) => SpeakerStats} */
const createStats = (speaker, name) => ({
  speaker,
  name,
  seconds: 0,
  speakingFraction: 0,
  isSpeaking: false,
  turns: [],
});

/**
 * Returns the statistics of each speaker, ordered by first turn. `bearing` is the speaker's last known bearing.
 * @param {Utterance[]} utterances
 * @param {Map<string, string>} [names] By label. Those of them who have no utterance come last.
 * @returns {SpeakerStats[]}
 */
export function computeSpeakerStats(utterances, names = new Map()) {
  /** @type {Map<string, SpeakerStats>} */
  const speakers = new Map();
  let totalSeconds = 0;
  for (const utterance of utterances) {
    const { speaker, name, bearing, start, end, state } = utterance;
    const stats = speakers.get(speaker) ?? createStats(speaker);
    speakers.set(speaker, stats);
    stats.name = name;
    stats.bearing = bearing ?? stats.bearing;
    stats.isSpeaking ||= state === "partial";
    stats.seconds += end - start;
    stats.turns.push(utterance);
    totalSeconds += end - start;
  }
  for (const [speaker, name] of names) if (!speakers.has(speaker)) speakers.set(speaker, createStats(speaker, name));
  return [...speakers.values()].map((speaker) => ({
    ...speaker,
    speakingFraction: speaker.seconds / (totalSeconds || 1),
  }));
}
