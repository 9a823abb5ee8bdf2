// The controls for the chosen event or rally. Each is made once, so it keeps the focus.

import * as actions from "./actions.js";
import {
  button,
  byId,
  element,
  fillField,
  fillMenu,
  formatTime,
  notify,
  parseTime,
} from "./dom.js";
import { now } from "./playback.js";
import { chosenEvent, chosenRally, report, state, watch } from "./store.js";
import { activities, activityOf, nameOf, nameOfSide, OPPOSITE, sideOf, sidesOf } from "./words.js";

/** The keys 1 to 9 choose an activity. */
const NUMBER_KEYS = 9;

/** @param {...(Node|string)} children */
function row(...children) {
  return element("div", { className: "row" }, ...children);
}

/**
 * Returns a field for a time, and a button that takes the playhead's.
 * @param {string} title
 * @param {() => number | undefined} timeOf
 * @param {(time: number) => void} setTime
 */
function timeField(title, timeOf, setTime) {
  const field = element("input", { className: "time", ariaLabel: title, autocomplete: "off" });
  const ariaLabel = `Set the ${title.toLowerCase()} to the playhead`;
  const here = button("Here", () => setTime(now()), { ariaLabel });
  const both = element("span", {}, element("label", {}, `${title} `, field), " ", here);
  const show = () => {
    both.hidden = timeOf() === undefined;
    fillField(field, formatTime(timeOf() ?? 0, 2));
  };
  field.onchange = () => {
    const time = parseTime(field.value);
    if (time <= report.duration) return setTime(time);
    const chosen = chosenEvent() ?? chosenRally()?.state;
    const fix = `Give a time from 0:00 to ${formatTime(report.duration)}.`;
    if (chosen) notify(`Not saved: "${field.value}" for ${nameOf(chosen)}. ${fix}`);
    show();
  };
  watch(show);
  return both;
}

/**
 * @param {string} title
 * @param {() => string | null | undefined} chosenSide
 * @param {(side: ?string) => void} setSide
 */
function sideMenu(title, chosenSide, setSide) {
  const menu = element("select", { ariaLabel: title });
  menu.onchange = () => setSide(menu.value || null);
  watch(() => {
    const rally = chosenRally();
    if (rally === undefined) return;
    const choices = sidesOf(rally).map((side) => [side, nameOfSide(side, rally)]);
    fillMenu(menu, [["", "not known"], ...choices], chosenSide() ?? "");
  });
  return element("label", {}, `${title} `, menu);
}

/**
 * @param {string} title
 * @param {"opens_set" | "swaps_ends"} flag
 */
function flagBox(title, flag) {
  const box = element("input", { type: "checkbox" });
  box.onchange = () => actions.changeRally({ [flag]: box.checked });
  watch(() => {
    box.checked = chosenRally()?.state[flag] ?? false;
    box.disabled = flag === "opens_set" && state.match.is_scouted;
  });
  return element("label", {}, box, ` ${title}`);
}

/** @param {string} activity */
function activityButton(activity) {
  const control = button(activity, () => actions.setActivity(activity), { ariaLabel: activity });
  const key = element("kbd", { className: "wide" });
  control.prepend(key);
  watch(() => {
    const number = activities().indexOf(activity) + 1;
    key.textContent = number <= NUMBER_KEYS ? String(number) : "";
    control.hidden = number === 0;
    control.ariaPressed = String(activity === activityOf(chosenEvent()?.label ?? ""));
  });
  return control;
}

/**
 * Each side has its own button, whose meaning no other tab can reverse.
 * @param {string} side
 */
function sideButton(side) {
  const control = button(`To ${side}`, () => actions.setSide(side), { title: "S" });
  watch(() => {
    const own = sideOf(chosenEvent()?.label ?? "");
    control.hidden = own !== side && own !== OPPOSITE[side];
    control.ariaPressed = String(own === side);
  });
  return control;
}

function eventControls() {
  const sides = element("span", { id: "sides" }, ...Object.keys(OPPOSITE).map(sideButton));
  const origin = element("div", { className: "quiet wide" });
  watch(() => {
    const predicted = chosenEvent()?.predicted;
    origin.textContent = predicted ? `The model said ${predicted}.` : "You added this event.";
  });
  return [
    row(...activities().map(activityButton), sides),
    row(
      timeField("Time", () => chosenEvent()?.time, actions.moveTo),
      button("Confirm", actions.confirm, { title: "C" }),
      button("Remove", actions.remove, { title: "Delete" }),
    ),
    origin,
  ];
}

function rallyControls() {
  const { changeRally } = actions;
  const rally = () => chosenRally()?.state;
  const setWinner = (/** @type {?string} */ winner) => changeRally({ winner });
  const setStart = (/** @type {number} */ start) => changeRally({ start });
  const setEnd = (/** @type {number} */ end) => changeRally({ end });
  const setServe = (/** @type {number} */ time) => {
    const serve = rally()?.serve;
    if (serve) changeRally({ serve: { ...serve, time } });
  };
  return [
    row(
      sideMenu("Server", () => rally()?.serve?.side, actions.setSide),
      sideMenu("Winner", () => rally()?.winner, setWinner),
    ),
    row(
      flagBox("Opens a set", "opens_set"),
      flagBox("Swap ends", "swaps_ends"),
      button("Remove", actions.remove, { title: "Delete" }),
    ),
    row(
      timeField("Start", () => rally()?.start, setStart),
      timeField("End", () => rally()?.end, setEnd),
      timeField("Serve time", () => rally()?.serve?.time, setServe),
    ),
  ];
}

export function setUpEditor() {
  byId("event-controls").append(...eventControls());
  byId("rally-controls").append(...rallyControls());
  byId("add-event").onclick = actions.addEvent;
  byId("add-rally").onclick = () => actions.addRally();
  byId("mark-serve").onclick = actions.markServe;
  watch(() => {
    byId("event-controls").hidden = !chosenEvent();
    byId("rally-controls").hidden = !chosenRally();
    byId("no-controls").hidden = Boolean(chosenEvent() ?? chosenRally());
  });
}
