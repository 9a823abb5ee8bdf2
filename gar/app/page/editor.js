// The controls for the chosen event or rally.

/** @import { MatchEvent, Rally } from "./types.js" */
import * as actions from "./actions.js";
import { button, byId, element, fillMenu } from "./dom.js";
import { chosenEvent, chosenRally, report, watch } from "./store.js";
import { activities, activityOf, nameOfSide, OPPOSITE, sideOf, sidesOf } from "./words.js";

/** Seconds from a rally's start to its serve, where the analyst gives only the serve's side. */
const SERVE_DELAY = 1;

/** The keys 1 to 9 choose an activity. */
const NUMBER_KEYS = 9;

/** @param {...(Node|string)} children */
function row(...children) {
  return element("div", { className: "row" }, ...children);
}

/**
 * Returns a field for a time in seconds, and a button that takes the playhead's.
 * @param {string} title
 * @param {number} time
 * @param {(time: number) => void} setTime
 */
function timeField(title, time, setTime) {
  const limits = { min: "0", max: String(report.duration), step: "any", required: true };
  const field = element("input", { type: "number", name: title, value: String(time), ...limits });
  field.onchange = () => field.reportValidity() && setTime(field.valueAsNumber);
  const ariaLabel = `Set the ${title.toLowerCase()} to the playhead`;
  const here = button("Here", () => setTime(actions.now()), { ariaLabel, name: ariaLabel });
  return element("span", {}, element("label", {}, `${title} `, field), " ", here);
}

/**
 * @param {string} title
 * @param {Rally} rally
 * @param {?string} side
 * @param {(side: ?string) => void} setSide
 */
function sideMenu(title, rally, side, setSide) {
  const choices = sidesOf(rally).map((each) => [each, nameOfSide(each, rally)]);
  const menu = element("select", { name: title, ariaLabel: title });
  fillMenu(menu, [["", "not known"], ...choices], side ?? "");
  menu.onchange = () => setSide(menu.value || null);
  return element("label", {}, `${title} `, menu);
}

/**
 * @param {string} title
 * @param {Rally} rally
 * @param {"opens_set" | "swaps_ends"} flag
 */
function flagBox(title, rally, flag) {
  const box = element("input", { type: "checkbox", name: flag, checked: rally.state[flag] });
  box.onchange = () => actions.changeRally(() => ({ [flag]: box.checked }));
  return element("label", {}, box, ` ${title}`);
}

/** @param {MatchEvent} event */
function eventControls(event) {
  const choices = activities().map((activity, index) => {
    const ariaPressed = String(activity === activityOf(event.label));
    const properties = { ariaPressed, name: `activity-${index}`, ariaLabel: activity };
    const control = button(activity, () => actions.setActivity(index), properties);
    if (index < NUMBER_KEYS) control.prepend(element("kbd", { className: "wide" }, `${index + 1}`));
    return control;
  });
  const side = sideOf(event.label);
  if (side)
    choices.push(button(`To ${OPPOSITE[side]}`, actions.swapSide, { name: "side", title: "S" }));

  const time = timeField("Time", event.time, (time) => actions.changeEvent(() => ({ time })));
  const confirm = button("Confirm", actions.confirm, { name: "confirm", title: "C" });
  const remove = button("Remove", actions.remove, { title: "Delete" });
  const origin = event.predicted ? `The model said ${event.predicted}.` : "You added this event.";
  return [
    row(...choices),
    row(time, confirm, remove),
    element("div", { className: "quiet" }, origin),
  ];
}

/** @param {Rally} rally */
function rallyControls(rally) {
  const { changeRally } = actions;
  const { start, end, serve, winner } = rally.state;
  const serveTime = serve?.time ?? Math.min(start + SERVE_DELAY, end);
  const times = [
    timeField("Start", start, (start) => changeRally(() => ({ start }))),
    timeField("End", end, (end) => changeRally(() => ({ end }))),
  ];
  if (serve) {
    const setServe = (/** @type {number} */ time) =>
      changeRally(() => ({ serve: { ...serve, time } }));
    times.push(timeField("Serve time", serve.time, setServe));
  }
  return [
    row(
      sideMenu("Server", rally, serve?.side ?? null, (side) =>
        changeRally(() => ({ serve: side ? { time: serveTime, side } : null })),
      ),
      sideMenu("Winner", rally, winner, (winner) => changeRally(() => ({ winner }))),
    ),
    row(
      flagBox("Opens a set", rally, "opens_set"),
      flagBox("Swap ends", rally, "swaps_ends"),
      button("Remove", actions.remove, { title: "Delete" }),
    ),
    row(...times),
  ];
}

function controls() {
  const event = chosenEvent();
  if (event) return eventControls(event);
  const rally = chosenRally();
  if (rally) return rallyControls(rally);
  return [element("p", { className: "quiet" }, "Choose an event or a rally to change it.")];
}

/** Draws the controls again, and leaves the keyboard's focus on the same one. */
function showEditor() {
  const panel = byId("selection");
  const focused = panel.querySelector(":focus")?.getAttribute("name");
  panel.replaceChildren(...controls());
  const same = focused ? panel.querySelector(`[name="${focused}"]`) : null;
  if (same instanceof HTMLElement) same.focus();
}

export function setUpEditor() {
  byId("add-event").onclick = actions.addEvent;
  byId("add-rally").onclick = actions.addRally;
  byId("next-doubtful").onclick = actions.chooseDoubtful;
  watch(showEditor);
}
