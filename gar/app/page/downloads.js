// Files to take away: the exports, the reels, the labels, and corrections that release 0.1 kept.

import { button, byId, element, notify } from "./dom.js";
import { listedSpans } from "./filter.js";
import { inTurn, request } from "./server.js";
import { report, state } from "./store.js";

/** @param {string} name Of a file in the results folder. */
function linkTo(name) {
  const use = name.endsWith(".mp4") ? { target: "_blank" } : { download: name };
  return element("a", { href: encodeURIComponent(name), ...use }, name);
}

async function showFiles() {
  /** @type {{names?: string[]}} */
  const { names } = await request("/api/files");
  if (names) byId("files").replaceChildren(...names.map(linkTo));
}

async function makeReel() {
  const control = byId("reel", HTMLButtonElement);
  control.disabled = true;
  const waiting = notify("Cutting the reel. You can go on meanwhile.");
  const spans = await inTurn(listedSpans);
  const isEmpty = spans.length === 0;
  const answer = isEmpty ? { error: "The list is empty." } : await request("/api/reel", { spans });
  waiting.remove();
  control.disabled = false;
  if (answer.error) return void notify(`No reel was made. ${answer.error}`);
  notify("The reel is in the results folder:", linkTo(answer.name));
  showFiles();
}

/**
 * @param {string} name
 * @param {string} text
 */
function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
}

/**
 * Quotes a field. A leading apostrophe keeps a spreadsheet from running the text as a formula,
 * and gar takes it off again.
 * @param {string} text
 */
function csvField(text) {
  const guarded = text.replace(/^[=+\-@\t\r]/, "'$&");
  return `"${guarded.replaceAll('"', '""')}"`;
}

/** The table names the video without its folder, so it works wherever it lies beside it. */
function saveLabels() {
  const video = csvField(report.name);
  const rows = state.match.events.map(({ time, label }) => `${video},${time},${csvField(label)}\n`);
  const table = `video,time,label\n${rows.join("")}`;
  // Without a byte-order mark, Excel on Windows garbles accents.
  download(`${report.name}-labels.csv`, /\P{ASCII}/u.test(table) ? `\ufeff${table}` : table);
}

/**
 * Returns the pairs of a time and a label that the page of release 0.1 stored for this video.
 * Its key is "gar:PATH:DURATION". The video may have been renamed since, or the run resumed, so
 * either part is enough.
 */
function releasedCorrections() {
  const found = [];
  for (const [key, value] of Object.entries(localStorage)) {
    const isOfThisVideo = key.includes(`${report.name}:`) || key.endsWith(`:${report.duration}`);
    if (!key.startsWith("gar:") || !isOfThisVideo) continue;
    const changes = JSON.parse(value);
    const path = key.slice("gar:".length, key.lastIndexOf(":"));
    if (changes.length > 0) found.push({ path, changes });
  }
  return found;
}

function offerReleasedCorrections() {
  for (const { path, changes } of releasedCorrections()) {
    const name = `${report.name}-corrections.json`;
    const text = JSON.stringify({ format: "gar-browser-corrections", version: 1, changes });
    const message =
      `This browser holds ${changes.length} correction(s) to ${path} from an earlier gar. ` +
      "To move them into the folder, save them and run: gar review FOLDER --import FILE";
    notify(
      message,
      button("Save them", () => download(name, text)),
    );
  }
}

export function setUpDownloads() {
  byId("save").onclick = saveLabels;
  byId("reel").onclick = makeReel;
  if (report.token !== null) showFiles();
  try {
    offerReleasedCorrections();
  } catch {
    // The storage is forbidden or unreadable, so it has nothing to offer.
  }
}
