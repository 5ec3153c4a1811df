// The graphs, with their root at the top. The canvas covers only the rows that are scrolled into sight.
import { CalleeBox, rootBox } from "#boxes.js";
import { functionColour } from "#colours.js";
import { byId, hideTooltip, make, prepareCanvas, showTooltip, swatch, themeValue } from "#dom.js";
import { fitName, percent, plural, quantity } from "#words.js";

/** @import { Box } from "#boxes.js" */
/** @import { Data } from "#data.js" */
/** @import { Scene } from "#main.js" */
/** @import { Update } from "#state.js" */

const ROW = 18;
const NARROWEST = 0.6;
const MOST_IN_LEGEND = 8;

export class FlameGraph {
  #scroller = byId("flame");
  #canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
  /** @type {Box[][]} What is wide enough to draw, by depth. */
  #rows = [];
  /** @type {Map<number, string>} */
  #colours = new Map();
  /** @type {{scene: Scene, root: Box, focus: Box} | undefined} */
  #shown;
  /** @type {Box | undefined} Where the keyboard is. */
  #cursor;

  /**
   * @param {Data} data
   * @param {Update} update
   */
  constructor(data, update) {
    this.data = data;
    this.update = update;
    this.#scroller.onscroll = () => this.#draw();
    this.#canvas.onpointerleave = this.#canvas.onblur = hideTooltip;
    this.#canvas.onpointermove = (event) => showTooltip(event, this.#describe(this.#boxAt(event)));
    this.#canvas.onclick = (event) => this.#zoom(this.#boxAt(event));
    this.#canvas.onkeydown = (event) => this.#press(event);
  }

  /** @param {Scene} scene */
  show(scene) {
    const shape = (/** @type {Scene | undefined} */ of) =>
      [of?.state.view, of?.state.focus, of?.state.recursion].join();
    const reshaped = shape(scene) !== shape(this.#shown?.scene);
    let root = this.#shown?.root;
    if (reshaped) this.#scroller.scrollTop = 0;
    if (reshaped || root?.graph.selection !== scene.selection) {
      root = rootBox(scene.selection, scene.state);
      this.#cursor = undefined;
    }
    const focus = root.descend(scene.state.zoom);
    this.#shown = { scene, root, focus };
    this.#colours.clear();
    this.#layOut(focus);
    this.#showLegend();
    byId("flame-extent").style.height = `${this.#rows.length * ROW}px`;
    if (focus.depth * ROW < this.#scroller.scrollTop) this.#scroller.scrollTop = focus.depth * ROW;
    this.#draw();
  }

  /** @param {Box} focus */
  #layOut(focus) {
    const least = (NARROWEST * focus.weight) / this.#scroller.clientWidth;
    this.#rows = [];
    for (let box = focus.parent; box; box = box.parent) this.#rows[box.depth] = [box];
    for (let row = focus.weight ? [focus] : []; row.length;) {
      this.#rows.push(row);
      row = row.flatMap((box) => box.children.filter((child) => child.weight >= least));
    }
  }

  /** @param {number} func */
  #colour(func) {
    let colour = this.#colours.get(func);
    if (!colour)
      this.#colours.set(func, (colour = functionColour(this.data, func, this.#shown?.scene.state.colour ?? "")));
    return colour;
  }

