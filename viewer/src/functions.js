// The sortable table of functions.
import { functionColour } from "#colours.js";
import { barCell, byId, cell, fillRows, make, markRow, pickableRow, swatch } from "#dom.js";
import { percent, quantity } from "#words.js";

/** @import { Data } from "#data.js" */
/** @import { Scene } from "#main.js" */
/** @import { Update } from "#state.js" */

/**
 * The functions that have a weight, heaviest first.
 * @param {Float64Array} weights
 */
export const heaviest = (weights) =>
  [...weights.keys()].filter((func) => weights[func]).sort((a, b) => weights[b] - weights[a]);

/**
 * @param {Data} data
 * @param {number} func
 * @param {string} colouring
 * @param {string} text
 */
export function nameCell(data, func, colouring, text = data.names[func]) {
  const element = cell("code", swatch(functionColour(data, func, colouring)), text);
  if (data.kind(func) === "inlined") element.append(make("small", {}, " inlined"));
  element.title = data.names[func];
  return element;
}

export class FunctionTable {
  /** @type {unknown[]} All that the rows depend on. */
  #inputs = [];
  #sort = "";
  #headings = [...byId("functions").querySelectorAll("th")];

  /**
   * @param {Data} data
   * @param {Update} update
   */
  constructor(data, update) {
    this.data = data;
    this.update = update;
    for (const heading of this.#headings) {
      const key = heading.dataset.sort;
      heading.onclick = () => update({ sort: this.#sort === key ? `-${key}` : key });
    }
  }

  /** @param {Scene} scene */
  show(scene) {
    const { selection, matches, state } = scene;
    const inputs = [selection, matches, state.sort, state.colour, document.documentElement.dataset.theme];
    if (inputs.some((input, i) => input !== this.#inputs[i])) this.#fill(scene);
    this.#inputs = inputs;
    markRow(byId("function-rows"), state.func);
  }

  /** @param {Scene} scene */
  #fill({ selection, matches, state }) {
    const { data } = this;
    const { self, total } = selection.functions;
    this.#sort = state.sort;
    const key = state.sort.replace("-", "");
    const reversed = key !== state.sort;
    const moduleName = (/** @type {number} */ func) => data.module(func)?.name ?? "";
    const { compare } = new Intl.Collator();
    /** @type {Record<string, (a: number, b: number) => number>} */
    const orders = {
      self: (a, b) => self[b] - self[a],
      total: (a, b) => total[b] - total[a],
      name: (a, b) => compare(data.names[a], data.names[b]),
      module: (a, b) => compare(moduleName(a), moduleName(b)),
    };
    const listed = heaviest(total)
      .filter((func) => (!matches || matches[func]) && (self[func] || data.kind(func) !== "label"))
      .sort(Object.hasOwn(orders, key) ? orders[key] : orders.self);
    const direction = (key === "name" || key === "module") !== reversed ? "ascending" : "descending";
    for (const heading of this.#headings) heading.ariaSort = heading.dataset.sort === key ? direction : "none";

    const cells = (/** @type {number} */ weight) => [
      barCell(percent(weight, selection.weight), weight / selection.weight),
      cell("faint", weight ? quantity(weight, selection.metric.unit) : ""),
    ];
    fillRows(byId("function-rows"), reversed ? listed.reverse() : listed, (func) =>
      pickableRow(
        () => this.update({ func }),
        ...cells(self[func]),
        ...cells(total[func]),
        nameCell(data, func, state.colour),
        cell("faint", moduleName(func)),
      ),
    );
  }
}
