// The keyboard. Keys that move never change anything, and the others only what is in sight.

import * as actions from "./actions.js";
import { chooseDoubtful, chooseNext, isChoiceInSight } from "./choosing.js";
import { byId, element, notify } from "./dom.js";
import { redo, undo } from "./history.js";
import { now, step, togglePlay } from "./playback.js";
import { report, state } from "./store.js";
import { activities } from "./words.js";

/** @typedef {(press: KeyboardEvent) => void} Action */
/** @typedef {[name: string, keys: string[], help: string, run: Action]} Key */

/** @type {Action} */
function stepBy(press) {
  const frames = press.shiftKey ? Math.round(report.fps) : 1;
  step(press.key === "ArrowLeft" ? -frames : frames);
}

/** @type {Action} */
function chooseBy(press) {
  chooseNext(press.key === "ArrowUp" ? -1 : 1);
}

/** @type {Action} */
function setActivityBy(press) {
  actions.setActivity(activities()[Number(press.key) - 1]);
}

/**
 * @param {Action} run
 * @returns {Action}
 */
function inList(run) {
  return (press) => {
    if (state.panel === "events") run(press);
    else notify('Nothing was changed: the keys change the match only under "Events".');
  };
}

/** @param {Action} run */
function onChoice(run) {
  return inList((press) => {
    if (isChoiceInSight()) run(press);
    else notify("Nothing was changed: nothing near the playhead is chosen. Press Up or Down.");
  });
}

/** @type {Key[]} */
const MOVING = [
  ["Space", [" "], "Play or pause.", togglePlay],
  ["Left, Right", ["arrowleft", "arrowright"], "Step a frame, or with Shift a second.", stepBy],
  ["Up, Down", ["arrowup", "arrowdown"], "Choose the row before, or the next.", chooseBy],
  ["D", ["d"], "Go to the list's next doubtful event, the least sure first.", chooseDoubtful],
  ["Escape", ["escape"], "Close the notices.", () => byId("notices").replaceChildren()],
];

/** @type {Key[]} */
const CHANGING = [
  ["1 to 9", [..."123456789"], "Choose the activity.", onChoice(setActivityBy)],
  ["S", ["s"], "Give the event or the serve to the other side.", onChoice(actions.swapSide)],
  ["T", ["t"], "Move the event to the playhead.", onChoice(() => actions.moveTo(now()))],
  ["C", ["c"], "Confirm the event.", onChoice(actions.confirm)],
  ["W", ["w"], "Change the rally's winner.", onChoice(actions.nextWinner)],
  ["A", ["a"], "Add an event.", inList(actions.addEvent)],
  ["R", ["r"], "Add a rally.", inList(() => actions.addRally())],
  [
    "V",
    ["v"],
    "Put the serve at the playhead, in a new rally if need be.",
    inList(actions.markServe),
  ],
  [
    "Delete",
    ["delete", "backspace"],
    "Remove the event, or the rally with its events.",
    onChoice(actions.remove),
  ],
  ["Z", ["z"], "Undo, or with Shift redo.", ({ shiftKey }) => (shiftKey ? redo() : undo())],
];

/** A control that the mouse has left in focus takes no keys, unless it is for typing. */
let isFocusedByMouse = false;

/**
 * Says whether the focused control has its own use for a key.
 * @param {HTMLElement} control
 * @param {string} key
 */
function belongsTo(control, key) {
  if (control.matches("input:not([type=checkbox], [type=range])")) return true;
  if (isFocusedByMouse) return false;
  if (control.matches("select")) return [" ", "arrowup", "arrowdown"].includes(key);
  return key === " " && control.matches("[type=checkbox], button:not([tabindex])");
}

export function setUpKeys() {
  const keys = report.token === null ? MOVING : [...MOVING, ...CHANGING];
  for (const [name, , help] of keys) {
    byId("keys").append(element("tr", {}, element("th", {}, name), element("td", {}, help)));
  }

  document.onpointerdown = () => {
    isFocusedByMouse = true;
  };
  document.onkeydown = (press) => {
    const control = press.target instanceof HTMLElement ? press.target : document.body;
    const pressed = press.key.toLowerCase();
    if (pressed === "tab") isFocusedByMouse = false;
    if (pressed === "enter" && control.matches("input") && !press.isComposing) control.blur();

    const isBrowsers = press.altKey || ((press.ctrlKey || press.metaKey) && pressed !== "z");
    const key = keys.find(([, names]) => names.includes(pressed));
    if (key === undefined || isBrowsers || belongsTo(control, pressed)) return;
    press.preventDefault();
    if (isFocusedByMouse) control.blur();
    key[3](press);
  };
}
