// The players and the ball, drawn over the video in the colours of the annotated one.
// No number is drawn, since a track's would be taken for a shirt's.

import { byId } from "./dom.js";
import { follow } from "./playback.js";
import { chosenEvent, report, state, video, watch } from "./store.js";

/** @typedef {[number, number[][]]} Sample A time, and each id, box and whether it is hidden. */
/** @typedef {{people: Sample[], ball: number[][]}} Stretch */

const COLOURS = { player: "#3ce678", hidden: "#ffd700", influential: "#ff3cc8", ball: "#00dcff" };
const CANVAS_WIDTH = 1280;
const BALL_RADIUS = 13;
const POINTER_SIZE = 16;
const TRAIL_SECONDS = 0.5;
const BALL_GAP = 0.15; // seconds; the ball was not followed between points further apart
const EVENT_REACH = 0.3; // seconds around an event in which its players stand out

const canvas = byId("drawing", HTMLCanvasElement);
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
const lines = (byId("movement").textContent ?? "").split("\n");

/** @type {Map<number, Stretch>} */
const parsed = new Map();

/**
 * Returns the stretches that hold a time and the moments beside it.
 * @param {number} time
 */
function stretchesAround(time) {
  const first = Math.floor((time - TRAIL_SECONDS) / report.movement.stretch);
  const stretches = [];
  for (const index of [first, first + 1]) {
    if (lines[index] && !parsed.has(index)) parsed.set(index, JSON.parse(lines[index]));
    stretches.push(parsed.get(index) ?? { people: [], ball: [] });
  }
  return stretches;
}

/**
 * Returns the people of the nearest sample, moved towards their boxes in the next nearest.
 * @param {number} time
 */
function peopleAt(time) {
  const distance = (/** @type {Sample} */ [sampled]) => Math.abs(sampled - time);
  const samples = stretchesAround(time).flatMap((stretch) => stretch.people);
  const close = samples.filter((sample) => distance(sample) < report.movement.sample);
  const [near, far] = close.sort((first, second) => distance(first) - distance(second));
  if (near === undefined) return [];

  const share = far && far[0] !== near[0] ? (time - near[0]) / (far[0] - near[0]) : 0;
  return near[1].map((person) => {
    const other = far?.[1].find(([id]) => id === person[0]) ?? person;
    const box = [1, 2, 3, 4].map((edge) => person[edge] + share * (other[edge] - person[edge]));
    return { id: person[0], box, isHidden: person[5] === 1 };
  });
}

/**
 * @param {number} x
 * @param {number} y
 * @returns {[number, number]}
 */
function toCanvas(x, y) {
  return [(x / report.movement.units) * canvas.width, (y / report.movement.units) * canvas.height];
}

/** @param {number} time */
function eventAt(time) {
  const candidates = [chosenEvent(), ...state.match.events];
  return candidates.find((event) => event && Math.abs(event.time - time) < EVENT_REACH);
}

/** @param {number} time */
function drawPlayers(time) {
  const event = eventAt(time);
  for (const { id, box, isHidden } of peopleAt(time)) {
    const [left, top] = toCanvas(box[0], box[1]);
    const [right, bottom] = toCanvas(box[2], box[3]);
    const isInfluential = event?.influential.includes(id) ?? false;
    const visibleColour = isInfluential ? COLOURS.influential : COLOURS.player;
    pen.strokeStyle = isHidden ? COLOURS.hidden : visibleColour;
    pen.lineWidth = isInfluential ? 3 : 1.5;
    pen.setLineDash(isHidden ? [6, 6] : []);
    pen.strokeRect(left, top, right - left, bottom - top);
    if (event?.player === id) drawPointer((left + right) / 2, top);
  }
}

/**
 * @param {number} x
 * @param {number} top
 */
function drawPointer(x, top) {
  const tip = Math.max(top - POINTER_SIZE / 2, POINTER_SIZE);
  pen.fillStyle = COLOURS.ball;
  pen.beginPath();
  pen.moveTo(x, tip);
  pen.lineTo(x - POINTER_SIZE / 2, tip - POINTER_SIZE);
  pen.lineTo(x + POINTER_SIZE / 2, tip - POINTER_SIZE);
  pen.fill();
}

/** @param {number} time */
function drawBall(time) {
  const shown = time + 0.001; // stored times are rounded to the millisecond
  const points = stretchesAround(time).flatMap((stretch) => stretch.ball);
  const trail = points.filter(([seen]) => seen <= shown && seen > shown - TRAIL_SECONDS);
  pen.strokeStyle = COLOURS.ball;
  pen.lineWidth = 2.5;
  pen.setLineDash([]);

  pen.beginPath();
  let lastSeen = Number.NEGATIVE_INFINITY;
  for (const [seen, x, y] of trail) {
    if (seen - lastSeen > BALL_GAP) pen.moveTo(...toCanvas(x, y));
    else pen.lineTo(...toCanvas(x, y));
    lastSeen = seen;
  }
  pen.stroke();

  const last = trail.at(-1);
  if (last === undefined || shown - lastSeen > BALL_GAP / 2) return;
  pen.beginPath();
  pen.arc(...toCanvas(last[1], last[2]), BALL_RADIUS, 0, 2 * Math.PI);
  pen.stroke();
}

function draw() {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  if (!byId("draw", HTMLInputElement).checked) return;
  drawPlayers(video.currentTime);
  drawBall(video.currentTime);
}

export function setUpDrawing() {
  canvas.width = CANVAS_WIDTH;
  canvas.height = Math.round((CANVAS_WIDTH * report.height) / report.width);
  byId("draw").onchange = draw;
  follow(draw);
  watch(draw);
}
