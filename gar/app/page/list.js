// The list of events, grouped by rally. Only the groups that have changed are drawn again.

/** @import { Group } from "./filter.js" */
/** @import { Choice, MatchEvent, Rally } from "./types.js" */
import { choose, chooseDoubtful } from "./choosing.js";
import { byId, element, formatTime } from "./dom.js";
import { listed } from "./filter.js";
import { follow } from "./playback.js";
import { state, video, watch } from "./store.js";
import {
  colourOf,
  hasDoubt,
  isDoubtful,
  pointsText,
  scoutedText,
  teamName,
  verdictOf,
} from "./words.js";

/** @typedef {{choice: ?Choice, className: string, cells: string[][]}} Row Texts with classes. */

const list = byId("list");

/** @type {Map<string, {content: string, section: HTMLElement}>} */
let drawn = new Map();

/** @type {Group[]} */
let drawnGroups = [];

/** @type {?Choice} */
let revealed = null;

/**
 * @param {MatchEvent} event
 * @returns {Row}
 */
function eventRow(event) {
  const cells = [
    [formatTime(event.time), "quiet"],
    [event.label, ""],
    [scoutedText(event.scouted) || teamName(event.team), "fill quiet"],
    [verdictOf(event), isDoubtful(event) ? "doubtful" : "quiet"],
  ];
  return { choice: { kind: "event", id: event.id }, className: `event ${colourOf(event)}`, cells };
}

/**
 * @param {Rally} rally
 * @param {number} number
 * @returns {Row}
 */
function rallyRow(rally, number) {
  const { standing } = rally;
  const winner = standing ? teamName(standing.winner) : rally.state.winner;
  const cells = [
    [`Rally ${number}`, ""],
    [winner ? `Won by ${winner}` : "", "fill"],
  ];
  if (hasDoubt(rally)) cells.push([winner ? "check" : "no winner", "doubtful"]);
  if (standing) cells.push([`Set ${standing.set_number}, ${pointsText(standing)}`, ""]);
  return { choice: { kind: "rally", id: rally.id }, className: "heading", cells };
}

/** @param {Group} group */
function rowsOf({ rally, number, events }) {
  const rows = events.map(eventRow);
  const server = scoutedText(rally?.scouted ?? null);
  if (rally?.state.serve && server) {
    const time = [formatTime(rally.state.serve.time), "quiet"];
    const cells = [time, ["serve", ""], [server, "fill quiet"]];
    rows.unshift({ choice: null, className: "serve", cells });
  }
  if (rally) return [rallyRow(rally, number), ...rows];
  if (state.match.rallies.length === 0) return rows;
  return [{ choice: null, className: "heading", cells: [["Between rallies", "quiet"]] }, ...rows];
}

/** @param {Row} row */
function rowElement({ choice, className, cells }) {
  const spans = cells.map(([text, className]) => element("span", { className }, text));
  if (choice === null) return element("div", { className }, ...spans);
  const id = `${choice.kind}-${choice.id}`;
  const onclick = () => {
    choose(choice);
    revealed = state.choice; // it is under the pointer, and must stay there
  };
  return element("button", { type: "button", tabIndex: -1, id, className, onclick }, ...spans);
}

function showGroups() {
  if (drawnGroups === listed()) return;
  drawnGroups = listed();

  const earlier = drawn;
  drawn = new Map();
  for (const group of drawnGroups) {
    const rows = rowsOf(group);
    const content = JSON.stringify(rows);
    const section = earlier.get(group.key)?.section ?? element("section", {});
    if (earlier.get(group.key)?.content !== content) {
      section.style.setProperty("--rows", String(rows.length));
      section.replaceChildren(...rows.map(rowElement));
    }
    drawn.set(group.key, { content, section });
  }

  const sections = [...drawn.values()].map(({ section }) => section);
  const isInOrder = sections.every((section, index) => list.children[index] === section);
  if (!isInOrder || sections.length !== list.children.length) list.replaceChildren(...sections);
}

/**
 * Gives a class to one row alone, and returns that row.
 * @param {string} className
 * @param {?Choice} [choice]
 */
function mark(className, choice) {
  const row = choice ? document.getElementById(`${choice.kind}-${choice.id}`) : null;
  const marked = list.querySelector(`.${className}`);
  if (marked === row) return row;
  marked?.classList.remove(className);
  row?.classList.add(className);
  return row;
}

function showList() {
  showGroups();
  const row = mark("chosen", state.choice);
  if (state.choice !== revealed) row?.scrollIntoView({ block: "nearest" });
  revealed = state.choice;
}

/** @param {number} time */
function followPlayback(time) {
  const hasBegun = (/** @type {{time: number}} */ row) => row.time <= time + 0.001;
  const group = listed().findLast(({ rows }) => hasBegun(rows[0]));
  const earlier = list.querySelector(".playing");
  const row = mark("playing", group?.rows.findLast(hasBegun));
  const isPointedAt = list.matches(":hover") && matchMedia("(hover: hover)").matches;
  const block = video.paused ? "nearest" : "center";
  if (row !== earlier && !isPointedAt) row?.scrollIntoView({ block });
}

export function setUpList() {
  list.tabIndex = 0;
  list.role = "group";
  list.ariaLabel = "Events. Up and Down choose one.";
  byId("next-doubtful").onclick = chooseDoubtful;
  watch(showList);
  follow(followPlayback);
}
