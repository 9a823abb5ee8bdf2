// What the page shows, and who wants to know when that changes.

/** @import { Choice, Doubt, Filter, Match, Report } from "./types.js" */
import { byId } from "./dom.js";

const data = JSON.parse(byId("data").textContent ?? "");

/** @type {Report} */
export const report = data.report;

export const video = byId("video", HTMLVideoElement);

/** @type {Filter} */
export const NO_FILTER = {
  activity: "",
  team: "",
  side: "",
  player: "",
  grade: "",
  doubtful: false,
  figure: null,
};

export const state = {
  /** @type {Match} */
  match: data.match,
  /** @type {?Choice} */
  choice: null,
  /** @type {?Doubt} Where D has got to. */
  lastDoubt: null,
  filter: NO_FILTER,
  panel: "events",
};

/** @type {(() => void)[]} */
const listeners = [];

/**
 * Calls a function now, and after every update.
 * @param {() => void} listener
 */
export function watch(listener) {
  listeners.push(listener);
  listener();
}

/** A button that is redrawn or moved while it is pressed loses its click, so drawing waits. */
let isPressed = false;

/** @param {Partial<typeof state>} changes */
export function update(changes) {
  Object.assign(state, changes);
  if (!isPressed) for (const listener of listeners) listener();
}

function release() {
  isPressed = false;
  update({});
}

document.onmousedown = ({ target, button }) => {
  isPressed = button === 0 && target instanceof Element && target.closest("button") !== null;
};
document.onmouseup = document.oncontextmenu = () => {
  if (isPressed) setTimeout(release); // the click comes first
};

/** @param {string} id */
export function eventById(id) {
  return state.match.events.find((event) => event.id === id);
}

/** @param {?string} id */
export function rallyById(id) {
  return state.match.rallies.find((rally) => rally.id === id);
}

export function chosenEvent() {
  return state.choice?.kind === "event" ? eventById(state.choice.id) : undefined;
}

export function chosenRally() {
  return state.choice?.kind === "rally" ? rallyById(state.choice.id) : undefined;
}

/** @param {number} time */
export function rallyAt(time, rallies = state.match.rallies) {
  return rallies.findLast(({ state }) => state.start <= time && time <= state.end);
}
