// The queue of changes for gar review. Each is shown at once, and saved in its turn.

/** @import { Change, Edit } from "./types.js" */
import { byId, clearHint, hint, notify } from "./dom.js";
import { preview } from "./preview.js";
import { report, state, update } from "./store.js";

const UNREACHABLE = "gar review does not answer. Start it again.";

/** @type {Change[]} */
export const unsaved = [];

let savedMatch = state.match;
let queue = Promise.resolve();

/**
 * Returns the server's answer. If it has an `error`, it has the HTTP `status` too.
 * @param {string} path
 * @param {object} [body]
 */
export async function request(path, body) {
  const headers = { "Content-Type": "application/json", "X-Gar-Token": report.token ?? "" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  try {
    const response = await fetch(path, options);
    const answer = await response.json();
    return response.ok ? answer : { ...answer, status: response.status };
  } catch {
    return { error: UNREACHABLE, status: 503 };
  }
}

/**
 * Runs a task once all the changes so far are saved or refused.
 * @template T
 * @param {() => T | Promise<T>} task
 */
export function inTurn(task) {
  const result = queue.then(task);
  queue = result.then(() => {}, reportError);
  return result;
}

function showMatch() {
  const edits = unsaved.flatMap((change) => change.edits);
  update({ match: edits.length > 0 ? preview(savedMatch, edits) : savedMatch });
}

/** Shows what the folder holds now, which another tab may have changed. */
export async function refresh() {
  const match = await request("/api/match");
  if (match.basis === savedMatch.basis) savedMatch = match;
  else if (!match.error) hint("The video was predicted again. Reload the page.");
  showMatch();
}

/**
 * Shows a change and queues it. Returns the HTTP status with which it was saved or refused.
 * @param {string} title
 * @param {Edit[]} edits
 * @returns {Promise<number>}
 */
export function save(title, edits, basis = savedMatch.basis) {
  unsaved.push({ title, edits, basis });
  byId("status").textContent = "Saving";
  clearHint();
  showMatch();

  return inTurn(async () => {
    const answer = await request("/api/edits", { basis, edits });
    if (answer.error) await refresh();
    else savedMatch = answer;
    unsaved.shift();
    showMatch();
    if (answer.error) {
      clearHint();
      notify(`Not saved: ${title}. ${answer.error}`);
    }
    if (unsaved.length === 0) byId("status").textContent = answer.error ? "Not saved" : "Saved";
    return answer.status ?? 200;
  });
}

export function setUpServer() {
  if (report.token === null) return;
  document.body.classList.add("served");
  document.onbeforeinput = () => {
    if (unsaved.length === 0) byId("status").textContent = ""; // what is being typed is not saved
  };
  window.onfocus = () => inTurn(refresh);
  window.onbeforeunload = (leaving) => {
    // Leaving a field saves what was typed into it.
    if (document.activeElement instanceof HTMLInputElement) document.activeElement.blur();
    if (unsaved.length > 0) leaving.preventDefault();
  };
}
