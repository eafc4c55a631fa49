// The page of a sweep: each metric against each varied parameter.

import { colour, find, make, onLayout, say, tableCard } from "dom";
import { number, tick } from "format";
import { embedded } from "packed";

/**
 * @typedef {{key: string, values: string[], positions: number[] | null}} Varied
 * @typedef {{mean: number | null, margin: number | null, runs: number}} Estimate
 * @typedef {{values: string[], estimates: Record<string, Estimate | undefined>}} Point
 * @typedef {{title: string, fixed: Record<string, string>, varied: Varied[], points: Point[], failures: number}} Study
 */

const TINTS = ["blue", "orange", "green", "purple", "red", "teal", "yellow", "grey"];
const MAX_TABLE_ROWS = 2000;

/** @type {Study} */
const { title, fixed, varied, points, failures } = (await embedded())?.json ?? {};
const metrics = d3.sort(new Set(points.flatMap((point) => Object.keys(point.estimates))));

/** @param {Estimate | undefined} estimate */
function estimateText(estimate) {
  if (typeof estimate?.mean !== "number") return "–";
  return number(estimate.mean) + (estimate.margin === null ? "" : ` ± ${number(estimate.margin)}`);
}

/**
 * An axis that is labelled with the values as they were typed.
 * @param {Varied} parameter
 * @param {number} width
 */
function axisOf({ key, values, positions }, width) {
  const places = positions ?? d3.range(values.length);
  const [least = 0, most = 0] = d3.extent(places);
  const isLog = least > 0 && most >= 20 * least;
  const pixel = (isLog ? d3.scaleLog() : d3.scaleLinear())
    .domain([least, most])
    .range([0, width - 110]);
  const room = 7 * Math.min(d3.max(values, (it) => it.length) ?? 0, 14) + 6;
  let last = -Infinity;
  const ticks = d3.sort(places).filter((it) => pixel(it) - last >= room && (last = pixel(it)) > -1);
  /** @type {import("@observablehq/plot").ScaleOptions} */
  const scale = {
    type: isLog ? "log" : "linear",
    domain: [least, most],
    ticks,
    inset: 22,
    label: isLog ? `${key} (log scale)` : key,
    labelAnchor: "center",
    labelArrow: "none",
    tickFormat: (place) => values[places.indexOf(place)].replace(/^.+(.{13})$/, "…$1"),
  };
  return { scale, place: (/** @type {string} */ value) => places[values.indexOf(value)] };
}

/**
 * @param {{metric: string, across: number, lines: number, shown: Point[]}} subject
 * @param {number} width
 * @param {(name: string) => string} paint
 * @param {boolean} isAlone Whether it has no caption to name the metric.
 */
function plot({ metric, across, lines, shown }, width, paint, isAlone) {
  const { scale, place } = axisOf(varied[across], width);
  const rows = shown.flatMap(({ values, estimates: { [metric]: estimate } }) => {
    if (typeof estimate?.mean !== "number") return [];
    const [mean, margin] = [estimate.mean, estimate.margin ?? 0];
    const tint = paint(TINTS[lines < 0 ? 0 : varied[lines].values.indexOf(values[lines])]);
    const title = [
      ...values.map((it, index) => `${varied[index].key} = ${it}`),
      `${estimateText(estimate)} (${estimate.runs} runs)`,
    ];
    return [
      {
        x: place(values[across]),
        mean,
        low: mean - margin,
        high: mean + margin,
        tint,
        title: title.join("\n"),
      },
    ];
  });
  rows.sort((a, b) => a.x - b.x);
  const legend = lines < 0 ? [] : [`${varied[lines].key}:`, ...varied[lines].values];
  const starts = [0, ...d3.cumsum(legend, (it) => 6.5 * it.length + 22)];
  const [least = 0, most = 0] = [d3.min(rows, (it) => it.low), d3.max(rows, (it) => it.high)];
  return Plot.plot({
    width,
    height: 250,
    marginLeft: 54,
    marginRight: 12,
    marginTop: (legend.length ? 28 : 12) + (isAlone ? 16 : 0),
    marginBottom: 38,
    ariaLabel: `${metric} against ${varied[across].key}`,
    style: { color: paint("ink"), fontSize: "11px" },
    x: scale,
    y: {
      domain: least < most ? [least, most] : d3.sort([0, 2 * most || 1]),
      nice: 5,
      ticks: 5,
      grid: true,
      label: isAlone ? metric : null,
      labelArrow: "none",
      tickFormat: tick,
    },
    color: { type: "identity" },
    marks: [
      varied[across].positions && Plot.line(rows, { x: "x", y: "mean", stroke: "tint", z: "tint" }),
      Plot.ruleX(
        rows.filter((it) => it.low < it.high),
        { x: "x", y1: "low", y2: "high", stroke: "tint", marker: "tick", strokeWidth: 1.3 },
      ),
      Plot.dot(rows, { x: "x", y: "mean", fill: "tint", r: 3.5, title: "title", tip: true }),
      // As marks, so that the legend is part of the exported picture.
      legend.map((text, index) =>
        Plot.text([index ? `● ${text}` : text], {
          frameAnchor: "top-left",
          dx: starts[index],
          dy: -20,
          fill: paint(index ? TINTS[index - 1] : "ink"),
        }),
      ),
    ],
  });
}

