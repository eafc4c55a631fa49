// Builds the page. Text only ever becomes text nodes, never markup.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page lacks #${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Hides the element if there is no text.
 * @param {string} id
 * @param {string | null} text
 */
export function say(id, text) {
  const element = find(id, HTMLElement);
  element.hidden = !text;
  if (element.textContent !== (text ?? "")) element.textContent = text;
}

/**
 * @param {string} title
 * @param {string[][]} rows
 * @param {string[]} [heads]
 */
export function tableCard(title, rows, heads = []) {
  const table = make("table", {}, make("tr", {}, ...heads.map((head) => make("th", {}, head))));
  for (const cells of rows) table.append(make("tr", {}, ...cells.map((it) => make("td", {}, it))));
  return make("div", { className: "card", hidden: !rows.length }, make("h2", {}, title), table);
}

/** @type {Map<string, string>} */
const colours = new Map();
export const darkMode = matchMedia("(prefers-color-scheme: dark)");
darkMode.addEventListener("change", () => colours.clear());

/** @param {string} name A variable of the style sheet. */
export function colour(name) {
  const value = colours.get(name) ?? getComputedStyle(document.body).getPropertyValue(`--${name}`);
  colours.set(name, value);
  return value;
}

/**
 * Clears a canvas, and returns its context in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function blank(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  return context;
}

/** @param {() => void} redraw Called when the page's width, the window or the colours change. */
export function onLayout(redraw) {
  let width = document.body.clientWidth;
  new ResizeObserver(() => {
    if (width !== (width = document.body.clientWidth)) requestAnimationFrame(redraw);
  }).observe(document.body);
  // The height of a canvas can follow the window's.
  addEventListener("resize", () => requestAnimationFrame(redraw));
  darkMode.addEventListener("change", redraw);
}
