// The form for the teams, and the score in the page's header.

/** @import { Teams } from "./types.js" */
import { byId, fillField, fillMenu, notify } from "./dom.js";
import { change } from "./history.js";
import { follow } from "./playback.js";
import { report, state, video, watch } from "./store.js";
import { pointsText, sidesOf } from "./words.js";

const SIDE_WORDS = { left: "on the left", right: "on the right", near: "near", far: "far" };

/** @param {Partial<Teams>} changes */
function changeTeams(changes) {
  const before = state.match.teams;
  if (before) change({ kind: "teams", before, after: { ...before, ...changes } });
}

/**
 * Sets up the two teams' fields for one thing, such as their names.
 * @param {string} id
 * @param {"names" | "sets_before" | "points_before"} key
 */
function setUpPair(id, key) {
  for (const [team, word] of ["first", "second"].entries()) {
    const field = byId(`${word}-${id}`, HTMLInputElement);
    field.onchange = () => {
      /** @type {(string | number)[]} */
      const pair = [...(state.match.teams?.[key] ?? [])];
      pair[team] = field.type === "number" ? field.valueAsNumber : field.value.trim();
      changeTeams({ [key]: pair });
    };
    watch(() => fillField(field, String(state.match.teams?.[key][team] ?? "")));
  }
}

const sideMenu = byId("first-side", HTMLSelectElement);
const bestOfMenu = byId("best-of", HTMLSelectElement);
const rulesMenu = byId("rules", HTMLSelectElement);
const scoresField = byId("set-scores", HTMLInputElement);

function saveSetScores() {
  const pair = /(\d+) *[-:–] *(\d+)/g;
  const typed = scoresField.value;
  if (/[^,; ]/.test(typed.replace(pair, ""))) {
    return void notify(`Not saved: "${typed}" for the sets' scores. Write them as 25-20, 18-25.`);
  }
  const scores = [...typed.matchAll(pair)].map(([, first, second]) => [first, second].map(Number));
  changeTeams({ set_scores: scores });
}

function showMenus() {
  const { teams, is_scouted } = state.match;
  byId("teams-tab").hidden = teams === null;
  if (teams === null) return;
  const sides = sidesOf();
  const choices = Object.entries(SIDE_WORDS).filter(([side]) => sides.includes(side));
  fillMenu(sideMenu, choices, sides[teams.first_starts_left ? 0 : 1]);
  bestOfMenu.value = String(teams.best_of);
  rulesMenu.value = teams.beach ? "beach" : "indoor";
  fillField(scoresField, teams.set_scores.map((score) => score.join("-")).join(", "));
  for (const id of ["set-scores", "first-sets", "second-sets", "first-points", "second-points"]) {
    byId(id, HTMLInputElement).disabled = is_scouted;
  }
}

/** Shows the score after the last rally that has ended by the playhead. */
function showScore() {
  const { teams, rallies } = state.match;
  if (teams === null || rallies.length === 0) return;
  const standing = rallies.findLast((rally) => rally.state.end <= video.currentTime)?.standing;
  const points = standing ? pointsText(standing) : teams.points_before.join("–");
  const sets = (standing?.sets ?? teams.sets_before).join("–");
  const text = `${teams.names[0]} ${points} ${teams.names[1]}, sets ${sets}`;
  if (byId("score").textContent !== text) byId("score").textContent = text;
}

export function setUpTeams() {
  byId("teams-fields", HTMLFieldSetElement).disabled = report.token === null;
  setUpPair("name", "names");
  setUpPair("sets", "sets_before");
  setUpPair("points", "points_before");
  sideMenu.onchange = () => changeTeams({ first_starts_left: sideMenu.selectedIndex === 0 });
  bestOfMenu.onchange = () => changeTeams({ best_of: Number(bestOfMenu.value) });
  rulesMenu.onchange = () =>
    changeTeams(rulesMenu.value === "beach" ? { beach: true, best_of: 3 } : { beach: false });
  scoresField.onchange = saveSetScores;
  watch(showMenus);
  watch(showScore);
  follow(showScore);
}
