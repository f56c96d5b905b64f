// Incremental full-text search over all transcripts.

/** @import { SearchHit } from "../daemon/types.js" */
import { encodeUrl, sendRequest } from "../daemon/api.js";
import { formatDate, formatSpeakerName, formatTimestamp, formatTitle } from "../model/format.js";
import { createForm } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";
import { buildViewUrl } from "../ui/layout.js";
import { runAction } from "../ui/toast.js";

const MAX_HITS = 50;
const DEBOUNCE_MS = 200;
const WORD_PATTERN = /([\p{L}\p{N}]+)/u;

/**
 * @param {string} query The initial query. The URL keeps the query, so that Back returns to the results.
 * @param {(isSearching: boolean) => void} onToggle
 */
export function createSearchBox(query, onToggle) {
  const input = createElement("input", {
    type: "search",
    value: query,
    "aria-label": "Search what was said",
    placeholder: "Search what was said",
  });
  const hitCountLabel = createElement("p", { class: "hint", role: "status" });
  const hits = createElement("div", { class: "meetings" });

  async function runSearch() {
    const submittedQuery = input.value.trim();
    history.replaceState(null, "", buildViewUrl("archive", { q: submittedQuery || undefined }));
    /** @type {SearchHit[]} */
    const results = submittedQuery
      ? await sendRequest("GET", encodeUrl`/search?q=${submittedQuery}&limit=${MAX_HITS}`)
      : [];
    if (submittedQuery !== input.value.trim()) return;
    hits.replaceChildren(...results.map((hit) => createHitLink(hit, submittedQuery)));
    hitCountLabel.textContent = submittedQuery && formatHitCount(results.length);
    onToggle(!!submittedQuery);
  }

  let timer = 0;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => runAction(runSearch), DEBOUNCE_MS);
  });
  if (query) runAction(runSearch);
  return {
    node: createForm({ class: "search", role: "search" }, runSearch, createIcon("search"), input),
    results: createElement("div", {}, hitCountLabel, hits),
  };
}

/** @param {number} hitCount */
function formatHitCount(hitCount) {
  if (hitCount === MAX_HITS) return `The newest ${MAX_HITS} lines that match`;
  return ["Nothing matches", "One line matches"][hitCount] ?? `${hitCount} lines match`;
}

/**
 * @param {SearchHit} hit
 * @param {string} query
 */
function createHitLink(hit, query) {
  const href = buildViewUrl("archive", { meeting: hit.meeting, line: String(hit.utterance) });
  const source = `${formatSpeakerName({ speaker: hit.who })} at ${formatTimestamp(hit.start)} · ${formatTitle(hit)} · ${formatDate(hit.started)}`;
  return createElement(
    "a",
    { class: "card hit", href },
    createElement("span", { dir: "auto" }, ...highlightMatches(hit.text, query)),
    createElement("span", { class: "hint" }, source),
  );
}

/**
 * Highlights what the daemon matches: whole words and the last term as a prefix, ignoring case and diacritics.
 * @param {string} text
 * @param {string} query
 */
function highlightMatches(text, query) {
  const normalizeTerm = (/** @type {string} */ word) => word.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const terms = normalizeTerm(query)
    .split(WORD_PATTERN)
    .filter((part) => WORD_PATTERN.test(part));
  const lastTerm = terms.at(-1);
  const isMatch = (/** @type {string} */ word) => terms.includes(word) || (lastTerm && word.startsWith(lastTerm));
  return text
    .split(WORD_PATTERN)
    .map((part) => (isMatch(normalizeTerm(part)) ? createElement("mark", {}, part) : part));
}
