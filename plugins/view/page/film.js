// The film of `film/update.rs`, which grows with each update.

/**
 * An agent is `site:serial`. Anything else is the index of a label.
 * @typedef {string | number} Party
 * @typedef {{time: number, layers: Uint8Array[]}} Frame
 * @typedef {{job: number, first: number, last: number, count: number}} Burst
 * @typedef {{id: string, name: string | null, jobs: number[]}} Agent
 * @typedef {{Task: [number, number, string | null, number, number | null, string]}} TaskEvent
 * @typedef {{Mail: [number, number, Party, Party, number, string]}} MailEvent
 *
 * @typedef {object} About
 * @property {string} title
 * @property {string | null} seed
 * @property {Record<string, string>} parameters
 * @property {number | null} end
 * @property {string | null} digest
 * @property {Record<string, number> | null} counts
 * @property {{name: string, counts: number[], means: (number | null)[]}[]} tasks
 * @property {string | null} error
 *
 * @typedef {object} Status
 * @property {number} now_ns
 * @property {string} activity
 * @property {{task: string} | null} waiting_for
 * @property {number | null} speed
 */

/**
 * @template T
 * @param {T[]} all
 * @param {{from: number, items: T[]}} tail
 */
function splice(all, { from, items }) {
  all.length = from;
  for (const item of items) all.push(item);
}

export class Site {
  /** @type {unknown} */ cursor;
  /** @type {string[]} */ layers = [];
  /** @type {Frame[]} */ frames = [];
  /** @type {Frame | null} */ present = null;
  /** @type {string[]} */ labels = [];
  /** @type {Agent[]} */ agents = [];
  /** @type {(TaskEvent | MailEvent)[]} */ events = [];
  /** @type {Burst[]} */ bursts = [];
  /** @type {Burst[]} */ openBursts = [];
  /** @type {{time: number, agent: string, at: [number, number]}[]} */ collisions = [];
  /** @type {number | null} */ unfollowedFrom = null;

  /** @param {number} number */
  constructor(number) {
    this.number = number;
  }

  /**
   * @param {any} update
   * @param {Uint8Array[]} blobs
   */
  apply(update, blobs) {
    /** @type {(frame: [number, (number | null)[]]) => Frame} */
    const resolve = ([time, layers]) => ({
      time,
      layers: layers.map((blob, index) =>
        blob === null ? this.frames[this.frames.length - 1].layers[index] : blobs[blob],
      ),
    });
    this.frames.length = update.frames.from;
    for (const frame of update.frames.items) this.frames.push(resolve(frame));
    this.present = update.present && resolve(update.present);
    splice(this.labels, update.labels);
    splice(this.agents, update.agents);
    splice(this.events, update.events);
    splice(this.bursts, update.bursts);
    splice(this.collisions, update.collisions);
    ({ cursor: this.cursor, layers: this.layers } = update);
    ({ open_bursts: this.openBursts, unfollowed_from: this.unfollowedFrom } = update);
  }

  /** @param {number} time */
  frameAt(time) {
    if (this.present && (time >= this.present.time || !this.frames.length)) return this.present;
    return this.frames[
      Math.max(d3.bisector((/** @type {Frame} */ it) => it.time).right(this.frames, time) - 1, 0)
    ];
  }
}

export class Film {
  /** @type {Site[]} */ sites = [];
  /** @type {Record<string, [number, number][]>} */ metrics = {};
  /** @type {string[]} */ notes = [];
  /** @type {About | null} */ about = null;
  /** @type {Status | null} */ live = null;
  start = 0;
  end = 0;

  /** @param {{json: any, blobs: Uint8Array[]}} update */
  apply({ json, blobs }) {
    for (const [index, site] of json.sites.entries()) {
      (this.sites[index] ??= new Site(site.site)).apply(site, blobs);
    }
    ({
      metrics: this.metrics,
      notes: this.notes,
      about: this.about,
      live: this.live,
      start: this.start,
    } = json);
    const times = [
      this.start,
      this.live?.now_ns ?? 0,
      ...this.sites.map((it) => it.present?.time ?? 0),
    ];
    this.end = this.about?.end ?? Math.max(...times);
  }

  /** @param {string} choice An agent, or a site's number. */
  siteOf(choice) {
    return this.sites.find((site) => site.number === parseInt(choice));
  }

  /** @param {string} agent */
  nameOf(agent) {
    return this.siteOf(agent)?.agents.find((it) => it.id === agent)?.name ?? `agent ${agent}`;
  }
}
