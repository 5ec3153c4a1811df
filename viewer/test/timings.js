// Usage: node timings.js PAGE SPEEDSCOPE_FILE LARGE_PAGE. Prints seconds, as JSON, for bench/bench_viewer.py.
import { fileUrl, launch, openInSpeedscope, painted } from "./browser.js";

/** @import { Page } from "playwright-core" */

const RUNS = 3;
const [small, speedscope, large] = process.argv.slice(2);
const browser = await launch();

/** @param {string} path */
const viewer = (path) => async (/** @type {Page} */ page) => {
  await page.goto(fileUrl(path));
  await page.waitForFunction(() => !document.body.classList.contains("loading"));
};

/** @param {(page: Page) => Promise<void>} open */
async function firstDrawn(open) {
  let best = Infinity;
  for (let run = 0; run < RUNS; run++) {
    const page = await browser.newPage();
    await open(page);
    await painted(page);
    best = Math.min(best, await page.evaluate(() => performance.now()));
    await page.close();
  }
  return best / 1000;
}

/** @type {(page: Page, selector: string, y: number, distance: number) => Promise<number>} Clicks, or drags. */
async function response(page, selector, y, distance) {
  const box = (await page.locator(selector).boundingBox()) ?? { x: 0, y: 0 };
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    await page.mouse.move(box.x + 20 + run, box.y + y);
    await page.mouse.down();
    await page.mouse.move(box.x + 20 + run + distance, box.y + y);
    const pending = await page.evaluateHandle(() => ({
      time: new Promise((resolve) => {
        const timed = () => {
          const start = performance.now();
          requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        };
        addEventListener("pointerup", timed, { capture: true, once: true });
      }),
    }));
    await page.mouse.up();
    times.push(await pending.evaluate(({ time }) => time));
    await page.keyboard.press("Escape");
  }
  return times.sort((a, b) => a - b)[RUNS >> 1] / 1000;
}

const seconds = {
  small: await firstDrawn(viewer(small)),
  speedscope: await firstDrawn((page) => openInSpeedscope(page, speedscope)),
  large: await firstDrawn(viewer(large)),
};
const page = await browser.newPage();
await viewer(large)(page);
const zoom = await response(page, "#flame-canvas", 80, 0);
const range = await response(page, "#tracks-canvas", 10, 800);
console.log(JSON.stringify({ ...seconds, zoom, range }));
await browser.close();
