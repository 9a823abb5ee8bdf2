// The panels, and the one with the figures. Each figure leads to its clips.

/** @import { Figure, Filter } from "./types.js" */
import { choose } from "./choosing.js";
import { button, byId, element, unique } from "./dom.js";
import { listedSpans, setFilter } from "./filter.js";
import { seek } from "./playback.js";
import { NO_FILTER, state, update, watch } from "./store.js";
import { activities, activityOf, pointsText, sideOf, teamName } from "./words.js";

/** @typedef {{title: string, text: string, clips: ?Partial<Filter>}} Cell */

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

/**
 * @param {Figure} figure
 * @param {string} heading
 */
function figureCell({ title, team, player, text, rallies, events }, heading) {
  const hasClips = rallies.length + events.length > 0;
  return { title: heading, text, clips: hasClips ? { figure: { title, team, player } } : null };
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

/** Returns each set's score, and a button to each rally at which it is in doubt. */
function setScores() {
  /** @type {Map<number, {score: string, doubts: HTMLElement[]}>} */
  const sets = new Map();
  for (const [index, { id, standing }] of state.match.rallies.entries()) {
    if (standing === null) continue;
    const doubts = sets.get(standing.set_number)?.doubts ?? [];
    sets.set(standing.set_number, { score: pointsText(standing), doubts });
    if (standing.doubt === null) continue;
    const link = button(`Rally ${index + 1}`, () => {
      update({ filter: NO_FILTER, panel: "events" });
      choose({ kind: "rally", id });
    });
    doubts.push(element("li", {}, link, ` ${standing.doubt}`));
  }
  const lines = [...sets].map(([number, { score, doubts }]) =>
    element(
      "div",
      {},
      element("strong", {}, `Set ${number}: ${score}`),
      element("ul", {}, ...doubts),
    ),
  );
  return element("div", { id: "sets" }, ...lines);
}

/**
 * Lays figures out with a row for each value of one key, and a column for each of another.
 * @param {string} caption
 * @param {Figure[]} figures
 * @param {(figure: Figure) => string} rowOf
 * @param {(figure: Figure) => string} columnOf
 */
function figureTable(caption, figures, rowOf, columnOf) {
  const rows = unique(figures.map(rowOf)).map((title) =>
    figures.filter((each) => rowOf(each) === title).map((each) => figureCell(each, title)),
  );
  return table(caption, unique(figures.map(columnOf)), rows);
}

function showFigures() {
  if (state.panel !== "figures") return;
  const panel = byId("figures");
  const { teams, figures, rallies } = state.match;
  panel.replaceChildren(countsTable());
  if (teams === null || rallies.length === 0) return;

  const titleOf = (/** @type {Figure} */ { title }) => title;
  const ofTeams = figures.filter(({ player }) => player === null);
  panel.prepend(
    setScores(),
    figureTable("Rallies", ofTeams, titleOf, ({ team }) => teamName(team)),
  );
  for (const [index, name] of teams.names.entries()) {
    const own = figures.filter(({ team, player }) => team === index && player !== null);
    if (own.length > 0) panel.append(figureTable(name, own, ({ player }) => player ?? "", titleOf));
  }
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
