// Which events and rallies are listed and played, and the controls that decide it.

/** @import { Filter, MatchEvent, Rally, Scouted, Span } from "./types.js" */
import { byId, fillMenu, unique } from "./dom.js";
import { report, state, update, watch } from "./store.js";
import { activities, activityOf, hasDoubt, isDoubtful, sideOf, teamName } from "./words.js";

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

/** Returns the filter's figure as it stands now, since a correction changes what is behind it. */
function listedFigure() {
  const { figure } = state.filter;
  if (figure === null) return null;
  const { figures } = state.match;
  const { title, team, player } = figure;
  const found = figures.find(
    (own) => own.title === title && own.team === team && own.player === player,
  );
  return found ?? { rallies: /** @type {string[]} */ ([]), events: [] };
}

function picksEvents() {
  const { activity, team, side, player, grade, doubtful } = state.filter;
  const hasMenu = activity || team || side || player || grade;
  return Boolean(hasMenu || doubtful || listedFigure()?.events.length);
}

/**
 * Tells a player from one of the other team with the same number.
 * @param {?number | undefined} team
 * @param {?string | undefined} player
 */
function playerKey(team, player) {
  return `${team} ${player}`;
}

/**
 * Says whether a touch or a serve has the filter's player and grade.
 * @param {?Scouted} scouted
 * @param {?number | undefined} team
 */
function fitsScouted(scouted, team) {
  const { player, grade } = state.filter;
  const hasPlayer = !player || playerKey(team, scouted?.player) === player;
  return hasPlayer && (!grade || scouted?.grade === grade);
}

function listedEvents() {
  const { activity, team, side, doubtful } = state.filter;
  const figure = listedFigure();
  const ids = new Set(figure?.events);
  const rallies = new Set(figure?.rallies);
  return state.match.events.filter(
    (event) =>
      (!activity || activityOf(event.label) === activity) &&
      (!team || String(event.team) === team) &&
      (!side || sideOf(event.label) === side) &&
      fitsScouted(event.scouted, event.team) &&
      (!doubtful || isDoubtful(event)) &&
      (!figure || ids.has(event.id) || rallies.has(event.rally ?? "")),
  );
}

/**
 * Says whether a rally is listed for its own sake, and not only as the heading of its events.
 * @param {Rally} rally
 */
export function isListedItself(rally) {
  const { activity, team, side, doubtful } = state.filter;
  if (activity || team || side || (doubtful && !hasDoubt(rally))) return false;
  if (!fitsScouted(rally.scouted, rally.standing?.server)) return false;
  return listedFigure()?.rallies.includes(rally.id) ?? true;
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
    .filter(({ rally, events }) => events.length > 0 || (rally && isListedItself(rally)))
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

/** @param {Partial<Filter>} changes */
export function setFilter(changes) {
  update({ filter: { ...state.filter, ...changes }, lastDoubt: null });
}

/**
 * Sets up a menu of the filter, which is hidden while it has nothing to choose from.
 * @param {"activity" | "team" | "side" | "player" | "grade"} key
 * @param {string} all
 * @param {() => string[][]} choices
 */
function setUpMenu(key, all, choices) {
  const menu = byId(`filter-${key}`, HTMLSelectElement);
  menu.onchange = () => setFilter({ [key]: menu.value });
  watch(() => {
    fillMenu(menu, [["", all], ...choices()], state.filter[key]);
    menu.hidden = menu.length === 1;
  });
}

function playerChoices() {
  const ofPlayers = state.match.figures.filter(({ player }) => player !== null);
  const texts = ofPlayers.map(
    ({ team, player }) =>
      /** @type {const} */ ([playerKey(team, player), `${player} (${teamName(team)})`]),
  );
  return [...new Map(texts)].map(([key, text]) => [key, text]);
}

function showFilter() {
  const { doubtful, figure } = state.filter;
  byId("filter-doubtful", HTMLInputElement).checked = doubtful;
  byId("filter-figure").hidden = figure === null;
  const owner = figure?.player ? ` of ${figure.player}` : "";
  byId("filter-figure").textContent = figure ? `Only ${figure.title.toLowerCase()}${owner} ✕` : "";

  const count = listed().reduce((sum, group) => sum + group.events.length, 0);
  byId("count").textContent = `${count} of ${state.match.events.length} events`;
}

export function setUpFilter() {
  const teams = () => state.match.teams?.names ?? [];
  const sides = () => unique(state.match.labels.flatMap(({ side }) => side ?? []));
  setUpMenu("activity", "All events", () => activities().map((name) => [name, name]));
  setUpMenu("team", "Both teams", () => teams().map((name, team) => [String(team), name]));
  setUpMenu("side", "Both sides", () => sides().map((side) => [side, side]));
  setUpMenu("player", "All players", playerChoices);
  const grades = () => (state.match.is_scouted ? [..."#+!-/="] : []);
  setUpMenu("grade", "All grades", () => grades().map((grade) => [grade, grade]));

  const doubtfulBox = byId("filter-doubtful", HTMLInputElement);
  doubtfulBox.onchange = () => setFilter({ doubtful: doubtfulBox.checked });
  byId("filter-figure").onclick = () => setFilter({ figure: null });
  watch(showFilter);
}
