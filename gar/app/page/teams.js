// The form for the teams, and the score in the page's header.

import { byId, fillMenu } from "./dom.js";
import { follow } from "./playback.js";
import { change } from "./server.js";
import { report, state, video, watch } from "./store.js";
import { pointsText, sidesOf } from "./words.js";

const SIDE_WORDS = { left: "on the left", right: "on the right", near: "near", far: "far" };

/**
 * Returns the two teams' fields for one thing, such as their names.
 * @param {string} what
 */
function fields(what) {
  return ["first", "second"].map((team) => byId(`${team}-${what}`, HTMLInputElement));
}

const sideMenu = byId("first-side", HTMLSelectElement);
const bestOfMenu = byId("best-of", HTMLSelectElement);

let shownTeams = "";

function showForm() {
  const { teams } = state.match;
  byId("teams-tab").hidden = teams === null;
  if (teams === null || JSON.stringify(teams) === shownTeams) return;
  shownTeams = JSON.stringify(teams);

  const values = { name: teams.names, sets: teams.sets_before, points: teams.points_before };
  for (const [what, pair] of Object.entries(values)) {
    for (const [team, field] of fields(what).entries()) {
      if (field !== document.activeElement) field.value = String(pair[team]); // or typing is lost
    }
  }
  const sides = sidesOf();
  const choices = Object.entries(SIDE_WORDS).filter(([side]) => sides.includes(side));
  fillMenu(sideMenu, choices, sides[teams.first_starts_left ? 0 : 1]);
  bestOfMenu.value = String(teams.best_of);
}

function saveForm() {
  if (!byId("teams-form", HTMLFormElement).reportValidity()) return;
  const after = {
    names: fields("name").map((field) => field.value.trim()),
    first_starts_left: sideMenu.selectedIndex === 0,
    best_of: Number(bestOfMenu.value),
    sets_before: fields("sets").map((field) => field.valueAsNumber),
    points_before: fields("points").map((field) => field.valueAsNumber),
  };
  change(() => [{ kind: "teams", before: state.match.teams, after }]);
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
  byId("teams-form").onchange = saveForm;
  byId("teams-form").onsubmit = (submission) => submission.preventDefault();
  watch(showForm);
  watch(showScore);
  follow(showScore);
}
