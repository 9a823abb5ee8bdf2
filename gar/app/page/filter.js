// Which events and rallies are listed and played, and the controls that decide it.

/** @import { MatchEvent, Rally, Span } from "./types.js" */
import { byId, element, fillMenu, notify, unique } from "./dom.js";
import { post } from "./server.js";
import { report, state, update, watch } from "./store.js";
import { activities, activityOf, isDoubtful, lacksWinner, sideOf } from "./words.js";

/**
 * @typedef {object} Group A rally with its listed events, or some events outside any rally.
 * @property {string} key
 * @property {?Rally} rally
 * @property {number} number The rally's, counted from 1.
 * @property {MatchEvent[]} events
 * @property {{kind: "event" | "rally", id: string, time: number}[]} rows
 */

/** Events outside rallies are grouped by the minute, so that no group is slow to draw again. */
const GROUP_SECONDS = 60;

/** @type {{match?: object, filter?: object, groups: Group[], spans: Span[]}} */
let cache = { groups: [], spans: [] };

function picksEvents() {
  const { activity, team, doubtful, figure } = state.filter;
  return Boolean(activity || team || doubtful || figure?.events.length);
}

function listedEvents() {
  const { activity, team, doubtful, figure } = state.filter;
  const ids = new Set(figure?.events);
  const rallies = new Set(figure?.rallies);
  return state.match.events.filter(
    (event) =>
      (!activity || activityOf(event.label) === activity) &&
      (!team || String(event.team ?? sideOf(event.label)) === team) &&
      (!doubtful || isDoubtful(event)) &&
      (!figure || ids.has(event.id) || rallies.has(event.rally ?? "")),
  );
}

/** @param {Rally} rally */
function isListedEvenIfEmpty(rally) {
  const { activity, team, doubtful, figure } = state.filter;
  if (activity || team || (doubtful && !lacksWinner(rally))) return false;
  return !figure || figure.rallies.includes(rally.id);
}

function makeGroups() {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  for (const [index, rally] of state.match.rallies.entries()) {
    const key = `rally-${rally.id}`;
    /** @type {Group["rows"]} */
    const rows = [{ kind: "rally", id: rally.id, time: rally.state.start }];
    groups.set(key, { key, rally, number: index + 1, events: [], rows });
  }

  for (const event of listedEvents()) {
    const key = event.rally ? `rally-${event.rally}` : keyOutsideRallies(event.time);
    const group = groups.get(key) ?? { key, rally: null, number: 0, events: [], rows: [] };
    group.events.push(event);
    group.rows.push({ kind: "event", id: event.id, time: event.time });
    groups.set(key, group);
  }
  return [...groups.values()]
    .filter(({ rally, events }) => events.length > 0 || (rally && isListedEvenIfEmpty(rally)))
    .sort((first, second) => first.rows[0].time - second.rows[0].time);
}

/** @param {number} time */
function keyOutsideRallies(time) {
  const nextRally = state.match.rallies.findIndex((rally) => rally.state.start > time);
  return `break-${nextRally}-${Math.floor(time / GROUP_SECONDS)}`;
}

/**
 * Returns whole rallies, or a clip around each event if the filter picks single ones.
 * @param {Group[]} groups
 */
function makeSpans(groups) {
  /** @type {Span[]} */
  const spans = [];
  const add = (/** @type {number} */ start, /** @type {number} */ end) => {
    const last = spans.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], Math.min(end, report.duration));
    else spans.push([Math.max(start, 0), Math.min(end, report.duration)]);
  };
  for (const { rally, events } of groups) {
    if (rally && !(picksEvents() && events.length > 0)) add(rally.state.start, rally.state.end);
    else for (const { time } of events) add(time - report.clip.before, time + report.clip.after);
  }
  return spans;
}

function current() {
  const { match, filter } = state;
  if (cache.match !== match || cache.filter !== filter) {
    const groups = makeGroups();
    cache = { match, filter, groups, spans: makeSpans(groups) };
  }
  return cache;
}

export function listed() {
  return current().groups;
}

/** Returns the parts of the video that the list stands for. */
export function listedSpans() {
  return current().spans;
}

/** @param {Partial<typeof state.filter>} changes */
function setFilter(changes) {
  update({ filter: { ...state.filter, ...changes } });
}

async function makeReel() {
  const control = byId("reel", HTMLButtonElement);
  if (listedSpans().length === 0) return void notify("The list is empty, so it makes no reel.");
  control.disabled = true;
  const waiting = notify("Cutting the reel. You can go on meanwhile.");
  const answer = await post("/api/reel", { spans: listedSpans() });
  waiting.remove();
  control.disabled = false;
  if (answer === null) return;
  const link = element("a", { href: answer.name, target: "_blank" }, answer.name);
  notify("The reel is in the results folder:", link);
}

function teamChoices() {
  const { teams, labels } = state.match;
  if (teams) return teams.names.map((name, team) => [String(team), name]);
  return unique(labels.flatMap(({ side }) => side ?? [])).map((side) => [side, side]);
}

function showFilter() {
  const { activity, team, doubtful, figure } = state.filter;
  const activityChoices = [["", "All events"], ...activities().map((name) => [name, name])];
  fillMenu(byId("filter-activity", HTMLSelectElement), activityChoices, activity);
  const teamMenu = byId("filter-team", HTMLSelectElement);
  fillMenu(teamMenu, [["", "Both teams"], ...teamChoices()], team);
  teamMenu.hidden = teamMenu.length === 1;
  byId("filter-doubtful", HTMLInputElement).checked = doubtful;
  byId("filter-figure").hidden = figure === null;
  byId("filter-figure").textContent = figure ? `Only ${figure.title.toLowerCase()} ✕` : "";

  const count = listed().reduce((sum, group) => sum + group.events.length, 0);
  byId("count").textContent = `${count} of ${state.match.events.length} events`;
}

export function setUpFilter() {
  const activityMenu = byId("filter-activity", HTMLSelectElement);
  const teamMenu = byId("filter-team", HTMLSelectElement);
  const doubtfulBox = byId("filter-doubtful", HTMLInputElement);
  activityMenu.onchange = () => setFilter({ activity: activityMenu.value });
  teamMenu.onchange = () => setFilter({ team: teamMenu.value });
  doubtfulBox.onchange = () => setFilter({ doubtful: doubtfulBox.checked });
  byId("filter-figure").onclick = () => setFilter({ figure: null });
  byId("reel").onclick = makeReel;
  watch(showFilter);
}
