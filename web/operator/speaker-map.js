// A top-down map of the speakers' bearings around the microphone array. Active speakers are highlighted.

/** @import { Room } from "../model/room.js" */
/** @import { SpeakerStats } from "../model/speakers.js" */
import { formatSpeakerName } from "../model/format.js";
import { computeSpeakerStats } from "../model/speakers.js";
import { createAvatar, renderSpeaker } from "../ui/avatar.js";
import { createElement, createKeyedList } from "../ui/dom.js";

/** @param {Room} room */
export function createSpeakerMap(room) {
  const map = createElement("div", { class: "speaker-map", role: "group", "aria-label": "Where people sit" });
  const noPositionsHint = createElement("p", { class: "hint" }, "For a map of who sits where, set array.positions.");

  const update = createKeyedList(
    map,
    (/** @type {SpeakerStats} */ { speaker }) => speaker,
    () => {
      const avatar = createAvatar();
      const node = createElement("div", { class: "speaker-marker", role: "img" }, avatar);
      /** @param {SpeakerStats} speakerInfo */
      function update({ bearing, ...speakerInfo }) {
        renderSpeaker(node, avatar, speakerInfo);
        node.style.setProperty("--bearing", `${bearing}deg`);
        node.classList.toggle("speaking", speakerInfo.isSpeaking);
        node.ariaLabel = avatar.title = `${formatSpeakerName(speakerInfo)}, at ${bearing}°`;
      }
      return { node, update };
    },
  );

  room.transcript.addThrottledListener(200, () => {
    const locatedSpeakers = computeSpeakerStats(room.transcript.utterances).filter(
      ({ bearing }) => bearing !== undefined,
    );
    update(locatedSpeakers);
    map.hidden = !locatedSpeakers.length;
    noPositionsHint.hidden = !map.hidden || ![...room.conditions.layouts.values()].includes("array");
  });
  return [map, noPositionsHint];
}
