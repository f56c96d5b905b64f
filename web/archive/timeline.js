// The diarization timeline: one lane per speaker, with a seek slider across all lanes.

/** @import { SpeakerStats } from "../model/speakers.js" */
/** @import { Transcript } from "../model/transcript.js" */
import { formatSpeakerName, formatTimestamp, getSpeakerColorIndex } from "../model/format.js";
import { computeSpeakerStats } from "../model/speakers.js";
import { createElement, createSvgElement } from "../ui/dom.js";

/** The axis uses the first step that gives at most `MAX_TICKS` ticks, which fit on a phone. */
const TICK_STEPS_SECONDS = [2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400];
const MAX_TICKS = 5;

/**
 * @param {Transcript} transcript
 * @param {(seconds: number) => void} onSeek
 */
export function createTimeline(transcript, onSeek) {
  const names = createElement("div", { class: "names" });
  const lanes = createElement("div", { class: "lanes" });
  const axis = createElement("div", { class: "axis hint numeric" });
  const slider = createElement("input", { type: "range", value: "0", "aria-label": "Go to a moment of the meeting" });
  slider.addEventListener("input", () => {
    slider.ariaValueText = formatTimestamp(slider.valueAsNumber);
    onSeek(slider.valueAsNumber);
  });
  const node = createElement(
    "section",
    { class: "card timeline", "aria-label": "Who spoke when" },
    names,
    lanes,
    slider,
    axis,
  );

  transcript.addThrottledListener(500, () => {
    const { utterances } = transcript;
    const speakers = computeSpeakerStats(utterances);
    const durationSeconds = Math.ceil(utterances.reduce((latest, { end }) => Math.max(latest, end), 1));
    node.hidden = !speakers.length;
    slider.max = String(durationSeconds);
    names.replaceChildren(
      ...speakers.map((stats) =>
        createElement(
          "bdi",
          { class: "speaker", "data-color": getSpeakerColorIndex(stats.speaker) },
          formatSpeakerName(stats),
        ),
      ),
    );
    lanes.replaceChildren(...speakers.map((stats) => createLane(stats, durationSeconds)));
    axis.replaceChildren(...createTicks(durationSeconds));
  });
  return node;
}

/**
 * Draws all turns of a speaker as one SVG path, since there can be thousands.
 * @param {SpeakerStats} speaker
 * @param {number} durationSeconds
 */
function createLane({ speaker, turns }, durationSeconds) {
  const pathData = turns.map(({ start, end }) => `M${start} 0H${end}V1H${start}z`).join("");
  const attributes = {
    viewBox: `0 0 ${durationSeconds} 1`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
    "data-color": getSpeakerColorIndex(speaker),
  };
  return createSvgElement("svg", attributes, createSvgElement("path", { d: pathData }));
}

/** @param {number} durationSeconds */
function createTicks(durationSeconds) {
  const step = TICK_STEPS_SECONDS.find((step) => durationSeconds / step <= MAX_TICKS) ?? durationSeconds / MAX_TICKS;
  return Array.from({ length: Math.ceil(durationSeconds / step) }, (_, index) => {
    const tick = createElement("span", {}, formatTimestamp(index * step));
    tick.style.width = `${(100 * step) / durationSeconds}%`;
    return tick;
  });
}
