// Labels, sides, teams, the score and edits, in words.

/** @import { Edit, EventState, MatchEvent, Rally, RallyState, Scouted, Standing } from "./types.js" */
import { formatTime, unique } from "./dom.js";
import { report, state } from "./store.js";

/** @type {Record<string, string>} */
export const OPPOSITE = { left: "right", right: "left", near: "far", far: "near" };

const FIRST_SIDES = ["left", "near"];

/** An event that the model is less sure of than this is worth a look. */
const DOUBTFUL_BELOW = 0.8;

/** @param {string} label */
export function sideOf(label) {
  return state.match.labels.find(({ name }) => name === label)?.side ?? null;
}

/**
 * Returns a label without its side, in words: "left_high_five" gives "high five".
 * @param {string} label
 */
export function activityOf(label) {
  const side = sideOf(label);
  const words = label.split("_").filter((word) => word !== side);
  return words.join(" ");
}

export function activities() {
  return unique(state.match.labels.map(({ name }) => activityOf(name)));
}

/**
 * Returns the label of an activity, on this side if there is such a label.
 * @param {string} activity
 * @param {?string} side
 */
export function labelFor(activity, side) {
  const labels = state.match.labels.filter(({ name }) => activityOf(name) === activity);
  return (labels.find((label) => label.side === side) ?? labels[0]).name;
}

/**
 * Returns the two sides of a rally's view, the left or the near one first.
 * @param {Rally} [rally]
 */
export function sidesOf(rally) {
  const known = rally?.state.serve?.side ?? rally?.state.winner;
  const isEnd = known ? ["near", "far"].includes(known) : report.view === "end";
  return isEnd ? ["near", "far"] : ["left", "right"];
}

/** @param {?number} team */
export function teamName(team) {
  return team === null ? "" : (state.match.teams?.names[team] ?? "");
}

/**
 * Returns who stands on a side in a rally, such as "left: Lions".
 * @param {string} side
 * @param {Rally} rally
 */
export function nameOfSide(side, { standing }) {
  if (standing === null) return side;
  const team = FIRST_SIDES.includes(side) ? standing.left_team : 1 - standing.left_team;
  return `${side}: ${teamName(team)}`;
}

/**
 * Returns the class that gives an event its team's colour, or else its side's.
 * @param {MatchEvent} event
 */
export function colourOf(event) {
  const side = sideOf(event.label);
  if (side === null) return "";
  return `team-${event.team ?? Number(!FIRST_SIDES.includes(side))}`;
}

/** @param {Standing} standing */
export function pointsText(standing) {
  return standing.points.join("–") + (standing.is_sure ? "" : "?");
}

/** @param {MatchEvent} event */
export function isDoubtful(event) {
  return !event.checked && event.confidence < DOUBTFUL_BELOW;
}

/** @param {Rally} rally */
export function hasDoubt(rally) {
  return Boolean(rally.standing?.doubt);
}

/** @param {?Scouted} scouted */
export function scoutedText(scouted) {
  return [scouted?.player, scouted?.grade].filter(Boolean).join(" ");
}

/**
 * Returns the model's confidence, or else what the analyst has done.
 * @param {MatchEvent} event
 */
export function verdictOf(event) {
  if (!event.checked) return `${Math.round(100 * event.confidence)}%`;
  if (event.predicted === null) return "added";
  return event.predicted === event.label ? "checked" : "corrected";
}

/** @param {EventState | RallyState} thing */
export function nameOf(thing) {
  if ("label" in thing) return `${thing.label} at ${formatTime(thing.time)}`;
  return `the rally at ${formatTime(thing.start)}`;
}

/**
 * Says what an edit does, such as "removing left_set at 0:15.0".
 * @param {Edit} edit
 */
export function titleOf({ kind, before, after }) {
  if (kind === "teams") return "changing the teams";
  const was = before && nameOf(before);
  const is = after && nameOf(after);
  if (was === null) return `adding ${is}`;
  if (is === null) return `removing ${was}`;
  if (was !== is) return `changing ${was} to ${is}`;
  if (kind === "event") return `${before?.time === after?.time ? "confirming" : "moving"} ${was}`;
  return `changing ${before?.winner === after?.winner ? "" : "the winner of "}${was}`;
}
