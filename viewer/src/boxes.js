// The boxes of a flame graph, either way up. A box works out its children only when it is wide enough to show them.

/** @import { Selection } from "#model.js" */

export class Box {
  /** @type {Box[] | undefined} */
  #children;
  weight = 0;
  count = 0;
  /** The weight to its left. */
  start = 0;
  /** @type {number[]} What the samples in it have reached, as nodes of the calls. */
  nodes = [];
  /** @type {number[]} When inverted: where each of those began. */
  leaves = [];

  /**
   * @param {Selection} selection
   * @param {boolean} inverted
   * @param {Box | undefined} parent
   * @param {number} func -1 for the root.
   */
  constructor(selection, inverted, parent, func) {
    this.selection = selection;
    this.inverted = inverted;
    this.parent = parent;
    this.func = func;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /**
   * @param {Selection} selection
   * @param {boolean} inverted From the functions that were running up to their callers.
   */
  static root(selection, inverted) {
    const root = new Box(selection, inverted, undefined, -1);
    root.weight = selection.weight;
    root.count = selection.count;
    const { self } = selection.weights;
    if (!inverted) root.nodes.push(0);
    else for (let node = 1; node < self.length; node++) if (self[node]) root.leaves.push(node);
    return root;
  }

  /** Heaviest first. */
  get children() {
    if (!this.#children) {
      this.#children = this.inverted ? this.#callers() : this.#callees();
      this.#children.sort((a, b) => b.weight - a.weight || a.func - b.func);
      let { start } = this;
      for (const child of this.#children) {
        child.start = start;
        start += child.weight;
      }
    }
    return this.#children;
  }

  /** @returns {number[]} The functions from the root to here. */
  get path() {
    const path = [];
    for (let box = /** @type {Box} */ (this); box.parent; box = box.parent) path.push(box.func);
    return path.reverse();
  }

  /** @param {number[]} path Is followed as far as it leads. */
  descend(path) {
    let box = /** @type {Box} */ (this);
    for (const func of path) {
      const child = box.children.find((candidate) => candidate.func === func);
      if (!child) break;
      box = child;
    }
    return box;
  }

  #callees() {
    const { model, weights, counts } = this.selection;
    const { end, label } = model.calls;
    const children = [];
    for (let node = this.nodes[0] + 1; node < end[this.nodes[0]]; node = end[node]) {
      if (!weights.total[node]) continue;
      const child = new Box(this.selection, false, this, label[node]);
      child.weight = weights.total[node];
      child.count = counts.total[node];
      child.nodes.push(node);
      children.push(child);
    }
    return children;
  }

  #callers() {
    const { model, weights, counts } = this.selection;
    const { parent, label } = model.calls;
    /** @type {Map<number, Box>} */
    const children = new Map();
    this.leaves.forEach((leaf, i) => {
      const node = this.parent ? parent[this.nodes[i]] : leaf;
      if (node === 0) return;
      let child = children.get(label[node]);
      if (!child) children.set(label[node], (child = new Box(this.selection, true, this, label[node])));
      child.weight += weights.self[leaf];
      child.count += counts.self[leaf];
      child.nodes.push(node);
      child.leaves.push(leaf);
    });
    return [...children.values()];
  }
}
