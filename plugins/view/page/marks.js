// Reads and draws the marks of `pen.rs`.

import { colour } from "dom";
import { Reader } from "packed";

const COLOURS = ["blue", "orange", "green", "red", "purple", "teal", "yellow", "grey", "ink"];
const TURN = 2 * Math.PI;

/**
 * @typedef {[number, number]} Point
 * @typedef {CanvasRenderingContext2D} Context
 *
 * @typedef {object} Shape
 * @property {number} depth Shapes of less depth lie underneath, whatever their layer.
 * @property {Point[]} extent Points that a view of everything must include.
 * @property {Point} [at] Where a click chooses it.
 * @property {number} [radius]
 * @property {(context: Context, pixel: number, isChosen: boolean) => void} draw
 *
 * @typedef {Shape & {owner: number | null, colour: string}} Mark
 */

/**
 * @param {Point} point
 * @param {number} angle
 * @param {number} distance
 * @returns {Point}
 */
const toward = ([x, y], angle, distance) => [
  x + distance * Math.cos(angle),
  y + distance * Math.sin(angle),
];
/** @type {(at: Point, width: number, height: number) => Point[]} */
const box = ([x, y], width, height) => [
  [x - width / 2, y - height / 2],
  [x + width / 2, y + height / 2],
];
/** @type {(reader: Reader) => Point} */
const point = (reader) => [reader.float(), reader.float()];

/** @type {(context: Context, points: Point[]) => void} */
function trace(context, points) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
}

/** @type {(context: Context, at: Point, radius: number) => void} */
export function circle(context, [x, y], radius) {
  context.beginPath();
  context.arc(x, y, Math.abs(radius), 0, TURN);
}

/** @type {(at: Point, radius: number, leastPixels: number) => Shape} */
const disc = (at, radius, leastPixels) => ({
  depth: 3,
  at,
  radius,
  extent: box(at, 2 * radius, 2 * radius),
  draw(context, pixel) {
    circle(context, at, Math.max(radius, leastPixels * pixel));
    context.fill();
  },
});

/** @type {((reader: Reader) => Shape)[]} In the order of `Shape`'s variants. */
const SHAPES = [
  (reader) => disc(point(reader), 0, 3.5),
  function arrow(reader) {
    const [at, angle] = [point(reader), reader.float()];
    return {
      depth: 3,
      at,
      extent: [at],
      draw(context, pixel) {
        const corners = [
          [0, 6],
          [2.5, 5],
          [Math.PI, 2],
          [-2.5, 5],
        ];
        trace(
          context,
          corners.map(([turn, length]) => toward(at, angle + turn, length * pixel)),
        );
        context.fill();
      },
    };
  },
  (reader) => disc(point(reader), reader.float(), 0.7),
  function body(reader) {
    const [at, angle, radius] = [point(reader), reader.float(), reader.float()];
    const base = disc(at, radius, 3);
    return {
      ...base,
      draw(context, pixel, isChosen) {
        base.draw(context, pixel, isChosen);
        trace(context, [at, toward(at, angle, radius)]);
        Object.assign(context, { strokeStyle: colour("card"), lineWidth: radius / 3 }).stroke();
      },
    };
  },
  function rectangle(reader) {
    const [at, [width, height]] = [point(reader), point(reader)];
    const extent = box(at, width, height);
    const radius = Math.hypot(width, height) / 2;
    return { depth: 3, at, radius, extent, draw: (it) => it.fillRect(...extent[0], width, height) };
  },
  function line(reader) {
    const [extent, width] = [[point(reader), point(reader)], reader.float()];
    return {
      depth: 3,
      extent,
      draw(context, pixel) {
        trace(context, extent);
        Object.assign(context, { lineWidth: Math.max(width, pixel) }).stroke();
      },
    };
  },
  function path(reader) {
    const extent = reader.list(() => point(reader));
    return {
      depth: 2,
      extent,
      draw(context, pixel, isChosen) {
        Object.assign(context, {
          lineWidth: (isChosen ? 2.5 : 1.2) * pixel,
          globalAlpha: isChosen ? 1 : 0.45,
        });
        trace(context, extent);
        context.stroke();
        circle(context, extent[extent.length - 1], (isChosen ? 5 : 3) * pixel);
        context.stroke();
      },
    };
  },
  function scan(reader) {
    const [at, angle, step, range] = [
      point(reader),
      reader.float(),
      reader.float(),
      reader.float(),
    ];
    const changes = reader.take();
    return {
      depth: 1,
      extent: [at],
      draw(context, pixel, isChosen) {
        let level = 0;
        const levels = Array.from(changes, (change) => (level = (level + change) % 256));
        const ends = levels.map((it, beam) => toward(at, angle + beam * step, (it * range) / 255));
        if (isChosen) {
          trace(context, (levels.length + 1) * step > TURN ? ends : [at, ...ends]);
          Object.assign(context, { globalAlpha: 0.16 }).fill();
        }
        const size = (isChosen ? 3 : 1.5) * pixel;
        context.globalAlpha = isChosen ? 1 : 0.55;
        ends.forEach(
          ([x, y], beam) =>
            levels[beam] < 255 && context.fillRect(x - size / 2, y - size / 2, size, size),
        );
      },
    };
  },
  function cells(reader) {
    const [at, angle, [width, height], columns] = [
      point(reader),
      reader.float(),
      point(reader),
      reader.integer(),
    ];
    const shades = reader.take();
    const [across, up] = [toward(at, angle, width), toward(at, angle + TURN / 4, height)];
    /** @type {Map<unknown, OffscreenCanvas>} */
    const byColour = new Map();
    return {
      depth: 0,
      extent: [at, across, up, toward(up, angle, width)],
      draw(context, pixel) {
        const image = byColour.get(context.fillStyle) ?? shaded(shades, columns, context.fillStyle);
        byColour.set(context.fillStyle, image);
        context.save();
        context.translate(...at);
        context.rotate(angle);
        context.imageSmoothingEnabled = width / columns < pixel;
        context.imageSmoothingQuality = "high";
        context.drawImage(image, 0, 0, width, height);
        context.restore();
      },
    };
  },
];

/** @type {(shades: Uint8Array, columns: number, fillStyle: Context["fillStyle"]) => OffscreenCanvas} */
function shaded(shades, columns, fillStyle) {
  const image = new OffscreenCanvas(columns, shades.length / columns);
  const pixels = new ImageData(image.width, image.height);
  shades.forEach((shade, index) => (pixels.data[4 * index + 3] = shade));
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (image.getContext("2d"));
  context.putImageData(pixels, 0, 0);
  Object.assign(context, { globalCompositeOperation: "source-in", fillStyle });
  context.fillRect(0, 0, image.width, image.height);
  return image;
}

/**
 * @param {Uint8Array} layer
 * @returns {Mark[]} Without those that are nowhere, such as at NaN.
 */
export function readMarks(layer) {
  const reader = new Reader(layer);
  const marks = reader.list(() => ({
    owner: reader.integer() ? reader.integer() : null,
    colour: COLOURS[reader.integer()],
    ...SHAPES[reader.integer()](reader),
  }));
  return marks.filter((mark) => mark.extent.every(([x, y]) => Number.isFinite(x + y)));
}
