// The libraries in `vendor/`, which the page loads before its modules.
export {};
declare global {
  const Plot: typeof import("@observablehq/plot");
  const d3: typeof import("d3");
}
