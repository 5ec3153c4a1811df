// The side panel: the picked function or event or, with neither, the hottest functions.
import { barCell, byId, cell, make, pickableRow } from "#dom.js";
import { eventDetails } from "#events.js";
import { heaviest, nameCell } from "#functions.js";
import { briefName, fitName, percent, quantity } from "#words.js";

/** @import { Scene } from "#main.js" */
/** @import { State, Update } from "#state.js" */

const MOST_HOTTEST = 30;
const MOST_NEIGHBOURS = 8;
const CONTEXT_LINES = 3;
// In pixels.
const CHARACTER_WIDTH = 7.3;
const BESIDE_NAME = 125;
const NARROWEST_NAME = 200;

/**
 * @param {Scene} scene
 * @param {Update} update
 * @param {{id: string, heading: string, weights: Float64Array, most: number}} list
 */
function functionList({ selection, state }, update, { id, heading, weights, most }) {
  const { data } = selection.model;
  const functions = heaviest(weights);
  const room = Math.floor(Math.max(byId("details").clientWidth - BESIDE_NAME, NARROWEST_NAME) / CHARACTER_WIDTH);
  const makeRow = (/** @type {number} */ func) =>
    pickableRow(
      () => update({ func }, { undoable: true }),
      barCell(percent(weights[func], selection.weight), weights[func] / weights[functions[0]]),
      nameCell(data, func, state.colour, fitName(briefName(data.names[func]), room)),
    );
  const table = make("table", { id }, ...functions.slice(0, most).map(makeRow));
  const more = make(
    "button",
    { className: "link", hidden: functions.length <= most },
    `${functions.length - most} more`,
  );
  more.onclick = () => {
    for (const func of functions.slice(most)) table.append(makeRow(func));
    more.hidden = true;
  };
  return functions.length ? [make("h3", {}, heading), table, more] : [];
}

/** @param {Scene} scene */
function sourceListing({ selection, state }) {
  const hits = selection.sourceLines(state.func);
  const peak = Math.max(...hits.map((hit) => hit.total));
  return [...new Set(hits.map((hit) => hit.file))].flatMap((file) => {
    const { path, lines, warning } = selection.model.data.sources[file];
    const costs = new Map(hits.filter((hit) => hit.file === file).map((hit) => [hit.line, hit]));
    const shown = new Set(costs.keys());
    for (const line of costs.keys())
      for (let near = line - CONTEXT_LINES; near <= line + CONTEXT_LINES; near++) if (near in lines) shown.add(near);
    const rows = [...shown]
      .sort((a, b) => a - b)
      .map((line, i) => {
        const { self = 0, total = 0 } = costs.get(line) ?? {};
        return make(
          "tr",
          { className: i && !shown.has(line - 1) ? "gap" : "" },
          barCell(total ? percent(total, selection.weight) : "", total / peak),
          cell("number faint", self ? percent(self, selection.weight) : ""),
          cell("number faint", String(line)),
          cell("code", lines[line] ?? ""),
        );
      });
    const head = make("tr", {}, ...["Total", "Self", "Line"].map((text) => make("th", { className: "number" }, text)));
    return [
      make("h3", { title: path }, "Source ", make("span", { className: "code" }, path.replace(/.*\//, ""))),
      ...(warning ? [make("p", { className: "bad" }, warning)] : []),
      make("div", { className: "source" }, make("table", {}, head, ...rows)),
    ];
  });
}

/** @type {(scene: Scene, update: Update) => HTMLElement[]} */
function functionDetails(scene, update) {
  const { selection, state } = scene;
  const { data } = selection.model;
  const { callers, callees } = selection.neighbours(state.func);
  const figure = (/** @type {"self" | "total"} */ key) => {
    const weight = selection.functions[key][state.func];
    const amount = ` ${key} · ${quantity(weight, selection.metric.unit)}`;
    return make("span", { id: `function-${key}` }, make("b", {}, percent(weight, selection.weight)), amount);
  };
  /** @type {(text: string, key: string, title: string, change: Partial<State>) => HTMLElement} */
  const action = (text, key, title, change) =>
    make("button", { title, ariaKeyShortcuts: key, onclick: () => update(change, { undoable: true }) }, text);
  const module = data.module(state.func);
  return [
    make("h2", { className: "code" }, data.names[state.func]),
    make("p", { className: "faint" }, module ? `${module.path} · ${data.kind(state.func)}` : ""),
    make("p", { className: "figures" }, figure("total"), figure("self")),
    make(
      "p",
      { className: "actions" },
      action("Focus", "f", "Only the stacks with this function, and graphs that start at it", {
        focus: state.func,
        zoom: [],
      }),
      action("Hide", "x", "Leave out the stacks with this function", {
        hidden: [...state.hidden, state.func],
        func: -1,
      }),
    ),
    ...functionList(scene, update, { id: "callers", heading: "Called by", weights: callers, most: MOST_NEIGHBOURS }),
    ...functionList(scene, update, { id: "callees", heading: "Calls", weights: callees, most: MOST_NEIGHBOURS }),
    ...sourceListing(scene),
  ];
}

/** @type {(scene: Scene, update: Update) => void} */
export function showDetails(scene, update) {
  const { selection, state } = scene;
  const panel = byId("details");
  const hadFocus = panel.contains(document.activeElement);
  const close = make(
    "button",
    { id: "close", ariaLabel: "Close", onclick: () => update({ func: -1, event: -1 }) },
    "×",
  );
  if (state.func >= 0) {
    panel.replaceChildren(close, ...functionDetails(scene, update));
  } else if (state.event >= 0) {
    panel.replaceChildren(close, ...eventDetails(selection.model.data, state.event));
  } else {
    const heading = selection.metric.types.some((type) => type.stacks) ? "Hottest functions" : "Most frequent";
    const weights = selection.functions.self;
    panel.replaceChildren(...functionList(scene, update, { id: "hottest", heading, weights, most: MOST_HOTTEST }));
  }
  panel.classList.toggle("idle", state.func < 0 && state.event < 0);
  if (hadFocus) panel.focus();
}
