// Zoom and search for the flame graph that src/export/formats/svg.c draws.
(() => {
  const LEFT = 10;
  const WIDTH = 1180;
  const CHARACTER_WIDTH = 6.7;

  /** @param {string} id */
  const element = (id) => /** @type {Element} */ (document.getElementById(id));

  const boxes = Array.from(element("frames").children, (group) => {
    const [title, rect, text] = Array.from(group.children);
    const details = title.textContent ?? "";
    return {
      group,
      rect,
      text,
      details,
      name: details.slice(0, details.lastIndexOf(" (")),
      start: Number(group.getAttribute("data-start")),
      weight: Number(group.getAttribute("data-weight")),
      y: Number(rect.getAttribute("y")),
    };
  });
  if (!boxes.length) return;
  const root = boxes[0];
  let pattern = "";

  /** @param {typeof root} focus */
  function zoom(focus) {
    const scale = WIDTH / focus.weight;
    for (const box of boxes) {
      const from = Math.max(box.start - focus.start, 0);
      const to = Math.min(box.start + box.weight - focus.start, focus.weight);
      box.group.classList.toggle("hidden", to <= from);
      box.group.classList.toggle("caller", box.y > focus.y);
      if (to <= from) continue;
      const width = (to - from) * scale;
      const room = Math.floor((width - 4) / CHARACTER_WIDTH);
      box.rect.setAttribute("x", String(LEFT + from * scale));
      box.rect.setAttribute("width", String(width));
      box.text.setAttribute("x", String(LEFT + from * scale + 3));
      const label = box.name.length <= room ? box.name : `${box.name.slice(0, room - 1)}…`;
      box.text.textContent = room < 3 ? "" : label;
    }
    element("reset").textContent = focus === root ? "" : "Reset zoom";
  }

  /** @param {string} text Plain text, such as a pasted name, or a regular expression. */
  function matcher(text) {
    try {
      const expression = new RegExp(text);
      return (/** @type {string} */ name) => name.includes(text) || expression.test(name);
    } catch {
      return (/** @type {string} */ name) => name.includes(text);
    }
  }

  /** @param {string} text */
  function search(text) {
    pattern = text;
    const matches = matcher(text);
    let matched = 0;
    let end = 0;
    // Callers come before their callees, so a box that starts before `end` is counted already.
    for (const box of boxes) {
      const match = text !== "" && box !== root && matches(box.name);
      box.group.classList.toggle("match", match);
      if (match && box.start >= end) {
        matched += box.weight;
        end = box.start + box.weight;
      }
    }
    element("matched").textContent = text ? `Matched: ${((100 * matched) / root.weight).toFixed(1)}%` : "";
  }

  const ask = () => search(prompt("Search for a regular expression", pattern) ?? pattern);

  for (const box of boxes) {
    box.group.addEventListener("click", () => zoom(box));
    box.group.addEventListener("mouseenter", () => (element("details").textContent = box.details));
  }
  element("reset").addEventListener("click", () => zoom(root));
  element("search").textContent = "Search (/)";
  element("search").addEventListener("click", ask);
  window.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search("");
      zoom(root);
    } else if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      ask();
    }
  });
  // A tall graph opens at its roots, and its heading stays in sight.
  const picture = /** @type {SVGSVGElement} */ (element("frames").parentNode);
  function placeHeading() {
    const { top, width } = picture.getBoundingClientRect();
    const hidden = Math.max((picture.parentElement?.getBoundingClientRect().top ?? 0) - top, 0);
    element("heading").setAttribute("transform", `translate(0 ${(hidden * picture.viewBox.baseVal.width) / width})`);
  }
  for (const type of ["scroll", "resize", "load"]) window.addEventListener(type, placeHeading, true);
  if (!picture.parentElement) {
    const { width, height } = picture.viewBox.baseVal;
    picture.style.cssText = `width: 100%; height: ${(100 * height) / width}vw`;
    window.addEventListener("load", () => scrollTo(0, picture.getBoundingClientRect().height));
  }
  search(new URLSearchParams(location.search).get("s") ?? "");
})();
