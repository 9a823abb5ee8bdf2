// What an analyst can do to the match, whether by key or by mouse.

/** @import { Choice, Edit, EventState, MatchEvent, Rally, RallyState } from "./types.js" */
import { choose } from "./choosing.js";
import { byId, formatTime, notify } from "./dom.js";
import { change } from "./history.js";
import { frameAt, now } from "./playback.js";
import {
  chosenEvent,
  chosenRally,
  NO_FILTER,
  rallyAt,
  rallyById,
  report,
  state,
  update,
  video,
} from "./store.js";
import { activities, activityOf, labelFor, nameOf, OPPOSITE, sideOf, sidesOf } from "./words.js";

// In seconds.
const BEFORE_SERVE = 1;
const AFTER_TOUCH = 1.5;
const SHORTEST_RALLY = 4;
const TOUCH_REACH = 10; // a rally grows to hold a touch so soon after it, if no other is nearer
const SERVE_REACH = 4; // a serve so near to a rally that has none belongs to it

function newId() {
  return `a-${crypto.randomUUID()}`;
}

/**
 * @param {MatchEvent} event
 * @param {?Partial<EventState>} changes With null, the event is removed.
 * @returns {Edit}
 */
function eventEdit({ id, time, label, checked }, changes) {
  const before = { time, label, checked };
  return { kind: "event", id, before, after: changes && { ...before, checked: true, ...changes } };
}

/**
 * @param {Rally} rally
 * @param {?Partial<RallyState>} changes With null, the rally is removed.
 * @returns {Edit}
 */
function rallyEdit({ id, state: before }, changes) {
  return { kind: "rally", id, before, after: changes && { ...before, checked: true, ...changes } };
}

/**
 * Returns a span around a moment, cut short at the video's ends and at the rallies beside it.
 * @param {number} time
 * @param {number} before
 * @param {number} after
 * @param {Rally} [own] A rally that is no obstacle.
 */
function roomAround(time, before, after, own) {
  const others = state.match.rallies.filter((rally) => rally !== own);
  const earliest = others.findLast((rally) => rally.state.end <= time)?.state.end ?? 0;
  const latest = others.find((rally) => rally.state.start > time)?.state.start ?? report.duration;
  const start = Math.max(Number((time - before).toFixed(3)), earliest);
  const end = Math.min(Number((time + after).toFixed(3)), latest);
  return { start, end };
}

/**
 * Returns the edit, if one is needed, that makes a rally last until after a touch.
 * @param {number} time
 */
function growthFor(time) {
  const rally = state.match.rallies.findLast((each) => each.state.start <= time);
  if (rally === undefined || time > rally.state.end + TOUCH_REACH) return [];
  const next = state.match.rallies.find((each) => each.state.start > time);
  if (next && next.state.start - time < time - rally.state.end) return [];
  const { end } = roomAround(time, 0, AFTER_TOUCH, rally);
  return end > rally.state.end ? [rallyEdit(rally, { end, checked: rally.state.checked })] : [];
}

/** @param {Partial<RallyState>} changes For the chosen rally, or that of the chosen event. */
export function changeRally(changes) {
  const rally = rallyOfChoice();
  if (rally) change(rallyEdit(rally, changes));
}

function rallyOfChoice() {
  return chosenRally() ?? rallyById(chosenEvent()?.rally ?? null);
}

/** @param {?string} activity */
export function setActivity(activity) {
  const event = chosenEvent();
  if (!event || !activity) return;
  change(eventEdit(event, { label: labelFor(activity, sideOf(event.label)) }));
}

/** @param {?string} side Of the chosen event, or of the chosen rally's serve. */
export function setSide(side) {
  const event = chosenEvent();
  if (event) change(eventEdit(event, { label: labelFor(activityOf(event.label), side) }));
  const rally = chosenRally()?.state;
  if (rally === undefined) return;
  const time = rally.serve?.time ?? Math.min(rally.start + BEFORE_SERVE, rally.end);
  changeRally({ serve: side ? { time, side } : null });
}

export function swapSide() {
  const event = chosenEvent();
  const side = event ? sideOf(event.label) : chosenRally()?.state.serve?.side;
  if (side) setSide(OPPOSITE[side]);
}

