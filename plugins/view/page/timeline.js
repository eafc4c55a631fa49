// Draws the lanes of one agent around the present time. What has yet to happen is faint.

import { blank, colour, find } from "dom";
import { duration, instant } from "format";

/** @import { Lane, Span } from "lanes" */
/** @typedef {CanvasRenderingContext2D} Context */

const AXIS_HEIGHT = 22;
const MAX_LANES = 40;
const TINTS = { task: "blue", sent: "green", received: "green", collision: "red", job: "grey" };
const PREFIXES = { task: "", sent: "→ ", received: "← ", collision: "", job: "" };
const FAILURES = new Set(["Lost", "Undeliverable", "Late"]);

/** @param {Lane} lane */
const heightOf = (lane) =>
  lane.kind === "job" ? 15 : Math.max(22, 8 + Math.min(7 * lane.rows, 150));

export class Timeline {
  #canvas = find("timeline", HTMLCanvasElement);
  #detail = find("detail", HTMLElement);
  /** @type {Lane[]} */ #lanes = [];
  #remark = "";
  /** @type {number | null} The span that the user has zoomed to. */ #zoomed = null;
  #fitting = 1e9;
  #x = d3.scaleLinear();
  #time = 0;
  #end = 0;

  /**
   * @param {() => void} changed
   * @param {(span: number) => void} shift Moves the present time.
   */
  constructor(changed, shift) {
    /** @param {number} factor */
    const zoom = (factor) => {
      this.#zoomed = Math.min(Math.max(this.#span * factor, 20), 4 * this.#end + 20);
      changed();
    };
    find("time-in", HTMLElement).onclick = () => zoom(0.5);
    find("time-out", HTMLElement).onclick = () => zoom(2);
    this.#canvas.addEventListener(
      "wheel",
      (event) => {
        if (!event.ctrlKey) return;
        event.preventDefault();
        zoom(1.25 ** Math.sign(event.deltaY));
      },
      { passive: false },
    );
    this.#canvas.onpointerdown = (event) => this.#canvas.setPointerCapture(event.pointerId);
    this.#canvas.onpointermove = (event) => {
      if (event.buttons) shift(this.#x.invert(0) - this.#x.invert(event.movementX));
      else this.#detail.textContent = this.#describe(event.offsetX, event.offsetY) ?? this.#remark;
    };
    this.#canvas.onclick = ({ offsetX, offsetY }) => {
      const spans = offsetX < this.#x.range()[0] ? this.#laneAt(offsetY)?.lane.spans : [];
      const next = spans?.find((span) => span.to > this.#time) ?? spans?.[0];
      if (next) shift(next.to - this.#time);
    };
    this.#canvas.onpointerleave = () => (this.#detail.textContent = this.#remark);
  }

