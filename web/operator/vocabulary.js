// The custom vocabulary of the running meeting, or else of the next: typed entries and key phrases from an agenda.

/** @import { RoomReport, Vocabulary } from "../daemon/types.js" */
/** @import { UndoStack } from "../editing/undo-stack.js" */
/** @import { Room } from "../model/room.js" */
import { encodeUrl, sendRequest, uploadFile } from "../daemon/api.js";
import { createButton, createDropZone, createForm } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { createIcon } from "../ui/icons.js";
import { createCard } from "../ui/layout.js";
import { runAction } from "../ui/toast.js";

/** A list may have thousands of entries, so only the newest are shown. */
const MAX_VISIBLE_ENTRIES = 12;

/** @param {string} text */
const splitLines = (text) =>
  text
    .split(/\r?\n/)
    .map((line) => line.trim())
    .filter(Boolean);

/**
 * @param {Room} room
 * @param {() => Promise<void>} refreshReport Fetches the room's report, and passes it to `render`.
 * @param {UndoStack} undoStack
 */
export function createVocabularyCard(room, refreshReport, undoStack) {
  const roomUrl = encodeUrl`/rooms/${room.name}`;
  /** @type {string | undefined} The URL of the meeting that the card shows, or `roomUrl` for the next meeting. */
  let ownerUrl;
  const scopeHint = createElement("p", { class: "hint" });
  const input = createElement("input", {
    type: "text",
    required: "",
    "aria-label": "Name or term",
    placeholder: "Siobhán = shiv awn",
    autocomplete: "off",
  });
  const entries = createElement("ul", { class: "chips" });
  const overflowHint = createElement("p", { class: "hint" });
  const phrases = createElement("p", { class: "hint" });
  const agendaWarnings = createElement("div", { class: "agenda-warnings", role: "alert" });

  /** @param {Vocabulary} vocabulary */
  function renderVocabulary({ text, agenda }) {
    const lines = [...new Set(splitLines(text))].filter((line) => !line.startsWith("#"));
    entries.replaceChildren(...lines.slice(-MAX_VISIBLE_ENTRIES).map(createChip));
    overflowHint.textContent =
      lines.length > MAX_VISIBLE_ENTRIES ? `And ${lines.length - MAX_VISIBLE_ENTRIES} earlier entries.` : "";
    phrases.textContent = agenda.length
      ? `From the agenda: ${agenda.slice(0, MAX_VISIBLE_ENTRIES).join(", ")}${agenda.length > MAX_VISIBLE_ENTRIES ? "…" : ""}`
      : "";
  }

  /** @param {string} entry */
  function createChip(entry) {
    // The focus goes to the card, not the field, where Ctrl+Z would be the browser's own undo.
    const removeEntry = () => changeEntry(entry, false).then(() => fields.focus());
    return createElement(
      "li",
      {},
      createElement("bdi", {}, entry),
      createButton(`Remove ${entry}`, removeEntry, { icon: "close", variant: "plain icon-only" }),
    );
  }

  async function refreshVocabulary() {
    const url = ownerUrl;
    const vocabulary = url && (await sendRequest("GET", `${url}/vocabulary`));
    if (url && url === ownerUrl) renderVocabulary(vocabulary);
  }

  /** @param {string | undefined} url */
  function setOwner(url) {
    if (url === ownerUrl) return;
    ownerUrl = url;
    scopeHint.textContent = url === roomUrl ? "For the next meeting." : "";
    agendaWarnings.replaceChildren();
    renderVocabulary({ text: "", agenda: [] });
    runAction(refreshVocabulary);
  }

  /** Refreshes the report first, since a meeting may have started or ended since the last one. */
  async function fetchOwnerUrl() {
    await refreshReport();
    return ownerUrl ?? roomUrl;
  }

  /**
   * Adds or removes `entry` in the daemon's list, which corrections add to as well.
   * @param {string} url
   * @param {string} entry
   * @param {boolean} isListed
   * @returns {Promise<boolean>} Whether it was listed before.
   */
  async function storeEntry(url, entry, isListed) {
    const lines = splitLines((await sendRequest("GET", `${url}/vocabulary`)).text);
    const others = lines.filter((line) => line !== entry);
    await sendRequest("PUT", `${url}/vocabulary`, { text: (isListed ? [...others, entry] : others).join("\n") });
    await runAction(refreshVocabulary);
    return others.length < lines.length;
  }

  /**
   * @param {string} entry
   * @param {boolean} isListed
   */
  function changeEntry(entry, isListed) {
    return undoStack.trackChange(async () => {
      const url = await fetchOwnerUrl();
      if ((await storeEntry(url, entry, isListed)) === isListed) return;
      undoStack.push({
        label: isListed ? "the addition to the vocabulary" : "the removal from the vocabulary",
        // The next meeting's list moves into that meeting when it starts.
        revert: async () => storeEntry(url === roomUrl ? await fetchOwnerUrl() : url, entry, !isListed),
      });
    });
  }

  async function addEntry() {
    const entry = input.value.trim();
    await changeEntry(entry, true);
    input.focus();
    // The next one may have been typed meanwhile.
    if (input.value.trim() === entry) input.value = "";
  }

  /** @param {File} file */
  async function uploadAgenda(file) {
    /** @type {{ warning?: string }} `warning` names the file and its unreadable pages. */
    const { warning } = await uploadFile(`${await fetchOwnerUrl()}/agenda`, file);
    // Several files can be dropped at once, so an upload replaces only the warning about the same file.
    [...agendaWarnings.children].find((node) => node.getAttribute("data-file") === file.name)?.remove();
    if (warning) {
      const attributes = { class: "warning", "data-file": file.name };
      agendaWarnings.append(createElement("p", attributes, createIcon("warning"), warning));
    }
    await refreshVocabulary();
  }

  const agendaDropZone = createDropZone(
    { label: "Drop in an agenda", hint: "PDF, Word or text", accept: ".pdf,.docx,.md,.txt" },
    uploadAgenda,
  );
  const addForm = createForm(
    { class: "field-row" },
    addEntry,
    input,
    createElement("button", { class: "button" }, "Add"),
  );
  const fields = createElement(
    "fieldset",
    { class: "stack", tabindex: "-1" },
    scopeHint,
    addForm,
    entries,
    overflowHint,
    agendaDropZone,
    agendaWarnings,
    phrases,
  );
  // The meeting may have been deleted, or the page's access revoked. The next report sets the owner again.
  room.transcript.observe({ clear: () => setOwner(undefined) });
  return {
    node: createCard("Vocabulary", fields),
    refreshVocabulary,
    focus: () => input.focus(),
    /** @param {RoomReport} report */
    render({ state, meeting, can_start }) {
      // A replay has no next meeting.
      const isForMeeting = state === "running" || !can_start;
      setOwner(isForMeeting ? (meeting ? encodeUrl`/meetings/${meeting}` : undefined) : roomUrl);
    },
  };
}
