// Making elements and texts. Strings become text nodes, so no name is ever read as markup.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`The page has no #${id}.`);
  return /** @type {T} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node|string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

/**
 * @param {string} text
 * @param {() => void} onclick
 * @param {Partial<HTMLButtonElement>} properties
 */
export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

/**
 * Fills a menu with pairs of a value and its text.
 * @param {HTMLSelectElement} menu
 * @param {string[][]} choices
 * @param {string} chosen
 */
export function fillMenu(menu, choices, chosen) {
  menu.replaceChildren(...choices.map(([value, text]) => element("option", { value }, text)));
  menu.value = chosen;
  return menu;
}

/**
 * Shows a message until it is closed.
 * @param {string} text
 * @param {...Node} controls
 */
export function notify(text, ...controls) {
  const notice = element("p", {}, element("span", {}, text), ...controls);
  notice.append(button("Close", () => notice.remove()));
  byId("notices").append(notice);
  return notice;
}

/** @type {?HTMLElement} */
let shownHint = null;

/**
 * Shows why something was not done, until the next hint or change.
 * @param {string} text
 */
export function hint(text) {
  clearHint();
  shownHint = notify(text);
}

export function clearHint() {
  shownHint?.remove();
}

/**
 * Formats 65.27 as "1:05.3", or with two decimals as "1:05.27".
 * @param {number} time
 */
export function formatTime(time, decimals = 1) {
  const rounded = Number(time.toFixed(decimals));
  const seconds = (rounded % 60).toFixed(decimals);
  const width = decimals > 0 ? decimals + 3 : 2;
  return `${Math.floor(rounded / 60)}:${seconds.padStart(width, "0")}`;
}

/**
 * @template T
 * @param {Iterable<T>} values
 */
export function unique(values) {
  return [...new Set(values)];
}
