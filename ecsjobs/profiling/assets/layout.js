// Places a graph in rows, from the top down, within a width. It knows nothing of the page.

const [NARROWEST_BOX, WIDEST_BOX, BOX_GAP, LANE_WIDTH] = [104, 196, 10, 6];

/**
 * `nodes` are in an order that `edges` keep to. A node with `isBarrier` has a row of its own, after all before it.
 * Gives the rows, whose items are nodes and lanes, each with a `left` and a `width`. A lane is an edge's way through
 * a row, so that it crosses no box and shares no stretch with another. Each edge gets its `stops`: the items on it.
 */
function layOut(nodes, edges, width) {
  const rows = rowsOf(nodes, edges, Math.max(Math.floor(width / (NARROWEST_BOX + 3 * BOX_GAP)), 1));
  for (const edge of edges) {
    const lanes = rows.slice(edge.tail.row + 1, edge.head.row).map((row, place) => {
      row.push({ isLane: true, row: edge.tail.row + 1 + place, critical: edge.critical, above: [] });
      return row.at(-1);
    });
    edge.stops = [edge.tail, ...lanes, edge.head];
    edge.stops.slice(1).forEach((stop, place) => stop.above.push(edge.stops[place]));
  }
  for (const row of rows) spreadOut(row, width);
  const widest = Math.max(width, ...rows.map((row) => row.at(-1).left + row.at(-1).width));
  for (const node of nodes) if (node.isBarrier) node.width = widest;
  return rows;
}

/** Each node takes the first row that is below its predecessors and has room. */
function rowsOf(nodes, edges, mostInARow) {
  const [rows, incoming] = [[], Map.groupBy(edges, (edge) => edge.head)];
  let top = 0;
  for (const node of nodes) {
    node.above = [];
    node.row = node.isBarrier ? rows.length : Math.max(top, ...(incoming.get(node) ?? []).map(({ tail }) => tail.row + 1));
    while (rows[node.row]?.length >= mostInARow) node.row++;
    (rows[node.row] ??= []).push(node);
    if (node.isBarrier) top = rows.length;
  }
  return rows;
}

const middleOf = (item) => item.left + item.width / 2;

/** Each item goes as near as it can below those that it follows. The critical path keeps to the left. */
function spreadOut(row, width) {
  const lanes = row.filter((item) => item.isLane).length;
  const room = width - (row.length - 1) * BOX_GAP - lanes * LANE_WIDTH;
  const boxWidth = clamp(Math.floor(room / (row.length - lanes)), NARROWEST_BOX, WIDEST_BOX);
  for (const item of row) {
    const above = item.above.filter((other) => !other.isBarrier);
    item.width = item.isLane ? LANE_WIDTH : boxWidth;
    item.wish = above.length && !item.critical ? sum(above.map(middleOf)) / above.length : boxWidth / 2;
  }
  row.sort((a, b) => b.critical - a.critical || a.wish - b.wish);
  let [left, right] = [0, width];
  for (const item of row) {
    item.left = Math.max(item.wish - item.width / 2, left);
    left = item.left + item.width + BOX_GAP;
  }
  for (const item of row.toReversed()) {
    item.left = Math.min(item.left, right - item.width);
    right = item.left - BOX_GAP;
  }
  const overflow = Math.max(-row[0].left, 0);
  for (const item of row) item.left = Math.round(item.left + overflow);
}

/** Gives each edge the `xs` of its stops. Those that share a box leave and enter it apart, and in order. */
function spreadEnds(edges) {
  for (const edge of edges) edge.xs = edge.stops.map(middleOf);
  for (const [end, next] of [[0, 1], [-1, -2]]) {
    for (const [node, own] of Map.groupBy(edges, (edge) => edge.stops.at(end))) {
      const pitch = Math.min(node.width / (own.length + 1), 30);
      own.sort((a, b) => middleOf(a.stops.at(next)) - middleOf(b.stops.at(next))).forEach((edge, place) => {
        edge.xs.splice(end, 1, middleOf(node) + pitch * (place - (own.length - 1) / 2));
      });
    }
  }
  for (const { tail, head, xs } of edges) {
    if (tail.isBarrier) xs[0] = xs[1];
    if (head.isBarrier) xs[xs.length - 1] = xs.at(-2);
  }
}
