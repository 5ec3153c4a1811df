// The list of trace events, and the details of one.
import { eventColour } from "#colours.js";
import { byId, cell, fillRows, make, markRow, pickableRow, swatch } from "#dom.js";
import { instant, threadName } from "#words.js";

/** @import { Data } from "#data.js" */
/** @import { Scene } from "#main.js" */
/** @import { Update } from "#state.js" */

/** @type {(data: Data, event: number) => {name: string, type: string, value: string}[]} */
function fieldsOf(data, event) {
  const { fields } = data.layouts[data.events.layout[event]];
  return data.events.values(event).map((value, i) => ({ ...fields[i], value }));
}

/** @type {(data: Data, event: number) => string} */
export const eventSummary = (data, event) =>
  fieldsOf(data, event)
    .map(({ name, value }) => `${name} = ${value}`)
    .join(", ");

/** @type {(data: Data, event: number) => HTMLElement[]} */
export function eventDetails(data, event) {
  const time = instant(data.events.time[event], 1, data.duration);
  const rows = fieldsOf(data, event).map(({ name, type, value }) =>
    make("tr", {}, make("th", {}, name), cell("faint", type), cell("code", value)),
  );
  return [
    make("h2", { className: "code" }, data.layouts[data.events.layout[event]].name),
    make("p", { className: "faint" }, `at ${time} on ${threadName(data.threads[data.events.thread[event]])}`),
    make("h3", {}, rows.length ? "Fields" : "No fields"),
    make("table", { id: "fields" }, ...rows),
  ];
}

export class EventTable {
  /** @type {Scene | undefined} */
  #scene;

  /**
   * @param {Data} data
   * @param {Update} update
   */
  constructor(data, update) {
    this.data = data;
    this.update = update;
  }

  /** @param {Scene} scene */
  show(scene) {
    const body = byId("event-rows");
    const { selection, matches, state } = scene;
    if (selection !== this.#scene?.selection || matches !== this.#scene.matches) {
      const { names, layouts, events } = this.data;
      const found = new Set(names.filter((_, func) => matches?.[func]));
      const named = layouts.map(({ name }) => !matches || found.has(name) || name.includes(state.search));
      const listed = selection.events().filter((event) => named[events.layout[event]]);
      fillRows(body, listed, (event) => this.#makeRow(event));
    }
    this.#scene = scene;
    markRow(body, state.event);
  }

  /** @param {number} event */
  #makeRow(event) {
    const { events, layouts, threads, duration } = this.data;
    const layout = layouts[events.layout[event]];
    return pickableRow(
      () => this.update({ event, func: -1 }),
      cell("number", instant(events.time[event], 1, duration)),
      cell("", threadName(threads[events.thread[event]])),
      cell("code", swatch(eventColour(layout.type)), layout.name),
      cell("code faint", eventSummary(this.data, event)),
    );
  }
}
