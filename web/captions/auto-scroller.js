// Scrolls the newest words into view, unless the reader has scrolled back. The live line only ever moves up: when the
// text above it changes height, the scroll position compensates.

/** @import { Pane } from "./pane.js" */

/** Scrolling down to within this distance of the end resumes auto-scrolling. */
const RESUME_DISTANCE_PX = 32;
/** Scroll positions are fractional, and heights are rounded. */
const ROUNDING_TOLERANCE_PX = 2;
/** Text shorter than this many viewport heights gets top padding, so that the scroll position can compensate. */
const MIN_UNPADDED_VIEWPORTS = 1.25;
const REDUCED_MOTION = matchMedia("(prefers-reduced-motion: reduce)");

export class AutoScroller {
  #isFollowing = true;
  /** Set while a line is selected or edited. It must then not scroll, even if it is the last. */
  #isPaused = false;
  #lastScrollTop = 0;
  #animationFrame = 0;
  /** @type {{ line: Element, offset: number } | undefined} The live line and its offset in the previous frame. */
  #anchor;
  #pane;
  #onChange;

  /**
   * @param {Pane} pane
   * @param {(isFollowing: boolean) => void} onChange
   */
  constructor(pane, onChange) {
    this.#pane = pane;
    this.#onChange = onChange;
    const { scroller, text } = pane;
    scroller.addEventListener("scroll", () => {
      // The scroll direction decides, because new text also moves the end out of the viewport briefly.
      if (scroller.scrollTop < this.#lastScrollTop && this.#distanceToEnd > ROUNDING_TOLERANCE_PX)
        this.#setFollowing(false);
      if (scroller.scrollTop > this.#lastScrollTop && this.#distanceToEnd <= RESUME_DISTANCE_PX)
        this.#setFollowing(true);
      this.#lastScrollTop = scroller.scrollTop;
    });
    const observer = new ResizeObserver(() => this.#updateScroll());
    observer.observe(text);
    observer.observe(scroller);
    this.#setFollowing(true);
  }

  /** Schedules a scroll update. It costs one layout per frame, however many events arrive. */
  scheduleUpdate() {
    cancelAnimationFrame(this.#animationFrame);
    this.#animationFrame = requestAnimationFrame(() => this.#updateScroll());
  }

  pause() {
    this.#setFollowing(false);
    this.#isPaused = true;
  }

  resume() {
    this.#isPaused = false;
    this.#setFollowing(true);
    this.#updateScroll();
  }

  get #distanceToEnd() {
    const { scrollHeight, clientHeight, scrollTop } = this.#pane.scroller;
    return scrollHeight - clientHeight - scrollTop;
  }

  /** @param {boolean} isFollowing */
  #setFollowing(isFollowing) {
    if (this.#isPaused) return;
    this.#isFollowing = isFollowing;
    this.#pane.scroller.classList.toggle("following", isFollowing);
    this.#onChange(isFollowing);
  }

  #updateScroll() {
    const { scroller, captions } = this.#pane;
    if (this.#distanceToEnd <= ROUNDING_TOLERANCE_PX) this.#setFollowing(true);
    if (this.#isFollowing) this.#scrollToEnd();
    const line = captions.liveLine;
    this.#anchor = line && { line, offset: this.#getOffset(line) };
    this.#lastScrollTop = scroller.scrollTop;
  }

  #scrollToEnd() {
    const { scroller, scrollContent, text } = this.#pane;
    const viewportHeight = scroller.clientHeight;
    const topPadding = text.offsetHeight < MIN_UNPADDED_VIEWPORTS * viewportHeight ? viewportHeight : 0;
    scrollContent.style.paddingTop = `${topPadding}px`;
    const shift = this.#anchor?.line.isConnected ? this.#getOffset(this.#anchor.line) - this.#anchor.offset : 0;
    const top = scroller.scrollTop + shift;

    // A partial that shrinks leaves bottom padding; otherwise all lines would move down and up again.
    const topAtEnd = topPadding + text.offsetHeight - viewportHeight;
    const isBottomPaddingSmall = top - topAtEnd <= viewportHeight / 2 + ROUNDING_TOLERANCE_PX;
    // Relative to the viewport's height, so that hiding a banner does not move the lines down either.
    scrollContent.style.minHeight = `calc(100% + ${Math.max(topAtEnd, isBottomPaddingSmall ? top : 0)}px)`;

    if (Math.abs(shift) >= 0.5) scroller.scrollTop = top;
    const isSmooth = this.#distanceToEnd < viewportHeight && !REDUCED_MOTION.matches;
    if (this.#distanceToEnd >= 1)
      scroller.scrollTo({ top: scroller.scrollHeight, behavior: isSmooth ? "smooth" : "instant" });
  }

  /** @param {Element} line */
  #getOffset(line) {
    return line.getBoundingClientRect().top - this.#pane.scrollContent.getBoundingClientRect().top;
  }
}