  get #span() {
    return this.#zoomed ?? this.#fitting;
  }

  /**
   * @param {Lane[]} lanes
   * @param {string | null} remark
   */
  show(lanes, remark) {
    this.#lanes = lanes.slice(0, MAX_LANES);
    const more =
      lanes.length > MAX_LANES ? `${lanes.length - MAX_LANES} more lanes are not shown.` : null;
    remark ??=
      more ??
      (lanes.length
        ? "Point at a run or a message to read it. Click its name to go to the next."
        : "Nothing has happened to it.");
    if (remark !== this.#remark) this.#detail.textContent = this.#remark = remark;
    this.#canvas.style.height = `${AXIS_HEIGHT + d3.sum(this.#lanes, heightOf) + 4}px`;

    // Wide enough for a few of the slowest task's runs, or else for some dozens of whatever there is.
    const lengths = (/** @type {Lane} */ it) =>
      d3.median(it.spans, (span) => span.to - span.from || undefined);
    const periods = (/** @type {Lane} */ it) =>
      d3.median(it.bursts, (burst) => (burst.last - burst.first) / (burst.count - 1) || undefined);
    const typical = d3.max(lanes, lengths) ?? d3.max(lanes, periods);
    const isDeep = lanes.some((lane) => lane.rows > 4);
    const fitting = typical
      ? typical * Math.max(this.#canvas.clientWidth / (isDeep ? 350 : 70), isDeep ? 2 : 6)
      : this.#fitting;
    // A live timeline must not wobble as the medians do.
    if (Math.abs(Math.log2(fitting / this.#fitting)) > 0.5) this.#fitting = fitting;
  }

  /**
   * @param {number} time
   * @param {number} start
   * @param {number} end
   */
  draw(time, start, end) {
    const [context, { clientWidth: width, clientHeight: height }] = [
      blank(this.#canvas),
      this.#canvas,
    ];
    const left = Math.min(150, 0.3 * width);
    const span = Math.min(this.#span, 1.04 * (end - start) || Infinity);
    const from = Math.max(Math.min(time - 0.6 * span, end - 0.98 * span), start - 0.02 * span);
    const x = this.#x.domain([from, from + span]).range([left, width]);
    [this.#time, this.#end] = [time, end];

    context.textBaseline = "middle";
    const count = (width - left) / 110;
    for (const tick of x.ticks(count).filter((it) => it >= start)) {
      Object.assign(context, { fillStyle: colour("rule") }).fillRect(x(tick), 4, 1, height);
      Object.assign(context, { fillStyle: colour("grey") });
      const label = instant(tick, end, d3.tickStep(from, from + span, count));
      const fits = x(tick) + 4 + context.measureText(label).width < width;
      if (fits) context.fillText(label, x(tick) + 4, 11);
    }
    let top = AXIS_HEIGHT;
    for (const lane of this.#lanes) {
      context.fillStyle = context.strokeStyle = colour(TINTS[lane.kind]);
      for (const it of lane.spans.filter((it) => it.to >= from && it.from <= from + span)) {
        (lane.kind === "task" ? drawRun : drawMail)(context, x, it, lane, top);
      }
      drawFirings(context, x, lane, top);
      Object.assign(context, { fillStyle: colour("card") }).fillRect(0, top, left, heightOf(lane));
      Object.assign(context, { fillStyle: colour(lane.kind === "job" ? "grey" : "ink") });
      context.fillText(
        shortened(context, PREFIXES[lane.kind] + lane.name, left - 18),
        12,
        top + heightOf(lane) / 2,
      );
      top += heightOf(lane);
    }
    Object.assign(context, { fillStyle: colour("card"), globalAlpha: 0.6 }).fillRect(
      x(time),
      AXIS_HEIGHT - 2,
      width,
      height,
    );
    Object.assign(context, { fillStyle: colour("ink"), globalAlpha: 1 }).fillRect(
      x(time) - 0.75,
      AXIS_HEIGHT - 4,
      1.5,
      height,
    );
  }

  /** @param {number} pixelY */
  #laneAt(pixelY) {
    let bottom = AXIS_HEIGHT;
    const lane = this.#lanes.find((it) => pixelY < (bottom += heightOf(it)));
    return lane && { lane, row: Math.floor(((pixelY - bottom) / heightOf(lane) + 1) * lane.rows) };
  }

  /** @type {(pixelX: number, pixelY: number) => string | undefined} */
  #describe(pixelX, pixelY) {
    const { lane, row = 0 } = this.#laneAt(pixelY) ?? {};
    /** @param {Span} span */
    const gap = ({ from, to }) => Math.max(this.#x(from) - pixelX, pixelX - this.#x(to), 0);
    const span = d3.least(lane?.spans ?? [], (it) => gap(it) + Math.abs(it.row - row) / 100);
    if (!lane || !span || gap(span) > 6 || pixelX < this.#x.range()[0]) return undefined;
    const { from, started, to, peer } = span;
    const [at, fate] = [
      instant(from, this.#end, this.#span / 1000),
      span.fate.replace("InFlight", "in flight").toLowerCase(),
    ];
    if (lane.kind === "collision") return `A collision, by ${at}`;
    if (peer)
      return `${lane.name} ${peer()}: sent at ${at}, due ${duration(to - from)} later, ${fate}`;
    const work = started === null ? "never started" : `computed for ${duration(to - started)}`;
    return `${lane.name}: triggered at ${at}, waited ${duration((started ?? to) - from)}, ${work}, ${fate}`;
  }
}

/** @typedef {(context: Context, x: (time: number) => number, span: Span, lane: Lane, top: number) => void} DrawSpan */

/** @type {DrawSpan} */
function drawRun(context, x, { from, started, to, fate, row }, lane, top) {
  const pitch = (heightOf(lane) - 8) / lane.rows;
  const [y, thickness] = [top + 4 + (row + 0.5) * pitch, Math.min(0.8 * pitch, 10)];
  const tint = ["committed", "unfinished", "missed"].includes(fate) ? "blue" : "grey";
  /** @type {(begin: number, end: number, tint: string, globalAlpha: number) => void} */
  const bar = (begin, end, tint, globalAlpha) => {
    Object.assign(context, { fillStyle: colour(tint), globalAlpha });
    context.fillRect(x(begin), y - thickness / 2, Math.max(x(end) - x(begin) - 1, 1), thickness);
    context.globalAlpha = 1;
  };
  if (from < (started ?? to)) bar(from, started ?? to, "yellow", 1);
  bar(started ?? to, to, tint, 0.5);
  if (fate === "missed") cross(context, x(to), y, Math.max(thickness / 2, 2));
  if (fate !== "committed") return;
  const size = Math.max(Math.min(thickness / 2 + 1, (x(to) - x(from)) / 2), 3);
  context.fill(
    new Path2D(`M${x(to) - size} ${y} l${size} ${size} l${size} ${-size} l${-size} ${-size}`),
  );
}

/** @type {DrawSpan} */
function drawMail(context, x, { from, to, fate }, lane, top) {
  const [high, low] = [top + 4, top + heightOf(lane) - 5];
  context.lineWidth = 1.5;
  context.strokeStyle = context.fillStyle = colour(TINTS[lane.kind]);
  if (lane.kind === "collision") return cross(context, x(to), (high + low) / 2, 4);
  context.stroke(new Path2D(`M${x(from)} ${high} L${x(to)} ${low}`));
  if (FAILURES.has(fate)) cross(context, x(to), low - 2, 3);
  else if (fate === "Delivered") context.fillRect(x(to) - 2, low - 2, 4, 4);
}

/** @type {(context: Context, x: number, y: number, size: number) => void} */
function cross(context, x, y, size) {
  Object.assign(context, { strokeStyle: colour("red"), lineWidth: Math.min(size / 2, 2) });
  context.stroke(
    new Path2D(
      `M${x - size} ${y - size} L${x + size} ${y + size} M${x - size} ${y + size} L${x + size} ${y - size}`,
    ),
  );
}

/** @type {(context: Context, x: import("d3").ScaleLinear<number, number>, lane: Lane, top: number) => void} */
function drawFirings(context, x, lane, top) {
  const [from, to] = x.domain();
  for (const { first, last, count } of lane.bursts.filter(
    (it) => it.last >= from && it.first <= to,
  )) {
    const period = (last - first) / (count - 1) || Infinity;
    if (x(first + period) - x(first) < 2) {
      const left = x(Math.max(first, from));
      context.fillRect(left, top + 6, Math.max(x(Math.min(last, to)) - left, 1), 3);
      continue;
    }
    for (let index = Math.max(Math.ceil((from - first) / period), 0); index < count; index++) {
      const time = index ? first + index * period : first;
      if (time > to) break;
      context.fillRect(x(time), top + 4, 1, 7);
    }
  }
}

/** @type {(context: Context, text: string, width: number) => string} */
function shortened(context, text, width) {
  const share = width / context.measureText(text).width;
  return share >= 1 ? text : `${text.slice(0, Math.floor(text.length * share) - 1)}…`;
}
