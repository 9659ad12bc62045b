const [ROW_GAP, GAP_FOR_AN_EDGE, ARROW_HEAD] = [14, 7, 6];
const BOX_INSET = 4; // room for a focused box's outline

/**
 * A box for each job, a bar for each sync point, and an arrow for each dependency. `panel` describes the selected one.
 * A bar stands for all the arrows to and from it, but for those on the critical path.
 */
class Graph {
  constructor(holder, panel, view, profile) {
    Object.assign(this, { holder, panel, profile, signatures: new Map(view.graph.signatures) });
    const nodes = view.labels.map((label, place) =>
      ({ label, isBarrier: label.kind === "sync", inside: view.graph.inside[place], critical: false, waitsFor: [], holdsUp: [] }));
    const edges = view.graph.edges.map((edge) => ({ ...edge, tail: nodes[edge.earlier], head: nodes[edge.later] }));
    for (const edge of edges) {
      edge.tail.holdsUp.push(edge);
      edge.head.waitsFor.push(edge);
      if (edge.critical) edge.tail.critical = edge.head.critical = true;
    }
    this.nodes = nodes.filter((node) => node.label.kind !== "playback");
    this.edges = edges.filter((edge) => edge.critical || !(edge.tail.isBarrier || edge.head.isBarrier));
    for (const node of this.nodes) node.button = this.box(node);
    for (const edge of this.edges) this.arrow(edge);
    onKeys(holder, { Escape: () => this.select(null) });
    this.select(null);
  }

  box(node) {
    const { name, colour, critical, elapsed_ns: elapsed } = node.label;
    const button = node.isBarrier
      ? element("button", { type: "button", class: "barrier" }, name, " ", element("small", {}, prose(node.label.reason)))
      : element(
        "button",
        { type: "button", class: `box${critical ? " critical" : ""}${elapsed ? "" : " idle"}`, style: `--colour: ${colour}` },
        element("span", {}, name),
        element("small", {}, elapsed ? duration(elapsed) : "idle"),
      );
    button.onclick = () => {
      this.select(this.selected === node ? null : node);
      button.scrollIntoView({ block: "nearest" }); // clear of the details, where they lie over the graph
    };
    return button;
  }

  /** A line, and a wider unseen one that is easier to hit. */
  arrow(edge) {
    edge.line = shape("path", { class: edge.critical ? "edge critical" : "edge" });
    edge.reach = shape("path", { class: "reach" });
    for (const path of [edge.line, edge.reach]) {
      path.onclick = () => this.select(this.selected === edge ? null : edge);
      path.onpointerenter = path.onpointermove = path.onpointerleave = (event) => {
        const pointed = edge.line.classList.toggle("pointed", event.type !== "pointerleave");
        showTooltip(event, pointed && this.describeEdge(edge));
      };
    }
  }

  /** Lays it out for the width that it now has. The browser wraps the names, so the rows are measured. */
  draw() {
    const [width, focused] = [this.holder.parentNode.clientWidth, document.activeElement];
    if (width === this.width) return;
    this.width = width;
    const rows = layOut(this.nodes, this.edges, width - 2 * BOX_INSET);
    spreadEnds(this.edges);
    const slanted = rows.map(() => 0); // the more edges change course below a row, the more room they get
    for (const { stops, xs } of this.edges) {
      xs.slice(1).forEach((x, place) => (slanted[stops[place].row] += Math.abs(x - xs[place]) > 40));
    }
    const strips = rows.map((row, number) => {
      const gap = number + 1 < rows.length ? ROW_GAP + GAP_FOR_AN_EDGE * clamp(2 * slanted[number], 1, 10) : 0;
      return this.strip(row.filter((item) => !item.isLane), gap);
    });
    // Every line lies above every reach, so a pointer that is on a line gets that line.
    const svg = shape("svg", { "aria-hidden": true }, this.edges.map((edge) => edge.reach), this.edges.map((edge) => edge.line));
    this.holder.replaceChildren(...strips, svg);
    const extents = strips.map((strip) => [strip.offsetTop, strip.offsetTop + strip.offsetHeight]);
    for (const edge of this.edges) {
      const d = route(edge.xs, edge.stops.map((stop) => extents[stop.row]));
      for (const path of [edge.line, edge.reach]) path.setAttribute("d", d);
    }
    if (this.holder.contains(focused)) focused.focus({ preventScroll: true });
  }

