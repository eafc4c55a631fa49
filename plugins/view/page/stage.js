// The map: one frame of a site, with pan, zoom and layers.

import { blank, colour, find, make } from "dom";
import { number } from "format";
import { circle, readMarks } from "marks";

/** @import { Site } from "film" */
/** @import { Mark, Point } from "marks" */

/** How near a click must be, in pixels. */
const REACH = 16;
/** How many frames are searched for the layers and the extent. */
const SAMPLES = 12;

export class Stage {
  #canvas = find("map", HTMLCanvasElement);
  #zoom = d3.zoom().scaleExtent([0.2, 5000]);
  /** @type {Site | null} */ #site = null;
  /** @type {Point[]} */ #extent = [];
  /** @type {Map<string, HTMLInputElement>} */ #switches = new Map();
  /** @type {{bytes: Uint8Array, marks: Mark[]}[]} The layers last read. */ #read = [];
  /** @type {Mark[]} */ #shown = [];
  #changed;

  /**
   * @param {() => void} changed
   * @param {(agent: string) => void} choose
   */
  constructor(changed, choose) {
    this.#changed = changed;
    const canvas = d3.select(/** @type {Element} */ (this.#canvas));
    canvas.call(this.#zoom.on("zoom", changed));
    find("map-in", HTMLElement).onclick = () => canvas.call(this.#zoom.scaleBy, 1.5);
    find("map-out", HTMLElement).onclick = () => canvas.call(this.#zoom.scaleBy, 1 / 1.5);
    find("map-fit", HTMLElement).onclick = () => canvas.call(this.#zoom.transform, d3.zoomIdentity);
    this.#canvas.onclick = ({ offsetX, offsetY }) => {
      const view = this.#view();
      const { x, y } = view.inverse().transformPoint({ x: offsetX, y: offsetY });
      /** @type {(mark: Mark) => number} */
      const gap = ({ at, owner, radius = 0 }) =>
        at && owner !== null ? Math.hypot(at[0] - x, at[1] - y) - radius : NaN;
      const nearest = d3.least(this.#shown, gap);
      if (nearest && gap(nearest) * view.a < REACH)
        choose(`${this.#site?.number}:${nearest.owner}`);
    };
  }

  /**
   * Takes in the layers and the extent of the frames so far.
   * @param {Site} site
   */
  survey(site) {
    const isNew = site !== this.#site;
    if (isNew) this.#extent = [];
    this.#site = site;
    const stride = Math.ceil(site.frames.length / SAMPLES);
    const samples = isNew ? site.frames.filter((_, index) => index % stride === 0) : [];
    for (const frame of site.present ? [...samples, site.present] : samples) {
      frame.layers.forEach((bytes, index) => {
        const marks = this.#marks(bytes, index);
        if (!marks.length) return;
        this.#addSwitch(site.layers, index, marks[0].colour);
        const points = [...this.#extent, ...marks.flatMap((mark) => mark.extent)];
        const [xs, ys] = [0, 1].map((axis) => d3.extent(points, (it) => it[axis]));
        this.#extent = /** @type {Point[]} */ (d3.zip(xs, ys));
      });
    }
    find("stage", HTMLElement).hidden = !this.#extent.length;
  }

  /** @type {(names: string[], layer: number, tint: string) => void} */
  #addSwitch(names, layer, tint) {
    if (this.#switches.has(names[layer])) return;
    const input = make("input", { type: "checkbox", checked: true, onchange: this.#changed });
    input.style.accentColor = `var(--${tint})`;
    this.#switches.set(names[layer], input);
    const inOrder = d3.sort(this.#switches, ([name]) => names.indexOf(name));
    find("layers", HTMLElement).replaceChildren(
      ...inOrder.map(([name, it]) => make("label", {}, it, name)),
    );
  }

  /** @type {(bytes: Uint8Array, layer: number) => Mark[]} */
  #marks(bytes, layer) {
    if (this.#read[layer]?.bytes !== bytes) this.#read[layer] = { bytes, marks: readMarks(bytes) };
    return this.#read[layer].marks;
  }

  /** From the model's units to pixels. */
  #view() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const [[left, bottom], [right, top]] = this.#extent;
    const fit = Math.min((width - 24) / (right - left || 1), (height - 64) / (top - bottom || 1));
    const { k, x, y } = d3.zoomTransform(this.#canvas);
    const zoomed = new DOMMatrix([k, 0, 0, k, x, y]).translate(width / 2, height / 2 + 6);
    return zoomed.scale(fit, -fit).translate(-(left + right) / 2, -(bottom + top) / 2);
  }

  /**
   * @param {number} time
   * @param {string} choice
   */
  draw(time, choice) {
    const site = this.#site;
    if (!site || !this.#extent.length) return;
    const [context, view] = [blank(this.#canvas), this.#view()];
    const [pixel, chosen] = [1 / view.a, Number(choice.split(":")[1])];
    const isOn = (/** @type {number} */ layer) =>
      this.#switches.get(site.layers[layer])?.checked ?? true;
    this.#shown = site
      .frameAt(time)
      .layers.flatMap((bytes, layer) => (isOn(layer) ? this.#marks(bytes, layer) : []));

    context.save();
    context.transform(view.a, view.b, view.c, view.d, view.e, view.f);
    Object.assign(context, { lineCap: "round", lineJoin: "round" });
    for (const mark of this.#shown.sort((a, b) => a.depth - b.depth)) {
      context.fillStyle = context.strokeStyle = colour(mark.colour);
      context.globalAlpha = 1;
      mark.draw(context, pixel, mark.owner === chosen);
    }
    Object.assign(context, { globalAlpha: 1, lineWidth: 2 * pixel, strokeStyle: colour("red") });
    for (const {
      at: [x, y],
    } of site.collisions.filter((it) => it.time <= time)) {
      for (const slope of [4 * pixel, -4 * pixel]) {
        context.beginPath();
        context.moveTo(x - 4 * pixel, y - slope);
        context.lineTo(x + 4 * pixel, y + slope);
        context.stroke();
      }
    }
    const own = this.#shown.find((mark) => mark.at && mark.owner === chosen);
    if (own?.at && this.#shown.some((mark) => mark.at && mark.owner !== chosen)) {
      circle(context, own.at, Math.max((own.radius ?? 0) + 4 * pixel, 9 * pixel));
      Object.assign(context, { strokeStyle: colour("ink") }).stroke();
    }
    context.restore();

    const [length, y] = [d3.tickStep(0, 60 * pixel, 1), this.#canvas.clientHeight - 10];
    context.fillStyle = colour("grey");
    context.fillRect(12, y - 1, length / pixel, 2);
    context.fillText(number(length), 18 + length / pixel, y + 4);
  }
}
