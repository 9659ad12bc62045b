const [NODE_HEIGHT, ROW_PITCH, GRAPH_TOP, BARRIER_WIDTH] = [42, 52, 30, 6];

/** Each system takes a predecessor's row if it can. A long edge keeps its row clear, so that it crosses no box. */
function layOut({ columns, edges }) {
  const nodes = new Map();
  columns.forEach(({ stage, names }, column) => {
    for (const name of names) nodes.set(name, { name, column, isSync: stage === null, from: [], reach: column });
  });
  for (const [earlier, later] of edges) {
    const [tail, head] = [nodes.get(earlier), nodes.get(later)];
    if (!tail.isSync) head.from.push(tail);
    tail.reach = Math.max(tail.reach, head.column);
  }
  const freeFrom = []; // by row: the first column that is free
  const wish = (node) => (node.from.length ? Math.min(...node.from.map((tail) => tail.row)) : 0);
  for (const { stage, names } of columns) {
    if (stage === null) continue;
    for (const node of names.map((name) => nodes.get(name)).sort((a, b) => wish(a) - wish(b))) {
      for (node.row = wish(node); freeFrom[node.row] > node.column; ) node.row++;
      freeFrom[node.row] = node.reach;
    }
  }
  return { nodes, rows: freeFrom.length };
}

function drawGraph(holder, view, profile) {
  const { columns, edges, signatures } = view.graph;
  const { nodes, rows } = layOut(view.graph);
  const jobs = new Map(view.labels.filter((job) => job.kind === "systems").flatMap((job) => job.systems.map((name) => [name, job])));
  const parameters = new Map(signatures);
  const height = GRAPH_TOP + rows * ROW_PITCH;
  const widths = columns.map(({ stage, names }) =>
    stage === null ? BARRIER_WIDTH : clamp(7.2 * Math.max(...names.map((name) => name.length)) + 28, 116, 240));
  const gap = clamp((holder.clientWidth - sum(widths) - 40) / columns.length, 36, 110);
  const lefts = widths.map((_, column) => 10 + sum(widths.slice(0, column)) + gap * column);
  const middle = (node) => GRAPH_TOP + node.row * ROW_PITCH + NODE_HEIGHT / 2;
  const isCritical = (node) => node.isSync || jobs.get(node.name).critical;

  const bands = columns.map(({ stage, names: [name] }, column) => {
    const [x, width] = [lefts[column], widths[column]];
    const caption = shape("text", { class: "minor", x: x + width / 2, y: 17, "text-anchor": "middle" }, stage ? `stage ${stage}` : name);
    if (stage) return shape("g", {}, shape("rect", { class: "stage", x: x - 8, width: width + 16, height, rx: 8 }), caption);
    const sync = profile.syncs.find((sync) => sync.name === name);
    const bar = shape("rect", { class: "barrier", x, y: GRAPH_TOP - 4, width, height: height - GRAPH_TOP, rx: 3 });
    const cost = `${counted(sync.commands, "command")} a frame, in ${duration(sync.applying_ns)}`;
    return withTooltip(shape("g", {}, bar, caption), name, sync.reason, cost);
  });

  const lines = edges.map(([earlier, later, reason]) => {
    const [tail, head] = [nodes.get(earlier), nodes.get(later)];
    const [y1, y2] = [middle(tail.isSync ? head : tail), middle(head.isSync ? tail : head)];
    const [x1, x2] = [lefts[tail.column] + widths[tail.column], lefts[head.column] - 1];
    const bend = `H${x2 - gap + 1} C${x2 - gap / 2},${y1} ${x2 - gap / 2},${y2} ${x2 - 6},${y2}`;
    const d = `M${x1},${y1} ${bend} H${x2} m-6,-4 l6,4 l-6,4`;
    const line = shape("path", { class: isCritical(tail) && isCritical(head) ? "edge critical" : "edge", d });
    return withTooltip(shape("g", {}, line, shape("path", { class: "reach", d })), `${earlier} → ${later}`, reason);
  });

  const boxes = [...nodes.values()].filter((node) => !node.isSync).map((node) => {
    const [job, width] = [jobs.get(node.name), widths[node.column]];
    const time = job.systems.length > 1 ? `fused, ${duration(job.elapsed_ns)}` : duration(job.elapsed_ns);
    const box = shape(
      "g",
      { transform: `translate(${lefts[node.column]},${middle(node) - NODE_HEIGHT / 2})` },
      shape("rect", { class: job.critical ? "box critical" : "box", width, height: NODE_HEIGHT, rx: 7 }),
      shape("rect", { x: 7, y: 8, width: 4, height: NODE_HEIGHT - 16, rx: 2, fill: job.colour }),
      shape("text", { x: 18, y: 18 }, node.name.length > 29 ? `${node.name.slice(0, 28)}…` : node.name),
      shape("text", { class: "minor", x: 18, y: 33 }, time),
    );
    return withTooltip(box, node.name, ...parameters.get(node.name).map((text) => `\`${text}\``), job.note);
  });

  const width = (lefts.at(-1) ?? 0) + 32;
  const style = `width: clamp(${0.7 * width}px, 100%, ${width}px)`; // it shrinks while it can be read, then scrolls
  holder.replaceChildren(shape("svg", { viewBox: `0 0 ${width} ${height}`, style }, bands, lines, boxes));
}
