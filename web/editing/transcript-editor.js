// The transcript editor that the operator view and the archive share, for pointer and keyboard.

/** @import { Pane } from "../captions/pane.js" */
/** @import { Corrections } from "./corrections.js" */
/** @import { Shortcut } from "./shortcuts.js" */
import { createElement } from "../ui/dom.js";
import { showToast } from "../ui/toast.js";
import { Cursor } from "./cursor.js";
import { LineEditor } from "./line-editor.js";
import { LineSelection } from "./line-selection.js";
import { Player } from "./player.js";
import { bindShortcuts, openShortcutsDialog } from "./shortcuts.js";
import { createSpeakerList } from "./speaker-list.js";
import { createSpeakerMenu } from "./speaker-menu.js";
import { createUndoButton } from "./undo-button.js";
import { createWordBar, MAX_ALTERNATIVES } from "./word-bar.js";

/**
 * @param {Pane} pane
 * @param {Corrections} corrections
 * @param {object} options
 * @param {() => boolean} options.hasAudio
 * @param {boolean} [options.playsOnClick] Must be false in a live meeting, whose microphones would capture the
 * playback.
 * @param {Shortcut[]} [options.extraShortcuts]
 */
export function createTranscriptEditor(pane, corrections, { hasAudio, playsOnClick = false, extraShortcuts = [] }) {
  const player = new Player(pane.captions);
  const speakers = createSpeakerList(pane.transcript, corrections);
  const cursor = new Cursor(pane, () => {
    if (!cursor.position) {
      selection.clear();
      speakerMenu.clear();
    }
    renderWordBar();
  });
  const renderWordBar = () => wordBar.render(cursor.position, selection, hasAudio());
  const selection = new LineSelection(pane, renderWordBar);
  const editor = new LineEditor(pane, corrections, hasAudio);
  pane.transcript.observe({ clear: () => player.stop() });

  const getLinesToMove = () => (selection.size || !cursor.position ? selection.lines : [cursor.position.utterance]);
  const speakerMenu = createSpeakerMenu(pane.transcript, getLinesToMove, async (speaker) => {
    pane.scroller.focus({ preventScroll: true });
    await corrections.moveLines(getLinesToMove(), speaker);
    selection.clear();
  });

  /** @param {() => void} moveCursor The line selection is extended over the lines that it passes. */
  function extendSelection(moveCursor) {
    const from = cursor.position?.utterance;
    moveCursor();
    if (cursor.position) selection.extend(from ?? cursor.position.utterance, cursor.position.utterance);
  }

  const toggleCursorLine = () => cursor.position && selection.toggle(cursor.position.utterance);
  const playSelection = () => cursor.position && hasAudio() && player.play(corrections.getMeetingId(), cursor.position);
  const actions = {
    editLine: () => (cursor.position ? editor.open(cursor.position) : editor.isOpen && editor.reveal()),
    togglePlayback: () => (player.isPlaying ? player.stop() : playSelection()),
    selectNextLowConfidence: (keyIndex = 0) =>
      editor.isOpen
        ? editor.requestDecision()
        : cursor.stepLowConfidence(keyIndex ? -1 : 1) || showToast("There are no unsure words."),
    showShortcuts: () => openShortcutsDialog(shortcuts),
    toggleLineSelection: () => (selection.size ? selection.clear() : toggleCursorLine()),
    splitLine() {
      if (editor.isOpen) return editor.requestDecision();
      if (!cursor.position?.index) return showToast("Pick the word that starts the new line.");
      return corrections.splitLine(cursor.position.utterance, cursor.position.index);
    },
    applyAlternative(/** @type {number} */ optionIndex) {
      if (!cursor.position) return undefined;
      const { utterance, index } = cursor.position;
      const alternative = utterance.words[index].alternatives?.[optionIndex];
      pane.scroller.focus({ preventScroll: true });
      // Removing the only word deletes the line, so the editor first warns that its recording is erased too.
      if (alternative?.text === "" && utterance.words.length === 1 && hasAudio())
        return editor.open(cursor.position, "");
      return alternative && corrections.replaceWord(utterance, index, alternative.text);
    },
  };
  const undoButton = createUndoButton(corrections.undoStack, hasAudio);
  const wordBar = createWordBar(pane.transcript, actions, speakerMenu.node, undoButton);
  wordBar.render(undefined, selection, false);

  const isEditorClosed = () => !editor.isOpen;
  const hasSelection = () => isEditorClosed() && !!cursor.position;
  const digits = Array.from({ length: MAX_ALTERNATIVES }, (_, optionIndex) => String(optionIndex + 1));
  /** @type {Shortcut[]} */
  const shortcuts = [
    {
      keys: ["ArrowLeft", "ArrowRight"],
      description: "Pick a word",
      handler: (keyIndex) => cursor.stepWord(keyIndex ? 1 : -1),
      isEnabled: isEditorClosed,
      allowsRepeat: true,
    },
    {
      keys: ["ArrowUp", "ArrowDown"],
      description: "Go to another line",
      handler: (keyIndex) => cursor.stepLine(keyIndex ? 1 : -1),
      isEnabled: hasSelection,
      allowsRepeat: true,
    },
    {
      keys: ["U", "Shift+U"],
      description: "Next or previous unsure word",
      handler: actions.selectNextLowConfidence,
      allowsRepeat: true,
    },
    { keys: digits, description: "Take an alternative", handler: actions.applyAlternative, isEnabled: hasSelection },
    {
      keys: ["Enter"],
      description: "Correct the line, then save it",
      handler: actions.editLine,
      isEnabled: () => editor.isOpen || hasSelection(),
    },
    {
      keys: [" "],
      description: "Hear the word, if it was recorded",
      handler: actions.togglePlayback,
      isEnabled: hasSelection,
    },
    { keys: ["/"], description: "Split the line before the word", handler: actions.splitLine, isEnabled: hasSelection },
    { keys: ["X"], description: "Select or deselect the line", handler: toggleCursorLine, isEnabled: hasSelection },
    {
      keys: ["Shift+ArrowUp", "Shift+ArrowDown"],
      description: "Select a range of lines",
      handler: (keyIndex) => extendSelection(() => cursor.stepLine(keyIndex ? 1 : -1)),
      isEnabled: hasSelection,
      allowsRepeat: true,
    },
    { keys: ["S"], description: "Choose who said the lines", handler: speakerMenu.open, isEnabled: hasSelection },
    {
      keys: ["R"],
      description: "Name the speaker",
      handler: () => speakers.startRenaming(cursor.position?.utterance.speaker),
    },
    { keys: ["Ctrl+Z", "⌘Z"], description: "Undo the last change" },
    ...extraShortcuts,
    { keys: ["Escape"], description: "Let go of the word and the lines", handler: () => cursor.clear() },
    { keys: ["?"], description: "Show this list", handler: actions.showShortcuts },
  ];

  // Shift+click would also select text.
  pane.scroller.addEventListener("mousedown", (event) => {
    if (!event.shiftKey || !hasSelection()) return;
    event.preventDefault();
    pane.scroller.focus({ preventScroll: true });
  });
  pane.scroller.addEventListener("click", ({ target, detail: clickCount, shiftKey, ctrlKey, metaKey }) => {
    if (!(target instanceof Element) || target.closest(".line-editor")) return;
    const isSelectingLines = selection.size > 0 || shiftKey || ctrlKey || metaKey;
    if (!isSelectingLines && !target.matches(".words > span")) return;
    if (editor.isOpen) return editor.requestDecision();
    const row = pane.captions.findRowByNode(target);
    if (row?.entry.type !== "utterance" || row.entry.state === "partial") return;
    const position = { utterance: row.entry, index: Math.max(0, [...row.line.children].indexOf(target)) };
    if (shiftKey) return extendSelection(() => cursor.moveTo(position));
    // The first Ctrl+click adds to the line of the selected word.
    if (isSelectingLines && !selection.size && cursor.position?.utterance.id !== row.entry.id) toggleCursorLine();
    cursor.moveTo(position);
    if (isSelectingLines) toggleCursorLine();
    else if (clickCount === 2) actions.editLine();
    else if (playsOnClick) playSelection();
  });

  const node = createElement(
    "section",
    { class: "transcript-editor card", "aria-label": "Transcript" },
    pane.node,
    wordBar.node,
    player.node,
  );
  bindShortcuts(node, shortcuts);
  addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && !document.querySelector("dialog[open]")) pane.scroller.focus({ preventScroll: true });
  });
  return { node, cursor, speakers: speakers.node };
}
