// What the page says of the run in words and tables.

import { find, say, tableCard } from "dom";
import { duration, number } from "format";
import { MAX_PLOTS } from "metrics";

/** @import { Film } from "film" */

let tabulated = "";

/** @param {Film} film */
export function describe({ about, end, notes, live, metrics }) {
  if (!about) return;
  document.title = `${about.title} · Tickwright`;
  say("title", about.title);
  const span = about.end === null ? null : `${duration(end)} of virtual time`;
  say("subtitle", [about.seed && `seed ${about.seed}`, span].filter(Boolean).join(" · "));
  say("error", about.error && `The run failed: ${about.error}`);
  const all =
    Object.keys(metrics).length > MAX_PLOTS
      ? [...notes, `The first ${MAX_PLOTS} metrics are plotted.`]
      : notes;
  const reason = live
    ? "This run is thinned, to bound its memory."
    : "This report is thinned, to stay under 10 MB.";
  say("notes", all.length ? [reason, ...all].join(" ") : null);

  // Rebuilding the tables would drop whatever the user has selected in them.
  if (tabulated === (tabulated = JSON.stringify(about))) return;
  const counts = Object.entries(about.counts ?? {}).map(([name, count]) => [name, number(count)]);
  const identity = [
    ["seed", about.seed],
    ["digest", about.digest],
  ].flatMap(([name, value]) => (name && value ? [[name, value]] : []));
  const tasks = about.tasks.map(({ name, counts, means }) => [
    name,
    ...counts.map(number),
    ...means.map((millis) => (millis === null ? "–" : duration(millis * 1e6))),
  ]);
  find("facts", HTMLElement).replaceChildren(
    tableCard("Parameters", Object.entries(about.parameters)),
    tableCard("Run", [...identity, ...counts]),
    tableCard("Tasks, with mean times", tasks, [
      "",
      "commits",
      "skips",
      "misses",
      "wait",
      "latency",
      "age",
    ]),
  );
}
