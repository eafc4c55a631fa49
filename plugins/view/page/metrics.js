// A plot of each metric over time, with its value at the present time.

import { colour, find, make } from "dom";
import { number, tick, unitOf } from "format";

/** @import { Film } from "film" */

/** More would make the page slow to open. */
export const MAX_PLOTS = 100;

/** @typedef {{value: HTMLElement, holder: HTMLElement, cursor: HTMLElement, x: (time: number) => number}} Figure */

export class MetricPlots {
  /** @type {Map<string, Figure>} */ #figures = new Map();
  #film;

  /** @param {Film} film */
  constructor(film) {
    this.#film = film;
  }

  plot() {
    const { metrics, start, end } = this.#film;
    const [unit, length] = unitOf(end);
    const shown = Object.entries(metrics)
      .filter(([, series]) => series.length)
      .slice(0, MAX_PLOTS);
    const figures = shown.map(([name]) => this.#figure(name));
    const width = figures[0]?.holder.clientWidth;
    shown.forEach(([name, series], index) => {
      const [least = 0, most = 0] = d3.extent(series, (it) => it[1]);
      const plot = Plot.plot({
        width,
        height: 130,
        marginTop: 10,
        marginBottom: 24,
        marginLeft: 46,
        marginRight: 22,
        ariaLabel: name,
        style: { color: colour("grey") },
        x: {
          domain: [start / length, Math.max(end, start + 1) / length],
          ticks: 4,
          label: null,
          tickFormat: (it) => `${number(it)} ${unit}`,
        },
        y: {
          domain: least < most ? [least, most] : d3.sort([0, 2 * most || 1]),
          nice: 3,
          ticks: 3,
          grid: true,
          label: null,
          tickSize: 0,
          tickFormat: tick,
        },
        marks: [
          Plot.line(series, {
            x: (it) => it[0] / length,
            y: (it) => it[1],
            stroke: colour("blue"),
            marker: series.length === 1,
          }),
        ],
      });
      const figure = figures[index];
      figure.holder.replaceChildren(plot, figure.cursor);
      figure.x = (time) => plot.scale("x")?.apply(time / length);
    });
  }

  /** @param {string} name */
  #figure(name) {
    let figure = this.#figures.get(name);
    if (!figure) {
      const [holder, cursor] = ["plot", "cursor"].map((className) => make("div", { className }));
      this.#figures.set(name, (figure = { value: make("output", {}), holder, cursor, x: () => 0 }));
      const caption = make("figcaption", {}, name, figure.value);
      find("metrics", HTMLElement).append(make("figure", { className: "card" }, caption, holder));
    }
    return figure;
  }

  /** @param {number} time */
  point(time) {
    for (const [name, { value, cursor, x }] of this.#figures) {
      const sample = this.#film.metrics[name]?.findLast((it) => it[0] <= time);
      value.textContent = sample ? number(sample[1]) : "–";
      cursor.style.left = `min(${x(time)}px, 100%)`;
    }
  }
}
