// The call tree of all threads, outermost at the top. A frame's width is its total time.

/** Each node comes after its parent, and before its smaller siblings. Node 0 is the root. */
function flameTree({ names, nodes }) {
  const tree = nodes.map(([, name, micros, self_us, count], id) =>
    ({ id, name: names[name], micros, self_us, count, children: [], depth: 0, start: 0, filled: 0 }));
  for (const node of tree.slice(1)) {
    const parent = tree[nodes[node.id][0]];
    Object.assign(node, { parent, depth: parent.depth + 1, start: parent.start + parent.filled });
    parent.filled += node.micros;
    parent.children.push(node);
  }
  return tree[0];
}

function hueOf(name) {
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.codePointAt(0)) % 9973;
  return 170 + (hash % 110);
}

function addFlameGraph(flame) {
  if (flame.nodes.length < 2) return;
  const rowHeight = 22;
  const mostRows = 48;
  const root = flameTree(flame);
  let zoomed = root;
  let current = root;
  const status = element("p", { class: "name", role: "status" });
  const search = element("input", {
    type: "search", placeholder: "Highlight", "aria-label": "Highlight frames", oninput: draw,
  });
  const graph = element("div", {
    class: "flame", role: "application", tabindex: 0, onkeydown: press, onmouseleave: () => describe(current),
    "aria-label": "Flame graph. The arrow keys move, Enter zooms in and Escape zooms out.",
  });

  function describe(node) {
    status.textContent = `${node.name}: ${time(node.micros)}, ${percent(node.micros, root.micros)} of all` +
      (node === root ? "" : `; self ${time(node.self_us)}; ${whole(node.count)} ${node.count === 1 ? "call" : "calls"}`);
  }

  function zoom(node) {
    zoomed = current = node;
    draw();
  }

  function frameOf(node, row, left, width) {
    const wanted = search.value.toLowerCase();
    const dim = wanted ? !node.name.toLowerCase().includes(wanted) : node.depth < zoomed.depth;
    return element("div", {
      class: `frame${dim ? " dim" : ""}${node === current ? " current" : ""}`,
      style: `--hue:${hueOf(node.name)};top:${row * rowHeight}px;left:${100 * left}%;width:${100 * width}%`,
      onclick: () => zoom(node), onmouseenter: () => describe(node),
    }, width > 0.02 && node.name);
  }

  function draw() {
    const above = [];
    for (let node = zoomed.parent; node && above.length < 4; node = node.parent) above.unshift(node);
    const frames = above.map((node, row) => frameOf(node, row, 0, 1));
    let rows = above.length;
    for (let level = [zoomed]; level.length > 0 && rows < mostRows; rows++) {
      for (const node of level)
        frames.push(frameOf(node, rows, (node.start - zoomed.start) / zoomed.micros, node.micros / zoomed.micros));
      level = level.flatMap((node) => node.children).filter((node) => node.micros > zoomed.micros / 1500);
    }
    graph.style.height = `${rows * rowHeight}px`;
    replace(graph, frames);
    describe(current);
  }

  function press(event) {
    const siblings = current === zoomed ? [current] : current.parent.children;
    const place = siblings.indexOf(current);
    const moves = {
      ArrowUp: current.parent, ArrowDown: current.children[0],
      ArrowLeft: siblings[place - 1], ArrowRight: siblings[place + 1], Enter: current, Escape: root,
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    current = moves[event.key] ?? current;
    const outOfSight = current.depth < zoomed.depth || current.depth - zoomed.depth > mostRows - 5;
    if (event.key === "Enter" || outOfSight) zoomed = current;
    draw();
  }

  draw();
  addSection("flame", "Flame graph",
    element("div", { class: "controls" }, search,
      element("button", { type: "button", onclick: () => zoom(root) }, "Reset zoom")),
    graph, status,
    hint("All threads together. Click a frame to zoom, or move with the arrow keys and press Enter; Escape zooms out."));
}
