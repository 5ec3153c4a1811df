// Call trees as typed arrays, and the sums over them.

/**
 * A tree in preorder, in which no two siblings have one label: the subtree of `node` is the nodes up to `end[node]`.
 * Node 0 is the root, and its label is -1.
 */
export class Tree {
  /**
   * @param {Int32Array} parents Of another tree, in which each node comes after its parent.
   * @param {Int32Array} labels Its siblings with equal labels merge, and a node labelled -1 joins its parent.
   */
  constructor(parents, labels) {
    const { merged, firsts, count } = merge(parents, labels);
    const size = new Int32Array(count).fill(1);
    for (let node = count - 1; node > 0; node--) size[merged[parents[firsts[node]]]] += size[node];

    this.count = count;
    this.parent = new Int32Array(count);
    this.label = new Int32Array(count).fill(-1);
    this.end = new Int32Array(count).fill(count);
    const place = new Int32Array(count);
    const nextChild = new Int32Array(count).fill(1);
    for (let node = 1; node < count; node++) {
      const parent = merged[parents[firsts[node]]];
      const at = (place[node] = nextChild[parent]);
      nextChild[parent] += size[node];
      nextChild[node] = at + 1;
      this.parent[at] = place[parent];
      this.label[at] = labels[firsts[node]];
      this.end[at] = at + size[node];
    }
    /** What each node of the other tree became. */
    this.nodeOf = merged.map((node) => place[node]);
  }

  /** @param {Float64Array} values By node of the other tree. */
  sum(values) {
    const { nodeOf, parent } = this;
    const self = new Float64Array(this.count);
    for (let node = 0; node < values.length; node++) self[nodeOf[node]] += values[node];
    const total = self.slice();
    for (let node = this.count - 1; node > 0; node--) total[parent[node]] += total[node];
    return { self, total };
  }

  /**
   * Sums by key. A sample counts once for a key, however often recursion puts that on its stack.
   * @param {{self: Float64Array, total: Float64Array}} sums By node.
   * @param {number} keyCount
   * @param {(node: number) => number} keyOf Negative for a node to leave out.
   */
  group(sums, keyCount, keyOf) {
    const self = new Float64Array(keyCount);
    const total = new Float64Array(keyCount);
    const countedUntil = new Int32Array(keyCount);
    for (let node = 1; node < this.count; node = sums.total[node] ? node + 1 : this.end[node]) {
      const key = keyOf(node);
      if (key < 0) continue;
      self[key] += sums.self[node];
      if (node < countedUntil[key]) continue;
      total[key] += sums.total[node];
      countedUntil[key] = this.end[node];
    }
    return { self, total };
  }
}

/**
 * Numbers the distinct paths, through a hash table: a Map takes several times as long for a million nodes.
 * @param {Int32Array} parents
 * @param {Int32Array} labels
 */
function merge(parents, labels) {
  const merged = new Int32Array(parents.length);
  const firsts = new Int32Array(parents.length);
  const shift = Math.clz32(parents.length) - 1;
  const slots = new Int32Array(2 ** (32 - shift));
  let count = 1;
  for (let node = 1; node < parents.length; node++) {
    const parent = merged[parents[node]];
    merged[node] = parent;
    if (labels[node] < 0) continue;
    let slot = Math.imul(Math.imul(parent, 0x85ebca6b) + labels[node], 0x9e3779b1) >>> shift;
    while (slots[slot] && (labels[slots[slot]] !== labels[node] || merged[parents[slots[slot]]] !== parent))
      slot = (slot + 1) & (slots.length - 1);
    if (slots[slot]) {
      merged[node] = merged[slots[slot]];
    } else {
      slots[slot] = firsts[count] = node;
      merged[node] = count++;
    }
  }
  return { merged, firsts, count };
}
