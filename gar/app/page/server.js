// Sending changes to gar review, one at a time, and taking them back.

/** @import { Edit } from "./types.js" */
import { byId, clearHint, hint } from "./dom.js";
import { report, state, update } from "./store.js";

const UNREACHABLE = "gar review does not answer, so your change was not saved. Start it again.";

/** @type {Edit[][]} */
const undoable = [];
/** @type {Edit[][]} */
const redoable = [];

let queue = Promise.resolve();
let waiting = 0;

/**
 * Returns the server's answer, or null after saying why there is none.
 * @param {string} path
 * @param {object} body
 */
export async function post(path, body) {
  clearHint();
  const headers = { "Content-Type": "application/json", "X-Gar-Token": report.token ?? "" };
  try {
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
    const answer = await response.json();
    if (response.ok) return answer;
    hint(answer.error);
  } catch {
    hint(UNREACHABLE);
  }
  return null;
}

/** Shows what the folder holds now, which another tab may have changed. */
async function refresh() {
  const response = await fetch("/api/match").catch(() => null);
  const match = response?.ok ? await response.json() : state.match;
  if (match.basis !== state.match.basis) location.reload();
  update({ match });
}

/** @param {Edit[]} edits */
async function save(edits) {
  byId("status").textContent = "Saving";
  const match = await post("/api/edits", { basis: state.match.basis, edits });
  if (match === null) await refresh();
  else update({ match });
  byId("status").textContent = match === null ? "Not saved" : "Saved";
  return match !== null;
}

/** @param {() => Promise<void>} task */
function enqueue(task) {
  if (report.token === null) return;
  waiting += 1;
  queue = queue
    .then(task)
    .catch(reportError)
    .finally(() => {
      waiting -= 1;
      byId("undo", HTMLButtonElement).disabled = undoable.length === 0;
      byId("redo", HTMLButtonElement).disabled = redoable.length === 0;
    });
}

/**
 * Makes one change that can be undone.
 * @param {() => Edit[]} makeEdits It is called once the earlier changes are through.
 * @param {() => void} [afterwards]
 */
export function change(makeEdits, afterwards) {
  enqueue(async () => {
    const edits = makeEdits();
    if (edits.length === 0 || !(await save(edits))) return;
    undoable.push(edits);
    redoable.length = 0;
    afterwards?.();
  });
}

/**
 * Makes the opposite of the last change in one stack, and puts that on the other.
 * @param {Edit[][]} from
 * @param {Edit[][]} to
 */
function takeBack(from, to) {
  enqueue(async () => {
    const edits = from.pop();
    if (edits === undefined) return;
    const opposite = edits.map((edit) => ({ ...edit, before: edit.after, after: edit.before }));
    if (await save(opposite.reverse())) to.push(opposite);
  });
}

export function undo() {
  takeBack(undoable, redoable);
}

export function redo() {
  takeBack(redoable, undoable);
}

export function setUpServer() {
  document.body.classList.toggle("served", report.token !== null);
  byId("undo").onclick = undo;
  byId("redo").onclick = redo;
  window.onfocus = () => enqueue(refresh);
  window.onbeforeunload = (leaving) => {
    if (waiting > 0 && byId("status").textContent === "Saving") leaving.preventDefault();
  };
}
