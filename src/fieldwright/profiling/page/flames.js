// The flame graph. Names reach the page only as textContent and title, so they stay text.
{
  const ROW = 22, LETTER = 7, NARROWEST = 1 / 2000;
  const [graph, search, matched] = ["flames", "search", "matched"].map((id) => document.getElementById(id));
  const hint = matched.textContent;
  const root = { depth: -1, start: 0, next: 0, cost: data.total, children: [] };
  const path = [root];
  for (const [depth, cost, name, colour] of data.frames) {
    const parent = path[depth], [label, full] = data.names[name];
    const frame = { depth, cost, label, full, colour, parent, start: parent.next, next: parent.next, children: [] };
    parent.next += cost;
    parent.children.push(frame);
    path[depth + 1] = frame;
  }
  let focus = root, graphWidth;

  const percent = (cost) => `${((100 * cost) / (data.total || 1)).toFixed(1)}%`;
  const matches = (frame) => search.value && frame.label.toLowerCase().includes(search.value.toLowerCase());

  // Where a name has no room, its outer scopes go first.
  function fitted(label, pixels) {
    while (LETTER * label.length > pixels && /^\w+::/.test(label)) label = label.replace(/^\w+::/, "");
    return pixels > 4 * LETTER ? label : "";
  }

  function box(frame, left, width) {
    const element = document.createElement("div");
    element.className = "frame";
    element.classList.toggle("caller", frame.depth < focus.depth);
    element.classList.toggle("match", Boolean(matches(frame)));
    Object.assign(element.style, {
      top: `${ROW * frame.depth}px`, left: `${100 * left}%`, width: `${100 * width}%`, background: frame.colour,
    });
    element.textContent = fitted(frame.label, width * graphWidth);
    const amount = frame.cost.toLocaleString("en", { maximumSignificantDigits: 4 });
    element.title = `${frame.label}\n${amount} ${data.unit}, ${percent(frame.cost)}`;
    if (frame.full !== frame.label) element.title += `\n\n${frame.full.slice(0, 1000)}`;
    element.onclick = () => draw(frame);
    return element;
  }

  function draw(chosen) {
    focus = chosen;
    graphWidth = graph.clientWidth;
    const boxes = document.createDocumentFragment(), waiting = [...focus.children];
    let deepest = focus.depth;
    for (let frame = focus; frame !== root; frame = frame.parent) boxes.append(box(frame, 0, 1));
    for (const frame of waiting) {
      if (!(frame.cost > NARROWEST * focus.cost)) continue;
      boxes.append(box(frame, (frame.start - focus.start) / focus.cost, frame.cost / focus.cost));
      deepest = frame.depth;
      waiting.push(...frame.children);
    }
    graph.replaceChildren(boxes);
    graph.style.height = `${ROW * (deepest + 1)}px`;
    graph.classList.toggle("searching", Boolean(search.value));
  }

  search.oninput = () => {
    let found = 0;
    const waiting = [...root.children];
    for (const frame of waiting) {
      if (matches(frame)) found += frame.cost;
      else waiting.push(...frame.children);
    }
    matched.textContent = search.value ? `Matches have ${percent(found)} of the cost.` : hint;
    draw(focus);
  };
  document.getElementById("reset").onclick = () => draw(root);
  window.onresize = () => draw(focus);
  draw(root);
}
