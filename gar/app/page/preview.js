// The match with its unsaved edits. The score and the figures wait for the server's answer.

/** @import { Edit, Match, MatchEvent, Rally } from "./types.js" */
import { rallyAt } from "./store.js";
import { sideOf } from "./words.js";

const ADDED_EVENT = {
  predicted: null,
  confidence: 1,
  team: null,
  scouted: null,
  player: null,
  influential: [],
};

/**
 * @param {Match} match
 * @param {Edit[]} edits
 * @returns {Match}
 */
export function preview(match, edits) {
  const eventsById = new Map(match.events.map((event) => [event.id, event]));
  const ralliesById = new Map(match.rallies.map((rally) => [rally.id, rally]));
  let { teams } = match;
  for (const edit of edits) {
    if (edit.kind === "teams") {
      teams = edit.after;
    } else if (edit.after === null) {
      (edit.kind === "event" ? eventsById : ralliesById).delete(edit.id);
    } else if (edit.kind === "rally") {
      const rally = ralliesById.get(edit.id) ?? { id: edit.id, standing: null, scouted: null };
      ralliesById.set(edit.id, { ...rally, state: edit.after });
    } else {
      const earlier = eventsById.get(edit.id);
      const event = { id: edit.id, rally: null, ...ADDED_EVENT, ...earlier, ...edit.after };
      if (earlier && sideOf(earlier.label) !== sideOf(event.label)) event.team = null;
      eventsById.set(edit.id, event);
    }
  }

  /** @type {Rally[]} */
  const rallies = [...ralliesById.values()];
  rallies.sort((first, second) => first.state.start - second.state.start);
  /** @type {MatchEvent[]} */
  const events = [];
  for (const event of eventsById.values()) {
    events.push({ ...event, rally: rallyAt(event.time, rallies)?.id ?? null });
  }
  events.sort((first, second) => first.time - second.time);
  return { ...match, teams, rallies, events };
}
