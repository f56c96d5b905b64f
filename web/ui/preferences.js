// The reader's preferences. They are kept in local storage, and exposed to the style sheets on the root element.

const STORAGE_KEY = "scribed.preferences";

const DEFAULTS = {
  size: "1",
  theme: "auto",
  contrast: matchMedia("(prefers-contrast: more)").matches ? "high" : "normal",
  unsure: "marked",
  /** The rotation of bearings in degrees, to match the reader's seat. */
  facing: "0",
};

/** @typedef {keyof typeof DEFAULTS} Preference */

/** @type {Partial<typeof DEFAULTS>} */
const overrides = loadPreferences();

function loadPreferences() {
  try {
    return { ...JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "{}") };
  } catch {
    return {};
  }
}

/** @param {Preference} name */
export const getPreference = (name) => overrides[name] ?? DEFAULTS[name];

export function applyPreferences() {
  const { size, facing, theme, contrast, unsure } = { ...DEFAULTS, ...overrides };
  const root = document.documentElement;
  Object.assign(root.dataset, { theme, contrast, unsure });
  root.style.setProperty("--size", size);
  root.style.setProperty("--facing", `${facing}deg`);
}

/**
 * @param {Preference} name
 * @param {string} value
 */
export function setPreference(name, value) {
  overrides[name] = value;
  applyPreferences();
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(overrides));
  } catch {
    // Storage is blocked, so the preference does not survive a reload.
  }
}
