// The keyboard. Keys that move never change anything.

import * as actions from "./actions.js";
import { byId, element } from "./dom.js";
import { step, togglePlay } from "./playback.js";
import { redo, undo } from "./server.js";
import { report } from "./store.js";

/** @typedef {[name: string, keys: string[], help: string, run: (press: KeyboardEvent) => void]} Key */

/** @param {KeyboardEvent} press */
function stepBy(press) {
  const frames = press.shiftKey ? Math.round(report.fps) : 1;
  step(press.key === "ArrowLeft" ? -frames : frames);
}

/** @param {KeyboardEvent} press */
function chooseBy(press) {
  actions.chooseNext(press.key === "ArrowUp" ? -1 : 1);
}

/** @type {Key[]} */
const MOVING = [
  ["Space", [" "], "Play or pause.", togglePlay],
  ["Left, Right", ["arrowleft", "arrowright"], "Step a frame, or with Shift a second.", stepBy],
  ["Up, Down", ["arrowup", "arrowdown"], "Choose the row before, or the next.", chooseBy],
  ["D", ["d"], "Go to the next doubtful event, the least sure first.", actions.chooseDoubtful],
];

/** @type {Key[]} */
const CHANGING = [
  [
    "1 to 9",
    [..."123456789"],
    "Choose the activity.",
    ({ key }) => actions.setActivity(Number(key) - 1),
  ],
  ["S", ["s"], "Give the event to the other side.", actions.swapSide],
  ["T", ["t"], "Move the event to the playhead.", actions.moveHere],
  ["C", ["c"], "Confirm the event.", actions.confirm],
  ["W", ["w"], "Change the rally's winner.", actions.nextWinner],
  ["A", ["a"], "Add an event.", actions.addEvent],
  ["R", ["r"], "Add a rally.", actions.addRally],
  [
    "Delete",
    ["delete", "backspace"],
    "Remove the event, or the rally with its events.",
    actions.remove,
  ],
  ["Z", ["z"], "Undo, or with Shift redo.", ({ shiftKey }) => (shiftKey ? redo() : undo())],
];

/**
 * Says whether the focused control has its own use for a key.
 * @param {KeyboardEvent} press
 */
function belongsToControl({ target, key }) {
  if (target instanceof HTMLSelectElement) return true;
  if (target instanceof HTMLInputElement && target.type === "checkbox") return key === " ";
  if (target instanceof HTMLInputElement) return target.type !== "range";
  return key === " " && target instanceof HTMLButtonElement && target.tabIndex >= 0;
}

export function setUpKeys() {
  const keys = report.token === null ? MOVING : [...MOVING, ...CHANGING];
  for (const [name, , help] of keys) {
    byId("keys").append(element("tr", {}, element("th", {}, name), element("td", {}, help)));
  }

  document.onkeydown = (press) => {
    const pressed = press.key.toLowerCase();
    const isBrowsers = press.altKey || ((press.ctrlKey || press.metaKey) && pressed !== "z");
    const key = keys.find(([, names]) => names.includes(pressed));
    if (key === undefined || isBrowsers || belongsToControl(press)) return;
    press.preventDefault();
    key[3](press);
  };
  // After a click, the space bar should play the video, and not press the button again.
  document.onclick = ({ target, detail }) => {
    const isByMouse = detail > 0;
    if (isByMouse && target instanceof HTMLButtonElement) target.blur();
  };
}
