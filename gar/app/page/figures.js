// The panels, and the one with the figures. Each figure leads to its clips.

/** @import { Figure, Filter } from "./types.js" */
import { button, byId, element, unique } from "./dom.js";
import { listedSpans, setFilter } from "./filter.js";
import { seek } from "./playback.js";
import { NO_FILTER, state, update, watch } from "./store.js";
import { activities, activityOf, pointsText, sideOf } from "./words.js";

/** @typedef {{title: string, text: string, clips: ?Partial<Filter>}} Cell */

const UNSURE = "a ? means that a rally's winner is not known";

/** @param {Partial<Filter>} clips */
function showClips(clips) {
  setFilter({ ...NO_FILTER, ...clips });
  update({ panel: "events" });
  const [first] = listedSpans();
  if (first) seek(first[0]);
}

/**
 * @param {Cell} cell
 * @param {string} column
 */
function cellElement({ title, text, clips }, column) {
  const ariaLabel = `${title}, ${column}: ${text}. Show the clips.`;
  return element("td", {}, clips ? button(text, () => showClips(clips), { ariaLabel }) : text);
}

/**
 * @param {string} caption
 * @param {string[]} columns
 * @param {Cell[][]} rows
 */
function table(caption, columns, rows) {
  const heading = (/** @type {string} */ text) => element("th", {}, text);
  const lines = rows.map((row) => {
    const cells = row.map((cell, index) => cellElement(cell, columns[index]));
    return element("tr", {}, heading(row[0].title), ...cells);
  });
  const header = element("tr", {}, element("td", {}), ...columns.map(heading));
  return element("table", {}, element("caption", {}, caption), header, ...lines);
}

/** @param {Figure} figure */
function figureCell({ title, team, text, rallies, events }) {
  const hasClips = rallies.length + events.length > 0;
  return { title, text, clips: hasClips ? { figure: { title, team } } : null };
}

/** Counts each activity for each team, or for each side where there are no teams. */
function countsTable() {
  const { teams, labels, events } = state.match;
  const owners = teams ? [0, 1] : unique(labels.map(({ side }) => side));
  const rows = activities().map((activity) =>
    owners.map((owner) => {
      const own = events.filter((event) => (teams ? event.team : sideOf(event.label)) === owner);
      const count = own.filter((event) => activityOf(event.label) === activity).length;
      const clips = { activity, [teams ? "team" : "side"]: String(owner ?? "") };
      return { title: activity, text: String(count), clips: count > 0 ? clips : null };
    }),
  );
  return table("Events", teams?.names ?? owners.map((side) => String(side ?? "count")), rows);
}

function setScores() {
  const standings = state.match.rallies.flatMap(({ standing }) => standing ?? []);
  const last = standings.filter(
    (each, index) => standings[index + 1]?.set_number !== each.set_number,
  );
  const text = last.map((each) => `Set ${each.set_number}: ${pointsText(each)}`).join(", ");
  const isSure = standings.every((standing) => standing.is_sure);
  return element("p", { id: "sets" }, isSure ? text : `${text} (${UNSURE})`);
}

function showFigures() {
  if (state.panel !== "figures") return;
  const panel = byId("figures");
  const { teams, figures, rallies } = state.match;
  panel.replaceChildren(countsTable());
  if (teams === null || rallies.length === 0) return;

  const titles = unique(figures.map(({ title }) => title));
  const cells = figures.map(figureCell);
  const rows = titles.map((title) => cells.filter((cell) => cell.title === title));
  panel.prepend(setScores(), table("Rallies", teams.names, rows));
}

export function setUpPanels() {
  for (const tab of byId("tabs").querySelectorAll("button")) {
    const panel = tab.dataset.panel ?? "";
    tab.onclick = () => update({ panel });
    watch(() => {
      tab.ariaPressed = String(panel === state.panel);
      byId(panel).hidden = panel !== state.panel;
    });
  }
  watch(showFigures);
}
