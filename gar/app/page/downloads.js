// Files that the page saves: the labels as a table, and corrections that release 0.1 kept here.

import { button, byId, element, notify } from "./dom.js";
import { report, state } from "./store.js";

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
  try {
    offerReleasedCorrections();
  } catch {
    // The storage is forbidden or unreadable, so it has nothing to offer.
  }
}