/** @param {number} time */
export function moveTo(time) {
  const event = chosenEvent();
  if (event === undefined) return;
  const staysInItsRally = rallyAt(time)?.id === event.rally;
  change(eventEdit(event, { time }), ...(staysInItsRally ? [] : growthFor(time)));
  choose({ kind: "event", id: event.id });
}

export function confirm() {
  const event = chosenEvent();
  if (event) change(eventEdit(event, {}));
}

export function nextWinner() {
  const rally = rallyOfChoice();
  if (rally === undefined) return;
  /** @type {(?string)[]} A scouted rally always has a winner. */
  const winners = state.match.is_scouted ? sidesOf(rally) : [null, ...sidesOf(rally)];
  const next = (winners.indexOf(rally.state.winner) + 1) % winners.length;
  changeRally({ winner: winners[next] });
}

/** Removes the chosen event, or the chosen rally with its events. */
export function remove() {
  const event = chosenEvent();
  if (event) change(eventEdit(event, null));
  const rally = chosenRally();
  if (rally === undefined) return;
  const events = state.match.events.filter((each) => each.rally === rally.id);
  change(rallyEdit(rally, null), ...events.map((each) => eventEdit(each, null)));
}

/** Adds an event at the playhead, on the side of the one before it or else of the receivers. */
export function addEvent() {
  const time = now();
  const { events, rallies } = state.match;
  const taken = events.find((event) => frameAt(event.time) === frameAt(time));
  if (taken) {
    notify(`Not added: the frame has an event already, ${nameOf(taken)}. Step a frame on first.`);
    return choose({ kind: "event", id: taken.id });
  }

  const last = events.findLast((event) => event.time < time);
  const serve = rallies.findLast((rally) => rally.state.start <= time)?.state.serve;
  const followsServe = serve && serve.time > (last?.time ?? -1);
  const side = followsServe ? OPPOSITE[serve.side] : sideOf(last?.label ?? "");
  const after = { time, label: labelFor(activities()[0], side), checked: true };
  const id = newId();
  change({ kind: "event", id, before: null, after }, ...growthFor(time));
  reveal({ kind: "event", id });
}

/**
 * Adds a rally at the playhead. Play would skip its touches, so it stops skipping breaks.
 * @param {RallyState["serve"]} serve
 */
export function addRally(serve = null) {
  const time = now();
  const taken = rallyAt(time);
  if (taken) return void notify(`Not added: ${formatTime(time)} is in ${nameOf(taken.state)}.`);

  const span = roomAround(time, serve ? BEFORE_SERVE : 0, SHORTEST_RALLY);
  const flags = { opens_set: false, swaps_ends: false, checked: true };
  const after = { ...span, serve, winner: null, ...flags };
  const id = newId();
  change({ kind: "rally", id, before: null, after });
  byId("skip", HTMLInputElement).checked = false;
  reveal({ kind: "rally", id });
}

/** Puts a rally's serve at the playhead, and adds the rally if there is none. */
export function markServe() {
  const time = now();
  const { rallies } = state.match;
  const awaitsServe = (/** @type {Rally} */ { state: { start, serve } }) =>
    serve === null && start - SERVE_REACH <= time && time <= start + SHORTEST_RALLY + SERVE_REACH;
  const rally = rallyAt(time) ?? rallies.findLast(awaitsServe);
  const previous = rallies.findLast((each) => each !== rally && each.state.end <= time);
  const side = rally?.state.serve?.side ?? previous?.state.winner ?? sidesOf(rally)[0];
  const serve = { time, side };
  if (rally === undefined) return addRally(serve);

  const room = roomAround(time, 0, AFTER_TOUCH, rally);
  const start = Math.min(rally.state.start, room.start);
  const end = Math.max(rally.state.end, room.end);
  change(rallyEdit(rally, { start, end, serve }));
  reveal({ kind: "rally", id: rally.id });
}

/**
 * Chooses what was just made at the playhead, which no filter may hide.
 * @param {Choice} choice
 */
function reveal(choice) {
  video.pause();
  update({ filter: NO_FILTER, choice });
}
