// Playing the video, stepping through it, and skipping what the list leaves out.

import { byId, formatTime, notify } from "./dom.js";
import { listedSpans } from "./filter.js";
import { report, video } from "./store.js";

/** Seconds. A browser may land just before the time that it was sent to. */
const SEEK_SLACK = 0.05;

/** @type {((time: number) => void)[]} */
const followers = [];

/**
 * Calls a function with the video's time, at every frame and after every jump.
 * @param {(time: number) => void} follower
 */
export function follow(follower) {
  followers.push(follower);
}

function tellFollowers() {
  for (const follower of followers) follower(video.currentTime);
}

/** @param {number} time */
export function seek(time) {
  video.currentTime = Math.min(Math.max(time, 0), report.duration);
  tellFollowers();
}

/** @param {number} time */
export function frameAt(time) {
  return Math.floor(time * report.fps + 1e-6); // or else 4.1 * 30 would fall short of 123
}

/** Returns the time of the frame that is shown, as its first whole millisecond. */
export function now() {
  const milliseconds = (1000 * frameAt(video.currentTime)) / report.fps;
  return Math.min(Math.ceil(milliseconds) / 1000, report.duration);
}

/**
 * Goes to the middle of another frame, since at its start a browser may show the one before.
 * @param {number} frames
 */
export function step(frames) {
  video.pause();
  seek((frameAt(video.currentTime) + frames + 0.5) / report.fps);
}

export function togglePlay() {
  if (!video.paused) return video.pause();
  const spans = spansToPlay();
  const isPastTheLast = spans.length > 0 && spans.every(([, end]) => end <= video.currentTime);
  if (isPastTheLast) seek(spans[0][0]);
  video.play().catch(() => {}); // it fails if it is paused at once, or has reported an error
}

function spansToPlay() {
  return byId("skip", HTMLInputElement).checked ? listedSpans() : [];
}

function skipBreak() {
  const spans = spansToPlay();
  if (video.paused || video.seeking || spans.length === 0) return;
  const next = spans.find(([, end]) => end > video.currentTime);
  if (next === undefined) video.pause();
  else if (next[0] > video.currentTime + SEEK_SLACK) seek(next[0]);
}

let animation = 0;

function whilePlaying() {
  skipBreak();
  tellFollowers();
  cancelAnimationFrame(animation);
  if (!video.paused) animation = requestAnimationFrame(whilePlaying);
}

export function setUpPlayback() {
  byId("stage").style.aspectRatio = `${report.width} / ${report.height}`;
  video.onerror = () => notify(`Cannot play ${report.video}. Keep it beside this page.`);
  video.onclick = togglePlay;
  video.onseeked = tellFollowers;
  video.onplay = video.onpause = () => {
    byId("play").textContent = video.paused ? "Play" : "Pause";
    whilePlaying();
  };
  video.src = report.video;

  byId("play").onclick = togglePlay;
  byId("back").onclick = () => step(-1);
  byId("forward").onclick = () => step(1);
  const speed = byId("speed", HTMLSelectElement);
  speed.onchange = () => {
    video.playbackRate = Number(speed.value);
  };
  const sound = byId("sound", HTMLInputElement);
  sound.onchange = () => {
    video.muted = !sound.checked;
  };
  follow(() => {
    byId("clock").textContent = formatTime(now(), 2);
  });
}
