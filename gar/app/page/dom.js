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
 * Fills a menu with pairs of a value and its text. One that has them already stays open.
 * @param {HTMLSelectElement} menu
 * @param {string[][]} choices
 * @param {string} chosen
 */
export function fillMenu(menu, choices, chosen) {
  const shown = [...menu.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(shown) !== JSON.stringify(choices)) {
    menu.replaceChildren(...choices.map(([value, text]) => element("option", { value }, text)));
  }
  menu.value = chosen;
}

/**
 * Fills a field, unless something is being typed into it.
 * @param {HTMLInputElement} field
 * @param {string} text
 */
export function fillField(field, text) {
  const isTyping = field === document.activeElement && field.value !== field.defaultValue;
  field.defaultValue = text;
  if (!isTyping) field.value = text;
}

/**
 * Shows a message until it is closed, above the others and in place of its twin.
 * @param {string} text
 * @param {...Node} controls
 */
export function notify(text, ...controls) {
  const notice = element("p", {}, element("span", {}, text), ...controls);
  notice.append(button("Close", () => notice.remove()));
  const notices = byId("notices");
  [...notices.children].find((each) => each.textContent === notice.textContent)?.remove();
  notices.prepend(notice);
  notices.scrollTop = 0;
  return notice;
}

/** @type {?HTMLElement} */
let shownHint = null;

/**
 * Shows a passing remark, until the next hint, choice or change.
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
 * Formats 65.27 as "1:05.3", or with two decimals as "1:05.27", and 3665.27 as "1:01:05.3".
 * @param {number} time
 */
export function formatTime(time, decimals = 1) {
  const rounded = Number(time.toFixed(decimals));
  const seconds = (rounded % 60).toFixed(decimals);
  const width = decimals > 0 ? decimals + 3 : 2;
  const minutes = String(Math.floor(rounded / 60) % 60);
  const hours = Math.floor(rounded / 3600);
  const start = hours > 0 ? `${hours}:${minutes.padStart(2, "0")}` : minutes;
  return `${start}:${seconds.padStart(width, "0")}`;
}

/**
 * Reads "1:01:05.3", "61:05.3" or "3665.3" as seconds. Anything else is NaN.
 * @param {string} text
 */
export function parseTime(text) {
  const time = text.trim().replace(",", ".");
  if (!/^\d+(:[0-5]?\d){0,2}(\.\d*)?$/.test(time)) return Number.NaN;
  const seconds = time.split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
  return Number(seconds.toFixed(3));
}

/**
 * @template T
 * @param {Iterable<T>} values
 */
export function unique(values) {
  return [...new Set(values)];
}