  strip(nodes, gap) {
    nodes.forEach(({ button, left, width }, place) => {
      const before = nodes[place - 1];
      Object.assign(button.style, { width: `${width}px`, marginLeft: `${left - (before ? before.left + before.width : 0)}px` });
    });
    return element("div", { class: "row", style: `margin-bottom: ${gap}px` }, nodes.map((node) => node.button));
  }

  /** A node, an edge or null. */
  select(item) {
    this.selected = item;
    for (const node of this.nodes) node.button.ariaPressed = node === item;
    for (const edge of this.edges) edge.line.classList.toggle("selected", [edge, edge.tail, edge.head].includes(item));
    this.panel.classList.toggle("selected", item !== null);
    if (!item) return this.panel.replaceChildren(...this.overview());
    const close = element("button", { type: "button", class: "close", "aria-label": "Close the details" }, "×");
    close.onclick = () => {
      this.select(null);
      item.button?.focus({ preventScroll: true });
    };
    this.panel.replaceChildren(close, ...(item.label ? this.details(item) : described(this.describeEdge(item))));
  }

  overview() {
    return [
      element("b", {}, "Critical path"),
      element("p", { id: "chain" }, this.profile.critical_path.join(" → ")),
      element("p", { class: "hint" }, "The chain of dependencies with the most elapsed time. It can pass through idle jobs."),
    ];
  }

  describeEdge({ tail, head, reason }) {
    return [`${tail.label.name} → ${head.label.name}`, reason];
  }

  details(node) {
    const { label } = node;
    const cost = node.isBarrier
      ? [label.reason, `${counted(label.commands, "command")} a frame, in ${duration(label.applying_ns)}`]
      : [`${duration(label.elapsed_ns)} elapsed and ${duration(label.work_ns)} of work in a frame`, label.note];
    const parameters = (name) => this.signatures.get(name).map((text) => element("code", {}, text));
    const reasons = (edges, end) => edges.map((edge) => [element("b", {}, edge[end].label.name), ": ", ...prose(edge.reason)]);
    const list = (heading, entries) =>
      (entries.length ? [element("h3", {}, heading), element("ul", {}, entries.map((entry) => element("li", {}, entry)))] : []);
    return [
      ...described([label.name, ...cost]),
      ...list("Waits for", node.waitsFor.length ? reasons(throughOwnSteps(node, "waitsFor", "tail"), "tail") : ["nothing"]),
      ...list("Holds up", reasons(throughOwnSteps(node, "holdsUp", "head"), "head")),
      ...list("In order inside it", node.inside.map(prose)),
      ...(label.kind === "systems" ? label.systems : []).flatMap((name) => list(`${name} takes`, parameters(name))),
    ];
  }
}

/** A node's edges on one side, and those of the steps that go with its system: a Grid waits on behalf of its reader. */
function throughOwnSteps(node, side, end) {
  const isOwn = (other) => !node.isBarrier && other.label.systems[0] === node.label.systems[0];
  return node[side].flatMap((edge) => [edge, ...(isOwn(edge[end]) ? throughOwnSteps(edge[end], side, end) : [])]);
}

/** An SVG path from the bottom of the first row to the top of the last: straight through each, and curved between. */
function route(xs, extents) {
  const steps = xs.slice(1).map((x, place) => {
    const [[, from], [top, bottom], isLast] = [extents[place], extents[place + 1], place === xs.length - 2];
    const to = isLast ? top - ARROW_HEAD : top;
    const bend = 0.4 * (to - from);
    return `C${xs[place]},${from + bend} ${x},${to - bend} ${x},${to} V${isLast ? top - 1 : bottom}`;
  });
  return `M${xs[0]},${extents[0][1]} ${steps.join(" ")} m-4,-${ARROW_HEAD} l4,${ARROW_HEAD} l4,-${ARROW_HEAD}`;
}
