/**
 * Normalizes `text` as the daemon does: one line with single spaces and no invisible characters.
 * @param {string} text
 */
export const normalizeText = (text) =>
  text
    .replace(/[\ufeff\u200b\ufffe\uffff]/g, "")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
