// Numbers and times as text. Every time is in nanoseconds.

/** @type {[string, number][]} */
const UNITS = [
  ["d", 864e11],
  ["h", 36e11],
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
  ["ns", 1],
];

/**
 * To four significant digits, but never rounding a whole number.
 * @param {number} value
 */
export function number(value) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e15)) return value.toExponential(2);
  const digits = size < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
  return value.toLocaleString("en", digits);
}

/**
 * The unit that suits spans of this size, and its length.
 * @param {number} span
 */
export function unitOf(span) {
  return UNITS.find(([, length]) => span >= (length > 1e9 ? 3 * length : length)) ?? UNITS[5];
}

/** @param {number} span */
export function duration(span) {
  const [unit, length] = unitOf(span);
  return span ? `${number(span / length)} ${unit}` : "0";
}

/**
 * A time in the unit of the whole run, with enough decimals to show `precision`.
 * @param {number} time
 * @param {number} end
 * @param {number} precision
 */
export function instant(time, end, precision) {
  const [unit, length] = unitOf(end);
  const decimals = Math.ceil(Math.log10(length / Math.max(precision, 1)) - 1e-9);
  return `${(time / length).toFixed(Math.max(decimals, 0))} ${unit}`;
}

/** @param {number} value A tick of an axis. */
export function tick(value) {
  const size = Math.abs(value);
  return size >= 1e4
    ? d3.format("~s")(value)
    : size && size < 1e-3
      ? d3.format("~e")(value)
      : number(value);
}