  #showLegend() {
    const byModule = this.#shown?.scene.state.colour === "module";
    /** @type {Map<string, {func: number, area: number}>} */
    const groups = new Map();
    for (const { func, weight } of this.#rows.flat()) {
      const name = byModule ? this.data.module(func)?.name : this.data.kind(func);
      if (name && name !== "label") {
        const group = groups.get(name) ?? { func, area: 0 };
        group.area += weight;
        groups.set(name, group);
      }
    }
    const largest = [...groups].sort((a, b) => b[1].area - a[1].area).slice(0, MOST_IN_LEGEND);
    byId("legend").replaceChildren(
      ...largest.map(([name, { func }]) => make("span", {}, swatch(this.#colour(func)), name)),
    );
  }

  /** @param {Box} box Gives its left edge and its width. */
  #extent(box) {
    const focus = this.#shown?.focus ?? box;
    const width = this.#canvas.clientWidth;
    if (box.depth <= focus.depth) return [0, width];
    return [((box.start - focus.start) / focus.weight) * width, (box.weight / focus.weight) * width];
  }

  #draw() {
    if (!this.#shown) return;
    const { scene, focus } = this.#shown;
    const { clientWidth, clientHeight, scrollTop } = this.#scroller;
    const context = prepareCanvas(this.#canvas, clientWidth, Math.min(clientHeight, this.#rows.length * ROW));
    const [ink, found] = [themeValue("box-text"), themeValue("match")];
    const characterWidth = context.measureText("m").width;
    const scale = clientWidth / focus.weight;
    const firstRow = Math.floor(scrollTop / ROW);
    context.strokeStyle = themeValue("text");
    for (const box of this.#rows.slice(firstRow, firstRow + clientHeight / ROW + 2).flat()) {
      const x = Math.max(box.start - focus.start, 0) * scale;
      const width = Math.min(box.weight * scale, clientWidth);
      const y = box.depth * ROW - scrollTop;
      const matched = scene.matches?.[box.func];
      context.globalAlpha = box.depth < focus.depth || (scene.matches && !matched) ? 0.5 : 1;
      context.fillStyle = matched ? found : this.#colour(box.func);
      context.fillRect(x, y, width > 3 ? width - 1 : width * 0.8, ROW - 1);
      if (box.parent && width > 3 && (this.#cursor ? box === this.#cursor : box.func === scene.state.func))
        context.strokeRect(x + 0.5, y + 0.5, width - 2, ROW - 2);
      const room = Math.floor((width - 6) / characterWidth);
      if (room < 3) continue;
      context.globalAlpha = Math.min(context.globalAlpha + 0.3, 1);
      context.fillStyle = ink;
      context.fillText(fitName(this.data.names[box.func] ?? "all", room), x + 3, y + ROW / 2);
    }
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    return this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW)]?.find((box) => {
      const [x, width] = this.#extent(box);
      return offsetX >= x && offsetX < x + width;
    });
  }

  /** @param {Box | undefined} box */
  #describe(box) {
    if (!box) return [];
    const { metric, weight } = box.graph.selection;
    const kind = this.data.kind(box.func);
    const amount = box.weight === box.count ? "" : ` · ${quantity(box.weight, metric.unit)}`;
    const lines = [
      this.data.names[box.func] ?? "all",
      `${percent(box.weight, weight)}${amount} · ${plural(box.count, metric.noun)}`,
    ];
    if (kind === "label") return lines;
    if (box instanceof CalleeBox) lines.push(`${percent(box.graph.weights.self[box.node], weight)} in itself`);
    return [...lines, `${this.data.module(box.func)?.path ?? "no module"} · ${kind}`];
  }

  /** @param {Box | undefined} box */
  #zoom(box) {
    this.#cursor = undefined;
    if (box) this.update({ ...box.zoomed, func: box.func }, { undoable: true });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const box = this.#cursor ?? this.#shown?.focus;
    if (!box || event.altKey) return;
    const row = this.#rows[box.depth] ?? [];
    if (event.key === "Enter") return this.#zoom(box);
    if (event.key === "Backspace") return this.#zoom(this.#shown?.focus.parent);
    const moves = {
      ArrowUp: box.parent,
      ArrowDown: this.#rows[box.depth + 1]?.find((child) => child.parent === box),
      ArrowLeft: row[row.indexOf(box) - 1],
      ArrowRight: row[row.indexOf(box) + 1],
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    const next = (this.#cursor = moves[/** @type {keyof moves} */ (event.key)] ?? box);
    const scroller = this.#scroller;
    const top = next.depth * ROW;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, top + ROW - scroller.clientHeight), top);
    this.update({ func: next.func });
    const corner = scroller.getBoundingClientRect();
    const at = { clientX: corner.left + this.#extent(next)[0], clientY: corner.top + top - scroller.scrollTop };
    showTooltip(at, this.#describe(next));
  }
}
