// The panels, and the one with the figures. Each figure leads to its clips.

/** @import { Figure } from "./types.js" */
import { button, byId, element, unique } from "./dom.js";
import { listedSpans } from "./filter.js";
import { seek } from "./playback.js";
import { state, update, watch } from "./store.js";
import { activities, activityOf, pointsText, sideOf } from "./words.js";

const UNSURE = "a ? means that a rally's winner is not known";

const tabs = [...document.querySelectorAll("nav button")].filter(
  (tab) => tab instanceof HTMLElement,
);

/** @param {string} [name] */
function showPanel(name) {
  for (const tab of tabs) {
    tab.ariaPressed = String(tab.dataset.panel === name);
    byId(tab.dataset.panel ?? "").hidden = tab.dataset.panel !== name;
  }
  showFigures();
}

/** @param {Figure} figure */
function showClips(figure) {
  update({ filter: { activity: "", team: "", doubtful: false, figure } });
  showPanel("events");
  seek(listedSpans()[0][0]);
}

/**
 * @param {Figure} figure
 * @param {string} column
 */
function figureCell(figure, column) {
  const hasClips = figure.rallies.length + figure.events.length > 0;
  const ariaLabel = `${figure.title}, ${column}: ${figure.text}. Show the clips.`;
  const content = hasClips
    ? button(figure.text, () => showClips(figure), { ariaLabel })
    : figure.text;
  return element("td", {}, content);
}

/**
 * @param {string} caption
 * @param {string[]} columns
 * @param {Figure[][]} rows
 */
function table(caption, columns, rows) {
  const heading = (/** @type {string} */ text) => element("th", {}, text);
  const lines = rows.map((figures) => {
    const cells = figures.map((figure, index) => figureCell(figure, columns[index]));
    return element("tr", {}, heading(figures[0].title), ...cells);
  });
  const header = element("tr", {}, element("td", {}), ...columns.map(heading));
  return element("table", {}, element("caption", {}, caption), header, ...lines);
}

/** Counts each activity for each team, or for each side where there are no teams. */
function countsTable() {
  const { teams, labels, events } = state.match;
  const owners = teams ? [0, 1] : unique(labels.map(({ side }) => side));
  const rows = activities().map((title) =>
    owners.map((owner) => {
      const own = events.filter((event) => (teams ? event.team : sideOf(event.label)) === owner);
      const ids = own.filter((event) => activityOf(event.label) === title).map(({ id }) => id);
      return { title, team: null, text: String(ids.length), rallies: [], events: ids };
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
  const panel = byId("figures");
  if (panel.hidden) return;
  const { teams, figures, rallies } = state.match;
  panel.replaceChildren(countsTable());
  if (teams === null || rallies.length === 0) return;

  const titles = unique(figures.map(({ title }) => title));
  const rows = titles.map((title) => figures.filter((figure) => figure.title === title));
  panel.prepend(setScores(), table("Rallies", teams.names, rows));
}

export function setUpPanels() {
  for (const tab of tabs) tab.onclick = () => showPanel(tab.dataset.panel);
  watch(showFigures);
}
