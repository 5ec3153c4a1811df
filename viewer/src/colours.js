// The colours of functions, spans and events, in either theme.

/** @import { Data } from "#data.js" */

/** Hue and saturation. */
const KIND_TONES = {
  native: [24, 88],
  inlined: [46, 85],
  kernel: [214, 72],
  JIT: [128, 48],
  unnamed: [20, 10],
  label: [220, 10],
};

const isDark = () => document.documentElement.dataset.theme === "dark";

/** @type {(hue: number, saturation: number, shade?: number) => string} */
const tone = (hue, saturation, shade = 0) =>
  isDark() ? `hsl(${hue} ${saturation * 0.68}% ${34 + shade}%)` : `hsl(${hue} ${saturation}% ${75 + shade}%)`;

/** @param {string} text Gives a number from 0 to 1. */
function scatter(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1) + 1;
  return (hash >>> 0) / 2 ** 32;
}

/** @param {number} index Neighbours get hues that are far apart. */
const distinctHue = (index) => (200 + index * 137.5) % 360;

/** @param {number} index */
export const spanColour = (index) => tone(distinctHue(index + 2), 55);

/** @param {number} index */
export const eventColour = (index) => `hsl(${distinctHue(index)} 60% 52%)`;

/**
 * @param {Data} data
 * @param {number} func
 * @param {string} by "kind" or "module".
 */
export function functionColour(data, func, by) {
  const type = data.kind(func) === "label" ? data.types.findIndex((each) => each?.name === data.names[func]) : -1;
  if (type >= 0) return tone(distinctHue(type), 60);
  const module = data.module(func);
  const [hue, saturation] =
    by === "module" && module ? [distinctHue(data.modules.indexOf(module)), 62] : KIND_TONES[data.kind(func)];
  const variation = scatter(data.names[func] ?? "") - 0.5;
  return tone(hue + 14 * variation, saturation, 7 * variation);
}
