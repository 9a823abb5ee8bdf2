// What a tab keeps when it is reloaded: its place, its filter and its unsaved changes.

import { seek } from "./playback.js";
import { inTurn, refresh, save, unsaved } from "./server.js";
import { report, state, update, video } from "./store.js";

const KEY = `gar-tab:${location.pathname}:${report.name}`;

function keep() {
  const { match, ...view } = state;
  const { basis, revision } = match;
  const kept = { basis, revision, time: video.currentTime, view, unsaved };
  sessionStorage.setItem(KEY, JSON.stringify(kept));
}

function takeKept() {
  try {
    const kept = sessionStorage.getItem(KEY);
    sessionStorage.removeItem(KEY);
    window.onpagehide = keep;
    return JSON.parse(kept ?? "null");
  } catch {
    return null; // The storage is forbidden, so the page starts afresh.
  }
}

export function resume() {
  const kept = takeKept();
  for (const { title, edits, basis } of kept?.unsaved ?? []) save(title, edits, basis);
  if (kept?.basis === state.match.basis) update(kept.view);
  // A save can land between the making of this page and the closing of the last.
  if (kept?.revision > state.match.revision) inTurn(refresh);
  seek(kept?.time ?? state.match.rallies[0]?.state.start ?? 0);
}
