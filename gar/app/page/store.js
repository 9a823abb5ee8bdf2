// What the page shows, and who wants to know when that changes.

/** @import { Choice, Figure, Match, Report } from "./types.js" */
import { byId } from "./dom.js";

const data = JSON.parse(byId("data").textContent ?? "");

/** @type {Report} */
export const report = data.report;

export const video = byId("video", HTMLVideoElement);

export const state = {
  /** @type {Match} */
  match: data.match,
  /** @type {?Choice} */
  choice: null,
  filter: { activity: "", team: "", doubtful: false, figure: /** @type {?Figure} */ (null) },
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

/** @param {Partial<typeof state>} changes */
export function update(changes) {
  Object.assign(state, changes);
  for (const listener of listeners) listener();
}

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
export function rallyAt(time) {
  return state.match.rallies.find(({ state }) => state.start <= time && time <= state.end);
}
