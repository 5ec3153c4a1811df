// Usage: node picture.js PAGE PNG [WIDTH HEIGHT]. Takes a screenshot of the viewer.
import { fileUrl, launch, painted } from "./browser.js";

const [path, output, width = 1280, height = 760] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: Number(width), height: Number(height) } });
page.on("pageerror", (error) => {
  throw error;
});
await page.goto(fileUrl(path));
await page.waitForSelector(".loading", { state: "detached" });
await painted(page);
await page.screenshot({ path: output });
await browser.close();
