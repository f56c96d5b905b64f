// Property tests of the three-way merge, over seeded random lines, corrections and revisions. They need no browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { LineSnapshot } from "../../web/model/line-snapshot.js";

const CASE_COUNT = 2000;
const WORD_SECONDS = 0.3;

/** Returns a function that gives an integer from 0 up to, but not including, its argument. */
function createRandom(seed) {
  let state = seed;
  return (limit) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
}

function createLine(id, words, overrides = {}) {
  const text = words.map((word) => word.text).join(" ");
  return { id, state: "final", speaker: "S1", start: words[0].start, end: words.at(-1).end, text, words, ...overrides };
}

const createWords = (text, start = 0) =>
  text.split(" ").map((text, index) => ({
    text,
    start: start + WORD_SECONDS * index,
    end: start + WORD_SECONDS * (index + 1),
  }));

/** Returns the text of each of `current` after `typedText` is saved over `line`. */
function applyCorrection(line, original, typedText, current) {
  const edits = new LineSnapshot("meeting", line, original).planEdits(typedText, current);
  return current.map(
    (createUtterance) => edits.find((edit) => edit.utterance === createUtterance)?.text ?? createUtterance.text,
  );
}

/** Splits `words` into lines at random, and assigns the ids of `original` as the daemon's revision does. */
function splitIntoLines(words, original, random) {
  const cuts = [...words.keys()].filter((index) => index === 0 || random(6) === 0);
  const lines = cuts.map((cut, index) =>
    createLine(100 + index, words.slice(cut, cuts[index + 1]), { speaker: `S${1 + random(2)}`, replaces: [] }),
  );
  for (const old of original) {
    const getOverlap = ({ start, end }) => Math.min(end, old.end) - Math.max(start, old.start);
    lines.toSorted((first, second) => getOverlap(second) - getOverlap(first))[0].replaces.push(old.id);
  }
  return lines.map((line) => ({ ...line, id: line.replaces[0] ?? line.id, replaces: line.replaces.slice(1) }));
}

test("the merge applies exactly the changed words, however the revision joins, splits and rewords", () => {
  const random = createRandom(1);
  for (let caseIndex = 0; caseIndex < CASE_COUNT; caseIndex++) {
    // The neighbors repeat the line's words, so that text alone cannot tell them apart.
    const texts = [0, 1, 2].map(() => Array.from({ length: 1 + random(7) }, (_, index) => `word${index}`));
    const words = createWords(texts.flat().join(" "));
    const first = texts[0].length;
    const end = first + texts[1].length;
    const original = [words.slice(0, first), words.slice(first, end), words.slice(end)].map((part, index) =>
      createLine(index + 1, part),
    );

    const isEmptied = random(10) === 0;
    // What the user types in the position of each word, or undefined to keep it.
    const typed = words.map((_, index) => {
      if (index < first || index >= end) return undefined;
      return isEmptied ? [] : [[], [`typed${index}`], [`typed${index}`, `extra${index}`]][random(10)];
    });
    const inserted = words.map((_, index) =>
      !isEmptied && index >= first && index < end && random(10) === 0 ? [`inserted${index}`] : [],
    );
    const applyTyping = (source) => source.map(({ text }, index) => [...(typed[index] ?? [text]), ...inserted[index]]);
    const typedText = applyTyping(words).slice(first, end).flat().join(" ");

    const shift = (random(21) - 10) / 100;
    const revisedWords = words.map(({ text, start, end }, index) => ({
      text: [`revised${index}`, `${text},`, text.toUpperCase()][random(9)] ?? text,
      start: start + shift,
      end: end + shift,
    }));
    const current = splitIntoLines(revisedWords, original, random);

    const actual = applyCorrection(original[1], original, typedText, current).filter(Boolean).join(" ");
    const description = JSON.stringify({ caseIndex, texts, typedText, current: current.map(({ text }) => text) });
    assert.equal(actual, applyTyping(revisedWords).flat().join(" "), description);
  }
});

test("the merge handles fused, dropped and added words, and does not change an overlapping speaker's line", () => {
  const line = createLine(1, createWords("ask shove on today"));
  const [ask, shove, on, today] = line.words;
  const added = { text: "to", start: on.end - 0.05, end: on.end + 0.05 };
  const fused = [ask, { text: "chevron", start: shove.start, end: on.end }, today];
  for (const [typedText, words, expected] of [
    ["ask Sean on today", fused, "ask Sean on today"],
    ["Tell shove on today", fused, "Tell chevron today"],
    ["ask Sean on today", [ask, on, today], "ask Sean on today"],
    ["Tell shove on today", [ask, on, today], "Tell on today"],
    ["ask shove on to today", [ask, shove, on, added, today], "ask shove on to today"],
    ["Tell shove on today", [ask, shove, on, added, today], "Tell shove on to today"],
    ["", [ask, shove, on, added, today], ""],
    ["ask shove on Monday", [ask, shove, on, ...createWords("to day", today.start)], "ask shove on Monday"],
  ]) {
    assert.deepEqual(applyCorrection(line, [line], typedText, [createLine(1, words)]), [expected], typedText);
  }

  const other = createLine(2, createWords("ask again", 0.1), { speaker: "S2" });
  const revisedOther = createLine(2, createWords("ask shove", 0.1), { speaker: "S2" });
  const current = [createLine(1, fused), revisedOther];
  assert.deepEqual(applyCorrection(line, [line, other], "", current), ["", "ask shove"]);
  assert.equal(new LineSnapshot("meeting", line, [line, other]).planEdits("ask", [revisedOther]), undefined);
});