/** @param {Parameters<typeof plot>[0]} subject */
function download(subject) {
  // A picture for a paper is dark on white, whatever the page is.
  const light = /** @type {CSSStyleRule} */ (document.styleSheets[0].cssRules[0]).style;
  const picture = plot(subject, 480, (name) => light.getPropertyValue(`--${name}`), true);
  picture.style.background = "white";
  const href = URL.createObjectURL(
    new Blob([new XMLSerializer().serializeToString(picture)], { type: "image/svg+xml" }),
  );
  make("a", { href, download: `${subject.metric}-by-${varied[subject.across].key}.svg` }).click();
}

/**
 * One other parameter gets a line for each value, and the user fixes the rest.
 * @param {number} across
 */
function addSection(across) {
  const lines = varied.findIndex(
    (it, index) => index !== across && it.values.length <= TINTS.length,
  );
  const bar = make("div", { className: "bar" }, make("h2", {}, `Against ${varied[across].key}`));
  const grid = make("div", { className: "plots" });
  const choosers = varied.map(({ key, values }, index) => {
    if (index === across || index === lines) return null;
    const chooser = make(
      "select",
      { onchange: fill },
      ...values.map((value) => make("option", { value }, value)),
    );
    bar.append(make("label", {}, `${key} `, chooser));
    return chooser;
  });
  function fill() {
    const shown = points.filter(({ values }) =>
      choosers.every((it, index) => !it || it.value === values[index]),
    );
    const subjects = metrics.map((metric) => ({ metric, across, lines, shown }));
    const holders = subjects.map(() => make("div", { className: "plot" }));
    grid.replaceChildren(
      ...subjects.map((subject, index) => {
        const save = make("button", { onclick: () => download(subject) }, "Save SVG");
        return make(
          "figure",
          { className: "card" },
          make("figcaption", {}, subject.metric, save),
          holders[index],
        );
      }),
    );
    const width = holders[0]?.clientWidth;
    subjects.forEach((subject, index) =>
      holders[index].append(plot(subject, width, colour, false)),
    );
  }
  find("sections", HTMLElement).append(bar, grid);
  fill();
  onLayout(fill);
}

document.title = `${title} sweep · Tickwright`;
say("title", title);
say(
  "subtitle",
  `${number(points.length)} ${points.length === 1 ? "combination" : "combinations"} · means over the seeds, with 95% intervals`,
);
say(
  "error",
  failures ? `Failed runs are left out: ${number(failures)}. The CSV file has their errors.` : null,
);
varied.forEach((_, across) => addSection(across));
const rows = points
  .slice(0, MAX_TABLE_ROWS)
  .map((it) => [...it.values, ...metrics.map((metric) => estimateText(it.estimates[metric]))]);
find("facts", HTMLElement).append(
  tableCard(rows.length < points.length ? `The first ${rows.length} results` : "Results", rows, [
    ...varied.map((it) => it.key),
    ...metrics,
  ]),
  tableCard("In every run", Object.entries(fixed)),
);
