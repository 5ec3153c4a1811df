// Debian's Chromium, for the tests, the benchmark and the pictures.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export function launch() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu"] });
}

/** @param {string} path May end in a query or a fragment. */
export const fileUrl = (path) => path.replace(/^[^?#]*/, (file) => pathToFileURL(file).href);

/** @param {import("playwright-core").Page} page Resolves once what has been drawn is on the screen. */
export const painted = (page) =>
  page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));

/**
 * Opens a file in the copy of speedscope that npm installed, as its own command does: through a script.
 * @param {import("playwright-core").Page} page
 * @param {string} path
 */
export async function openInSpeedscope(page, path) {
  writeFileSync(`${path}.js`, `speedscope.loadFileFromBase64("profile.json", "${readFileSync(path, "base64")}")`);
  const app = new URL("../node_modules/speedscope/dist/release/index.html", import.meta.url);
  await page.goto(`${app}#localProfilePath=${encodeURIComponent(`${path}.js`)}`);
  await page.waitForFunction(() => document.body.textContent?.includes("Sandwich"));
}
