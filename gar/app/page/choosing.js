// Choosing an event or a rally. Nothing here changes the match.

/** @import { Choice, Doubt } from "./types.js" */
import { clearHint, hint } from "./dom.js";
import { isListedItself, listed } from "./filter.js";
import { seek } from "./playback.js";
import { chosenEvent, chosenRally, eventById, rallyById, state, update, video } from "./store.js";
import { hasDoubt, isDoubtful } from "./words.js";

/** Seconds. What is further than this from the playhead is no longer being looked at. */
const SIGHT = 5;

/**
 * Chooses an event or a rally, and goes to its moment.
 * @param {Choice} choice
 */
export function choose({ kind, id }) {
  const time = kind === "event" ? eventById(id)?.time : rallyById(id)?.state.start;
  if (time === undefined) return;
  clearHint();
  video.pause();
  update({ choice: { kind, id } });
  seek(time);
  const doubt = chosenRally()?.standing?.doubt;
  if (doubt) hint(doubt);
}

export function isChoiceInSight() {
  const time = chosenEvent()?.time;
  const span = time === undefined ? chosenRally()?.state : { start: time, end: time };
  if (span === undefined) return false;
  return span.start - SIGHT <= video.currentTime && video.currentTime <= span.end + SIGHT;
}

/**
 * Chooses the next row of the list or the one before, from the chosen row or else the playhead.
 * @param {1 | -1} step
 */
export function chooseNext(step) {
  const rows = listed().flatMap((group) => group.rows);
  const choice = isChoiceInSight() ? state.choice : null;
  const index = rows.findIndex((row) => row.kind === choice?.kind && row.id === choice.id);
  const later = rows.find((row) => row.time >= video.currentTime);
  const earlier = rows.findLast((row) => row.time <= video.currentTime);
  const nearest = step > 0 ? later : earlier;
  const next = index >= 0 ? rows[index + step] : nearest;
  if (next) choose(next);
}

/**
 * @param {Doubt} first
 * @param {Doubt} second
 */
function byDoubt(first, second) {
  return first.confidence - second.confidence || first.time - second.time;
}

/** Goes through the list's doubtful events from the least sure, then the doubts of the score. */
export function chooseDoubtful() {
  /** @type {Doubt[]} */
  const doubts = [];
  for (const { rally, events } of listed()) {
    for (const { id, time, confidence } of events.filter(isDoubtful)) {
      doubts.push({ kind: "event", id, time, confidence });
    }
    if (rally && hasDoubt(rally) && isListedItself(rally)) {
      doubts.push({ kind: "rally", id: rally.id, time: rally.state.start, confidence: 1 });
    }
  }
  if (doubts.length === 0) return hint("Nothing doubtful is left in the list.");

  doubts.sort(byDoubt);
  const { lastDoubt } = state;
  const next = doubts.find((doubt) => lastDoubt && byDoubt(doubt, lastDoubt) > 0) ?? doubts[0];
  state.lastDoubt = next;
  choose(next);
}
