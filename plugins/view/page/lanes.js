// Sorts a film's events into the lanes of one agent's timeline.

/** @import { Burst, Film, Party, Site } from "film" */

/** More of one task's runs than this at a time share rows. */
const MAX_ROWS = 75;

/**
 * @typedef {object} Span
 * @property {number} from When it was triggered or sent.
 * @property {number | null} started
 * @property {number} to
 * @property {string} fate
 * @property {number} row
 * @property {() => string} [peer]
 *
 * @typedef {object} Lane
 * @property {"task" | "sent" | "received" | "collision" | "job"} kind
 * @property {string} name
 * @property {Span[]} spans In the order of `from`.
 * @property {Burst[]} bursts
 * @property {number} rows
 */

const KINDS = ["collision", "task", "sent", "received", "job"];

/**
 * @param {Film} film
 * @param {string} choice An agent, or a site's number.
 * @returns {Lane[]}
 */
export function lanesOf(film, choice) {
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  /** @type {(kind: Lane["kind"], name: string) => Lane} */
  const lane = (kind, name) => {
    const found = lanes.get(kind + name) ?? { kind, name, spans: [], bursts: [], rows: 1 };
    lanes.set(kind + name, found);
    return found;
  };
  const home = film.siteOf(choice);
  const isSite = !choice.includes(":");

  // Mail is recorded where it meets its fate, so an agent's may be at any site.
  for (const site of film.sites) {
    /** @type {(party: Party | null) => boolean} */
    const isChosen = (party) =>
      typeof party === "string" ? party === choice : isSite && site === home;
    /** @type {(party: Party) => string} */
    const name = (party) => (typeof party === "string" ? film.nameOf(party) : site.labels[party]);
    for (const event of site.events) {
      if ("Task" in event) {
        const [to, task, owner, age, run, fate] = event.Task;
        if (!isChosen(owner)) continue;
        const started = run === null ? null : to - run;
        lane("task", site.labels[task]).spans.push({ from: to - age, started, to, fate, row: 0 });
      } else {
        const [to, kind, sender, recipient, age, fate] = event.Mail;
        /** @type {(side: Lane["kind"], peer: () => string) => void} */
        const add = (side, peer) =>
          lane(side, site.labels[kind]).spans.push({
            from: to - age,
            started: null,
            to,
            fate,
            row: 0,
            peer,
          });
        if (isChosen(sender)) add("sent", () => `to ${name(recipient)}`);
        if (isChosen(recipient)) add("received", () => `from ${name(sender)}`);
      }
    }
  }
  if (home) {
    const jobs = home.agents.find((agent) => agent.id === choice)?.jobs;
    for (const burst of [...home.bursts, ...home.openBursts]) {
      if (isSite || jobs?.includes(burst.job))
        lane("job", home.labels[burst.job]).bursts.push(burst);
    }
    for (const { time } of home.collisions.filter((it) => isSite || it.agent === choice)) {
      lane("collision", "collisions").spans.push({
        from: time,
        started: null,
        to: time,
        fate: "seen",
        row: 0,
      });
    }
  }
  lanes.forEach(stack);
  return d3.sort(
    lanes.values(),
    (a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || a.name.localeCompare(b.name),
  );
}

/**
 * Gives runs that overlap rows of their own.
 * @param {Lane} lane
 */
function stack(lane) {
  lane.spans.sort((a, b) => a.from - b.from);
  /** @type {number[]} */
  const ends = [];
  for (const span of lane.kind === "task" ? lane.spans.filter((it) => it.to > it.from) : []) {
    const free = ends.findIndex((end) => end <= span.from);
    span.row = free >= 0 ? free : ends.length < MAX_ROWS ? ends.length : d3.minIndex(ends);
    ends[span.row] = span.to;
  }
  lane.rows = Math.max(ends.length, 1);
}

/**
 * Whose timeline to show first: an agent with a task, or else with mail, or else the site's.
 * @param {Site} site
 */
export function mostTelling(site) {
  const owners = site.events.map((it) => ("Task" in it ? it.Task[2] : null));
  const senders = site.events.map((it) => ("Mail" in it ? it.Mail[2] : null));
  /** @type {(parties: (Party | null)[]) => string | undefined} */
  const first = (parties) => {
    const seen = new Set(parties);
    return site.agents.find((agent) => seen.has(agent.id))?.id;
  };
  return (
    first(owners) ??
    first(senders) ??
    d3.greatest(site.agents, (it) => it.jobs.length || undefined)?.id ??
    String(site.number)
  );
}
