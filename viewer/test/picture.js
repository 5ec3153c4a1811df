// Usage: node picture.js PAGE PNG [WIDTH HEIGHT [FUNCTION]]. Takes a screenshot of the viewer, with a function picked.
import { fileUrl, launch, painted } from "./browser.js";

const [path, output, width = 1280, height = 760, name] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: Number(width), height: Number(height) } });
page.on("pageerror", (error) => {
  throw error;
});
await page.goto(fileUrl(path));
await page.waitForSelector("body:not(.loading)");
if (name) await page.locator("#hottest tr", { hasText: name }).first().click();
await page.mouse.move(0, 0);
await painted(page);
await page.screenshot({ path: output });
await browser.close();
