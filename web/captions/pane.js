// The scrollable transcript pane that all four views share.

/** @import { Room } from "../model/room.js" */
/** @import { Transcript } from "../model/transcript.js" */
import { createButton } from "../ui/controls.js";
import { createElement } from "../ui/dom.js";
import { AutoScroller } from "./auto-scroller.js";
import { CaptionList } from "./captions.js";
import { StatusIndicator } from "./status.js";
import { createStickyLabel } from "./sticky-label.js";

export class Pane {
  scroller = createElement("div", { class: "scroller", role: "region", "aria-label": "Captions", tabindex: "0" });
  captions = new CaptionList(this.scroller);
  text = createElement("div", { class: "column" }, this.captions.node);
  /** Contains the text and its top and bottom padding. */
  scrollContent = createElement("div", {}, this.text);
  node = createElement("div", { class: "pane" }, this.scroller);

  /** @param {Transcript} transcript */
  constructor(transcript) {
    this.transcript = transcript;
    transcript.observe(this.captions);
    this.scroller.append(this.scrollContent);
    this.node.append(createStickyLabel(this.scroller, this.captions, transcript));
  }

  /** Pauses auto-scrolling. Only `LivePane` scrolls automatically. */
  pauseAutoScroll() {}

  /** Resumes auto-scrolling. */
  resumeAutoScroll() {}
}

/** A pane that auto-scrolls to a room's newest words and shows the room's status. */
export class LivePane extends Pane {
  #autoScroller;

  /** @param {Room} room */
  constructor(room) {
    super(room.transcript);
    this.status = new StatusIndicator(room);
    const returnToLive = () => {
      this.resumeAutoScroll();
      this.scroller.focus();
    };
    this.backToLiveButton = createButton("Back to live", returnToLive, {
      icon: "down",
      variant: "primary back-to-live",
    });
    this.text.append(this.status.footnote);
    this.node.append(this.backToLiveButton);
    this.#autoScroller = new AutoScroller(this, (isFollowing) => (this.backToLiveButton.hidden = isFollowing));
    // A reader who had scrolled back would otherwise miss the start of the next meeting.
    room.transcript.observe({ clear: () => this.#autoScroller.resume() });
    room.addListener(() => {
      this.captions.hydrateLastChunks();
      this.#autoScroller.scheduleUpdate();
    });
  }

  pauseAutoScroll() {
    this.#autoScroller.pause();
  }

  resumeAutoScroll() {
    this.#autoScroller.resume();
  }
}
