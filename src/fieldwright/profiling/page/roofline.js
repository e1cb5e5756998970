// The roofline, on logarithmic axes.
for (const { bandwidths, peaks, points } of data.rooflines) {
  const WIDTH = 600, HEIGHT = 340, LEFT = 58, BOTTOM = HEIGHT - 36, TOP = 8, RIGHT = WIDTH - 8;
  const holder = document.getElementById("rooflines");
  holder.insertAdjacentHTML("beforeend", `<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img"></svg>`);
  const svg = holder.lastChild;

  const add = (tag, attributes, text = "", parent = svg) => {
    const element = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.textContent = text;
    return element;
  };
  const short = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

  const highest = Math.max(...Object.values(peaks)), steepest = Math.max(...Object.values(bandwidths));
  const xs = [...points.map((p) => p.x), highest / bandwidths.memory, highest / steepest];
  const [x0, x1] = [Math.min(...xs) / 4, Math.max(...xs) * 4];
  const y0 = Math.min(...points.map((p) => p.y), highest / 10) / 2;
  const y1 = Math.max(...points.map((p) => p.y), highest) * 1.8;
  const X = (x) => LEFT + ((RIGHT - LEFT) * Math.log(x / x0)) / Math.log(x1 / x0);
  const Y = (y) => BOTTOM - ((BOTTOM - TOP) * Math.log(y / y0)) / Math.log(y1 / y0);
  const line = (xa, ya, xb, yb, kind) => add("line", { x1: X(xa), y1: Y(ya), x2: X(xb), y2: Y(yb), class: kind });

  for (let x = 10 ** Math.ceil(Math.log10(x0)); x < x1; x *= 10) {
    line(x, y0, x, y1, "grid");
    add("text", { x: X(x), y: BOTTOM + 14, "text-anchor": "middle", class: "aside" }, short(x));
  }
  for (let y = 10 ** Math.ceil(Math.log10(y0)); y < y1; y *= 10) {
    line(x0, y, x1, y, "grid");
    add("text", { x: LEFT - 4, y: Y(y) + 4, "text-anchor": "end", class: "aside" }, short(y));
  }
  line(x0, y0, x1, y0, "grid");
  line(x0, y0, x0, y1, "grid");
  add("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle", class: "aside" }, "Flop/B");
  add("text", { x: LEFT + 5, y: TOP + 10, class: "aside" }, "GFlop/s");

  const taken = [];
  const isFree = (a) => a.x > LEFT && a.x + a.width < WIDTH &&
    taken.every((b) => a.x > b.x + b.width || b.x > a.x + a.width || a.y > b.y + b.height - 2 || b.y > a.y + a.height - 2);

  const angle = (Math.atan2(Y(10) - Y(1), X(10) - X(1)) * 180) / Math.PI;
  let named;
  for (const [name, rate] of Object.entries(bandwidths).sort((a, b) => a[1] - b[1])) {
    const start = Math.max(x0, y0 / rate);
    line(start, start * rate, highest / rate, highest, name === "memory" ? "ceiling main" : "ceiling");
    // Lines that lie closer than a letter is high share one name, above the highest.
    const isClose = named && (Y(named.rate) - Y(rate)) * Math.cos((angle * Math.PI) / 180) < 15;
    const text = isClose ? `${named.label.textContent}, ${name}` : name;
    if (isClose) named.label.remove();
    const transform = `translate(${X(start)} ${Y(start * rate)}) rotate(${angle})`;
    named = { rate, label: add("text", { x: 16, y: -4, transform, class: "aside" }, text) };
  }
  for (const [name, rate] of Object.entries(peaks)) {
    line(rate / steepest, rate, x1, rate, name === "double" ? "ceiling main" : "ceiling");
    const place = { x: RIGHT, y: Y(rate) - 4, "text-anchor": "end", class: "aside" };
    taken.push(add("text", place, `${name} ${short(rate)} GFlop/s`).getBBox());
  }

  const radius = (point) => 3.5 + 9 * Math.sqrt(point.share);
  for (const point of points) {
    const dot = add("circle", { cx: X(point.x), cy: Y(point.y), r: radius(point), fill: point.colour });
    add("title", {}, `${point.name}\n${short(point.x)} Flop/B, ${short(point.y)} GFlop/s, ${short(100 * point.share)}%`, dot);
    taken.push(dot.getBBox());
  }
  // The costliest are named first, each on the first side of its dot that has room.
  for (const point of points.slice(0, 12)) {
    const label = add("text", {}, point.name.replace(/^(\w+::)+/, "").slice(0, 40)), { width, height } = label.getBBox();
    const [x, y, r] = [X(point.x), Y(point.y), radius(point) + 3];
    const sides = [[x + r, y], [x - r - width, y], [x - width / 2, y + r + 6], [x - width / 2, y - r - 6]];
    const room = sides.map(([left, middle]) => ({ x: left, y: middle - height / 2, width, height })).find(isFree);
    if (!room) label.remove();
    else {
      label.setAttribute("transform", `translate(${room.x} ${room.y + 0.78 * height})`);
      taken.push(room);
    }
  }
}
