// The two timelines under the video: the seconds around the playhead, and the whole match.

/** @import { MatchEvent, Span } from "./types.js" */
import { choose } from "./choosing.js";
import { button, byId, element, formatTime } from "./dom.js";
import { follow, seek } from "./playback.js";
import { chosenEvent, report, state, video, watch } from "./store.js";
import { activityOf, colourOf, nameOf, sideOf } from "./words.js";

const MARKER_WIDTH = 38; // pixels
const PIXELS_PER_SECOND = 50; // so the touches of a rally seldom crowd each other
const TICK_SECONDS = 2;
const LOWER_SIDES = ["right", "near"]; // the near team is the lower one in the image too
const TEAM_COLOURS = ["--first", "--second"];

const nearby = byId("nearby");
const playhead = element("div", { id: "playhead" });

/** @type {Span} */
let shown = [0, 0];

/** @param {number} time */
function toPixels(time) {
  return ((time - shown[0]) / (shown[1] - shown[0])) * nearby.clientWidth;
}

/**
 * @template {HTMLElement} T
 * @param {T} item
 * @param {number} left
 * @param {number} [width]
 */
function placed(item, left, width) {
  item.style.left = `${left}px`;
  if (width !== undefined) item.style.width = `${width}px`;
  return item;
}

/** @param {MatchEvent} event */
function marker(event) {
  const title = nameOf(event);
  const chooseIt = () => choose({ kind: "event", id: event.id });
  const properties = { className: `marker ${colourOf(event)}`, title, ariaLabel: title };
  const item = button(activityOf(event.label), chooseIt, { ...properties, tabIndex: -1 });
  item.classList.toggle("chosen", event === chosenEvent());
  return item;
}

/** Returns the events' markers. One that would cover another is moved on to stand beside it. */
function markers() {
  const laneEnds = [Number.NEGATIVE_INFINITY, Number.NEGATIVE_INFINITY];
  const events = state.match.events.filter(({ time }) => shown[0] <= time && time <= shown[1]);
  return events.map((event) => {
    const lane = Number(LOWER_SIDES.includes(sideOf(event.label) ?? ""));
    const left = Math.max(toPixels(event.time), laneEnds[lane]);
    laneEnds[lane] = left + MARKER_WIDTH;
    const item = placed(marker(event), left, MARKER_WIDTH);
    item.classList.toggle("lower", lane === 1);
    return item;
  });
}

function rallySpans() {
  const rallies = state.match.rallies.map((rally) => rally.state);
  const inSight = rallies.filter(({ start, end }) => end > shown[0] && start < shown[1]);
  return inSight.map(({ start, end }) => {
    const span = element("div", { className: "span" });
    return placed(span, toPixels(start), toPixels(end) - toPixels(start));
  });
}

function ticks() {
  const items = [];
  const first = Math.ceil(shown[0] / TICK_SECONDS) * TICK_SECONDS;
  for (let time = first; time < Math.min(shown[1], report.duration); time += TICK_SECONDS) {
    items.push(placed(element("span", { className: "tick" }, formatTime(time, 0)), toPixels(time)));
  }
  return items;
}

function showNearby() {
  const seconds = Math.max(nearby.clientWidth / PIXELS_PER_SECOND, 1);
  const start = isInSight(video.currentTime) ? shown[0] : video.currentTime - seconds / 4;
  shown = [Math.max(start, 0), Math.max(start, 0) + seconds];
  const items = [...rallySpans(), ...ticks(), ...markers()];
  nearby.replaceChildren(...items, placed(playhead, toPixels(video.currentTime)));
}

/** @param {number} time */
function isInSight(time) {
  return shown[0] <= time && time < shown[1] - MARKER_WIDTH / PIXELS_PER_SECOND;
}

/** Marks each rally above the slider, in its winner's colour. */
function showOverview() {
  const canvas = byId("rally-marks", HTMLCanvasElement);
  canvas.width = 2000;
  canvas.height = 1;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const style = getComputedStyle(canvas);
  const colours = [...TEAM_COLOURS, "--neither"].map((name) => style.getPropertyValue(name));
  const scale = canvas.width / report.duration;
  for (const { state: rally, standing } of state.match.rallies) {
    pen.fillStyle = colours[standing?.winner ?? TEAM_COLOURS.length];
    pen.fillRect(rally.start * scale, 0, (rally.end - rally.start) * scale, 1);
  }
}

export function setUpTimelines() {
  const slider = byId("position", HTMLInputElement);
  slider.max = String(report.duration);
  slider.value = "0";
  slider.oninput = () => seek(slider.valueAsNumber);
  nearby.onclick = (click) => {
    if (click.target instanceof HTMLButtonElement) return;
    const share = (click.clientX - nearby.getBoundingClientRect().left) / nearby.clientWidth;
    seek(shown[0] + share * (shown[1] - shown[0]));
  };
  new ResizeObserver(showNearby).observe(nearby);

  watch(showNearby);
  watch(showOverview);
  follow((time) => {
    slider.value = String(time);
    if (isInSight(time)) placed(playhead, toPixels(time));
    else showNearby();
  });
}
