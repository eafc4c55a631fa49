// The page of a run: it holds the present time and the chosen agent, and has the rest follow them.

import { describe } from "about";
import { find, make, onLayout, say } from "dom";
import { Film } from "film";
import { instant, number } from "format";
import { lanesOf, mostTelling } from "lanes";
import { follow } from "live";
import { MetricPlots } from "metrics";
import { embedded } from "packed";
import { Stage } from "stage";
import { Timeline } from "timeline";

/** How long playing a whole report takes at first, in seconds. */
const PLAY_SECONDS = 40;
/** Plots are slow to make, so a live page makes them only this often. */
const PLOT_MILLIS = 1000;

const [play, scrubber] = [find("play", HTMLButtonElement), find("scrubber", HTMLInputElement)];
const [rate, chooser] = ["rate", "agent"].map((id) => find(id, HTMLSelectElement));
const film = new Film();
const stage = new Stage(redraw, choose);
const timeline = new Timeline(redraw, (span) => seek(time + span));
const plots = new MetricPlots(film);

let time = 0;
/** An agent, or a site's number. */
let choice = "";
let hasChosen = false;
/** @type {"still" | "playing" | "following"} */
let motion = "still";
let [isDrawn, drawnAt, plottedAt, listed] = [true, 0, -Infinity, ""];

const isLive = () => Boolean(film.live) && film.live?.activity !== "ended";

function redraw() {
  if (isDrawn) requestAnimationFrame(draw);
  isDrawn = false;
}

/** @param {number} millis */
function draw(millis) {
  isDrawn = true;
  if (motion === "playing") {
    time += Math.max(millis - drawnAt, 0) * 1e6 * Number(rate.value);
    if (time >= film.end) motion = "following";
    redraw();
  }
  if (motion === "following") [time, motion] = [film.end, isLive() ? motion : "still"];
  drawnAt = millis;

  const length = film.end - film.start;
  scrubber.valueAsNumber = length ? (time - film.start) / length : 0;
  say("clock", instant(time, film.end, Math.min(length / 1e4, isLive() ? 1e6 : Infinity)));
  say("play", motion === "still" ? "Play" : isLive() ? "Hold" : "Pause");
  stage.draw(time, choice);
  timeline.draw(time, film.start, film.end);
  plots.point(time);
}

/** @param {number} target */
function seek(target) {
  time = Math.min(Math.max(target, film.start), film.end);
  motion = time === film.end && isLive() ? "following" : "still";
  redraw();
}

function togglePlay() {
  if (motion === "still" && time >= film.end && !isLive()) time = film.start;
  [motion, drawnAt] = [motion === "still" ? "playing" : "still", performance.now()];
  redraw();
}

/** @param {string} agent */
function choose(agent) {
  [choice, hasChosen] = [agent, true];
  showChoice();
}

function showChoice() {
  const site = film.siteOf(choice);
  if (!site) return;
  const isListed = !choice.includes(":") || site.agents.some((agent) => agent.id === choice);
  if (listed !== (listed = `${film.sites.map((it) => it.agents.length)} ${isListed || choice}`)) {
    /** @type {(value: string, text: string) => HTMLElement} */
    const option = (value, text) => make("option", { value }, text);
    chooser.replaceChildren(...(isListed ? [] : [option(choice, film.nameOf(choice))]));
    for (const { number, agents } of film.sites) {
      const options = agents.map(({ id, name }) => option(id, name ?? `agent ${id}`));
      const whole = option(
        String(number),
        film.sites.length > 1 ? `all of site ${number}` : "the whole site",
      );
      chooser.append(make("optgroup", { label: `site ${number}` }, whole, ...options));
    }
  }
  if (chooser.value !== choice) chooser.value = choice;
  const isUnfollowed = Number(choice.split(":")[1]) >= (site.unfollowedFrom ?? Infinity);
  stage.survey(site);
  timeline.show(
    lanesOf(film, choice),
    isUnfollowed ? "Its tasks and mail were not all kept." : null,
  );
  redraw();
}

function showFilm() {
  describe(film);
  if (!hasChosen && film.sites.length) choice = mostTelling(film.sites[0]);
  showChoice();
  if (!isLive() || performance.now() > plottedAt + PLOT_MILLIS) {
    plots.plot();
    plottedAt = performance.now();
  }
}

/** @param {number} usual Virtual seconds for each second of play. */
function offerRates(usual) {
  const rates = d3.sort(new Set([1, ...[0.001, 0.01, 0.1, 0.5, 1, 2, 5].map((it) => it * usual)]));
  rate.replaceChildren(
    ...rates.map((it) =>
      make("option", { value: String(it), selected: it === usual }, `${number(it)}×`),
    ),
  );
}

play.onclick = togglePlay;
scrubber.oninput = () => seek(film.start + scrubber.valueAsNumber * (film.end - film.start));
chooser.onchange = () => choose(chooser.value);
document.onkeydown = (event) => {
  if (event.key !== " " || event.target !== document.body) return;
  event.preventDefault();
  togglePlay();
};
onLayout(() => {
  plots.plot();
  showChoice();
});

const report = await embedded();
if (report) {
  film.apply(report);
  time = film.start;
  offerRates(d3.tickStep(0, (film.end - film.start || 1e9) / 1e9 / PLAY_SECONDS, 1));
  showFilm();
} else {
  motion = "following";
  offerRates(1);
  await follow(film, showFilm, () => choice);
}
