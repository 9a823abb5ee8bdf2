// Making changes, and taking them back.

/** @import { Edit } from "./types.js" */
import { byId, hint } from "./dom.js";
import { save } from "./server.js";
import { watch } from "./store.js";
import { titleOf } from "./words.js";

/** @typedef {{title: string, edits: Edit[], state: "done" | "undone" | "dropped"}} Step */

const SAVED = 200;
const CHANGED_ELSEWHERE = 409;

/** @type {Step[]} */
const steps = [];

const nextUndo = () => steps.findLast((step) => step.state === "done");
const nextRedo = () => steps.find((step) => step.state === "undone");

function showButtons() {
  byId("undo", HTMLButtonElement).disabled = !nextUndo();
  byId("redo", HTMLButtonElement).disabled = !nextRedo();
}

/**
 * Makes one change that can be undone. It is named after its first edit.
 * @param {...Edit} edits
 */
export async function change(...edits) {
  for (const step of steps) if (step.state === "undone") step.state = "dropped";
  /** @type {Step} */
  const step = { title: titleOf(edits[0]), edits, state: "done" };
  steps.push(step);
  if ((await save(step.title, edits)) !== SAVED) step.state = "dropped";
  showButtons();
}

/**
 * Undoes or redoes a step. After a failure it can be tried again, but not after a conflict.
 * @param {Step} step
 * @param {Edit[]} edits
 */
async function turn(step, edits) {
  const before = step.state;
  const isUndo = before === "done";
  step.state = isUndo ? "undone" : "done";
  const saving = save(`${isUndo ? "undoing" : "redoing"} ${step.title}`, edits);
  hint(`${isUndo ? "Undid" : "Redid"} ${step.title}.`);

  const status = await saving;
  if (status !== SAVED) step.state = status === CHANGED_ELSEWHERE ? "dropped" : before;
  showButtons();
}

/** @param {Edit} edit */
function opposite(edit) {
  return /** @type {Edit} */ ({ ...edit, before: edit.after, after: edit.before });
}

export function undo() {
  const step = nextUndo();
  if (step) turn(step, step.edits.map(opposite).reverse());
}

export function redo() {
  const step = nextRedo();
  if (step) turn(step, step.edits);
}

export function setUpHistory() {
  byId("undo").onclick = undo;
  byId("redo").onclick = redo;
  watch(showButtons);
}
