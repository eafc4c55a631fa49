// Follows and steers a run that is under way.

import { find, make, say } from "dom";
import { number } from "format";
import { unpack } from "packed";

/** @import { Film, Status } from "film" */

const POLL_MILLIS = 50;
const STATE_MILLIS = 500;
const SPEEDS = [0.01, 0.1, 0.5, 1, 2, 5, 10, 100];
const token = new URLSearchParams(location.hash.slice(1)).get("token");

/** @param {number} millis */
const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/**
 * A POST if there is a body.
 * @param {string} path
 * @param {unknown} [body]
 */
async function call(path, body) {
  const response = await fetch(`api/${path}`, {
    method: body === undefined ? "GET" : "POST",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/**
 * Keeps the film up to date until the run ends.
 * @param {Film} film
 * @param {() => void} updated
 * @param {() => string} choice
 */
export async function follow(film, updated, choice) {
  const [pause, step] = ["pause", "step"].map((id) => find(id, HTMLButtonElement));
  const pace = find("pace", HTMLSelectElement);
  /** @type {(path: string, body?: unknown) => void} */
  const order = (path, body = {}) =>
    void call(path, body).catch((error) => say("error", error.message));
  pause.onclick = () => order(film.live?.activity === "paused" ? "resume" : "pause");
  step.onclick = () => order("step");
  pace.onchange = () => order("speed", { speed: Number(pace.value) || null });
  const inspector = find("inspector", HTMLDetailsElement);
  find("live", HTMLElement).hidden = inspector.hidden = false;
  const inspecting = setInterval(() => inspector.open && inspect(choice()), STATE_MILLIS);

  try {
    while (film.live?.activity !== "ended") {
      const response = await call(
        "film",
        film.sites.map((site) => site.cursor),
      );
      film.apply(unpack(await response.arrayBuffer()));
      if (film.live) showStatus(film.live, pause, pace);
      updated();
      await sleep(POLL_MILLIS);
    }
  } catch (error) {
    const isOffline = error instanceof TypeError || !(error instanceof Error);
    say(
      "error",
      isOffline ? "The run can no longer be reached. This is what it had shown." : error.message,
    );
    say("activity", "disconnected");
    find("activity", HTMLElement).dataset.activity = "";
  }
  clearInterval(inspecting);
  inspector.hidden = pause.disabled = step.disabled = pace.disabled = true;
}

/** @type {(status: Status, pause: HTMLElement, pace: HTMLSelectElement) => void} */
function showStatus({ activity, waiting_for, speed }, pause, pace) {
  find("activity", HTMLElement).dataset.activity = activity;
  say("activity", waiting_for ? `waiting for ${waiting_for.task}` : activity);
  say(pause.id, activity === "paused" ? "Resume" : "Pause");
  const value = String(speed ?? 0);
  if (pace.dataset.shown === (pace.dataset.shown = value)) return;
  const speeds = [...d3.sort(new Set([...SPEEDS, speed ?? 1])), 0];
  pace.replaceChildren(
    ...speeds.map((it) =>
      make("option", { value: String(it) }, it ? `${number(it)}× real time` : "flat out"),
    ),
  );
  pace.value = value;
}

/** @param {string} choice */
async function inspect(choice) {
  if (!choice.includes(":")) return say("state", "Choose an agent.");
  try {
    const { state } = await (await call(`agents/${choice}`)).json();
    say(
      "state",
      Object.entries(state)
        .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
        .join("\n") || "It has no registered state.",
    );
  } catch (error) {
    say("state", String(error));
  }
}
