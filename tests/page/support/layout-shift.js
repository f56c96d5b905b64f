// Detects layout shifts of stable words in partials, frame by frame.

/**
 * Checks before each paint that a stable word keeps its text, its x position and its y offset within its line, and that
 * the last partial never moves down. Returns a function that reads the `shifts`, and the `updateCount` of lines that
 * had stable words.
 */
export async function watchLayoutShift(page) {
  await page.evaluate(() => {
    const result = (window.layoutShift = { updateCount: 0, shifts: [] });
    let previousLines = new Map();

    function checkFrame() {
      const rows = [...document.querySelectorAll("[data-state=partial]")];
      const currentLines = new Map(
        rows.map((row) => [row.dataset.id, measureLine(row.querySelector(".words"), row === rows.at(-1))]),
      );
      for (const [id, line] of currentLines) {
        const old = previousLines.get(id);
        if (!old?.stable.length) continue;
        if (old.text !== line.text) result.updateCount++;
        if (old.isLowest && line.top > old.top + 1)
          result.shifts.push(`“${line.text}” dropped by ${line.top - old.top}`);
        old.stable.forEach(
          (word, index) => word === line.stable[index] || result.shifts.push(`${word} became ${line.stable[index]}`),
        );
      }
      previousLines = currentLines;
    }

    function measureLine(line, isLowest) {
      const { top } = line.getBoundingClientRect();
      const stable = [...line.querySelectorAll("span:not(.unstable)")].map((span) => {
        const box = span.getBoundingClientRect();
        return `“${span.textContent}” at ${Math.round(box.left)}, ${Math.round(box.top - top)}`;
      });
      return { top, isLowest, stable, text: line.textContent };
    }

    // Observing again triggers a callback in this frame, after those of the page's own observers.
    const observer = new ResizeObserver(checkFrame);
    requestAnimationFrame(function observeNextFrame() {
      observer.disconnect();
      observer.observe(document.body);
      requestAnimationFrame(observeNextFrame);
    });
  });
  return () => page.evaluate(() => window.layoutShift);
}
