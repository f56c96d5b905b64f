/**
 * Creates an HTML element. String children become text nodes, never markup. `false` children are skipped.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {(Node | string | false)[]} children
 */
export function createElement(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Node[]} children
 */
export function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  node.append(...children);
  return node;
}

/**
 * Sets the text of `node` only if it differs, which preserves a selection and avoids repeated announcements.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Returns a function that reconciles the children of `parent` with a list by key, so that focus and input survive.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => string} getKey
 * @param {(item: T) => { node: Element, update: (item: T) => void }} createRow
 * @returns {(items: T[]) => void}
 */
export function createKeyedList(parent, getKey, createRow) {
  /** @type {Map<string, ReturnType<typeof createRow>>} */
  let rows = new Map();
  return (items) => {
    const oldRows = rows;
    rows = new Map(items.map((item) => [getKey(item), oldRows.get(getKey(item)) ?? createRow(item)]));
    for (const [key, { node }] of oldRows) if (!rows.has(key)) node.remove();
    [...rows.values()].forEach(({ node, update }, index) => {
      update(items[index]);
      // Moving the row that has the focus would blur it, so the rows before it are moved instead.
      if (node.contains(document.activeElement)) {
        while (parent.children[index] !== node) parent.append(parent.children[index]);
      }
      if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
    });
  };
}
