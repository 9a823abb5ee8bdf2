// What an analyst can do to the match, whether by key or by mouse.

/** @import { Choice, Edit, MatchEvent, Rally, RallyState } from "./types.js" */
import { hint } from "./dom.js";
import { listed } from "./filter.js";
import { seek } from "./playback.js";
import { change } from "./server.js";
import {
  chosenEvent,
  eventById,
  rallyAt,
  rallyById,
  report,
  state,
  update,
  video,
} from "./store.js";
import {
  activities,
  activityOf,
  isDoubtful,
  labelFor,
  lacksWinner,
  OPPOSITE,
  sideOf,
  sidesOf,
} from "./words.js";

const ADDED_RALLY_SECONDS = 8;

/** Returns the playhead's time, to the millisecond. */
export function now() {
  return Math.min(Number(video.currentTime.toFixed(3)), report.duration);
}

function newId() {
  return `a-${crypto.randomUUID()}`;
}

/**
 * Chooses an event or a rally, and goes to its moment.
 * @param {Choice} choice
 */
export function choose(choice) {
  const time = eventTime(choice) ?? rallyById(choice.id)?.state.start;
  if (time === undefined) return;
  video.pause();
  seek(time);
  update({ choice });
}

/** @param {Choice} choice */
function eventTime(choice) {
  return choice.kind === "event" ? eventById(choice.id)?.time : undefined;
}

/**
 * Chooses the next row of the list, or the one before.
 * @param {1 | -1} step
 */
export function chooseNext(step) {
  const rows = listed().flatMap((group) => group.rows);
  const { choice } = state;
  const index = rows.findIndex((row) => row.kind === choice?.kind && row.id === choice.id);
  const later = rows.find((row) => row.time >= now());
  const earlier = rows.findLast((row) => row.time <= now());
  const next = index >= 0 ? rows[index + step] : step > 0 ? later : earlier;
  if (next) choose({ kind: next.kind, id: next.id });
}

/** Goes through the doubtful events from the least sure, and then the rallies with no winner. */
export function chooseDoubtful() {
  const events = state.match.events.filter(isDoubtful);
  events.sort((first, second) => first.confidence - second.confidence);
  /** @type {Choice[]} */
  const choices = events.map(({ id }) => ({ kind: "event", id }));
  for (const { id } of state.match.rallies.filter(lacksWinner)) choices.push({ kind: "rally", id });

  const { choice } = state;
  const index = choices.findIndex(({ kind, id }) => kind === choice?.kind && id === choice.id);
  if (choices.length === 0) hint("Nothing doubtful is left.");
  else choose(choices[(index + 1) % choices.length]);
}

/**
 * @param {MatchEvent} event
 * @param {?{time?: number, label?: string}} changes With null, the event is removed.
 * @returns {Edit}
 */
function eventEdit({ id, time, label, checked }, changes) {
  const before = { time, label, checked };
  return { kind: "event", id, before, after: changes && { ...before, ...changes, checked: true } };
}

/**
 * @param {Rally} rally
 * @param {?Partial<RallyState>} changes With null, the rally is removed.
 * @returns {Edit}
 */
function rallyEdit({ id, state: before }, changes) {
  return { kind: "rally", id, before, after: changes && { ...before, ...changes, checked: true } };
}

/** @param {(event: MatchEvent) => ?{time?: number, label?: string}} changesOf */
export function changeEvent(changesOf) {
  const id = chosenEvent()?.id ?? "";
  change(() => {
    const event = eventById(id);
    return event ? [eventEdit(event, changesOf(event))] : [];
  });
}

/**
 * Changes the chosen rally, or that of the chosen event.
 * @param {(rally: Rally) => Partial<RallyState>} changesOf
 */
export function changeRally(changesOf) {
  const id = state.choice?.kind === "rally" ? state.choice.id : (chosenEvent()?.rally ?? null);
  change(() => {
    const rally = rallyById(id);
    return rally ? [rallyEdit(rally, changesOf(rally))] : [];
  });
}

/** @param {number} index */
export function setActivity(index) {
  const activity = activities()[index];
  if (activity) changeEvent((event) => ({ label: labelFor(activity, sideOf(event.label)) }));
}

export function swapSide() {
  changeEvent(({ label }) => {
    const side = sideOf(label);
    return side ? { label: labelFor(activityOf(label), OPPOSITE[side]) } : {};
  });
}

export function moveHere() {
  const time = now();
  changeEvent(() => ({ time }));
}

export function confirm() {
  changeEvent(() => ({}));
}

export function nextWinner() {
  changeRally((rally) => {
    const winners = [null, ...sidesOf(rally)];
    return { winner: winners[(winners.indexOf(rally.state.winner) + 1) % winners.length] };
  });
}

/** Removes the chosen event, or the chosen rally with its events. */
export function remove() {
  const { choice } = state;
  if (choice?.kind !== "rally") return changeEvent(() => null);
  change(() => {
    const rally = rallyById(choice.id);
    const events = state.match.events.filter((event) => event.rally === choice.id);
    return rally ? [rallyEdit(rally, null), ...events.map((event) => eventEdit(event, null))] : [];
  });
}

/** Adds an event at the playhead, on the side of the one before it. */
export function addEvent() {
  const time = now();
  const isTaken = (/** @type {MatchEvent} */ event) =>
    Math.abs(event.time - time) < 0.5 / report.fps;
  const taken = state.match.events.find(isTaken);
  if (taken) {
    hint("This frame has an event already. Change it, or step a frame on to add another.");
    return choose({ kind: "event", id: taken.id });
  }

  const before = state.match.events.findLast((event) => event.time < time);
  const label = labelFor(activities()[0], before ? sideOf(before.label) : null);
  const id = newId();
  const after = { time, label, checked: true };
  change(
    () => [{ kind: "event", id, before: null, after }],
    () => reveal({ kind: "event", id }),
  );
}

/** Adds a rally that starts at the playhead. */
export function addRally() {
  const start = now();
  if (rallyAt(start)) return void hint("A rally is here already. End it earlier first.");

  const next = state.match.rallies.find((rally) => rally.state.start > start);
  const end = Math.min(start + ADDED_RALLY_SECONDS, next?.state.start ?? report.duration);
  const id = newId();
  const flags = { opens_set: false, swaps_ends: false, checked: true };
  const after = { start, end, serve: null, winner: null, ...flags };
  change(
    () => [{ kind: "rally", id, before: null, after }],
    () => reveal({ kind: "rally", id }),
  );
}

/**
 * Chooses something new, which no filter may hide.
 * @param {Choice} choice
 */
function reveal(choice) {
  update({ filter: { activity: "", team: "", doubtful: false, figure: null } });
  choose(choice);
}
