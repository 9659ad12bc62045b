const [FIT_MARGIN, REFIT_BELOW, LARGEST_CELL, PICK_PIXELS] = [0.92, 0.55, 64, 16];

/** Whether two pieces of an answer are equal, to the bit. */
function isSame(a, b) {
  if (!a || !b || typeof a !== "object" || a.constructor !== b.constructor) return a === b;
  if (!ArrayBuffer.isView(a)) return Object.keys({ ...a, ...b }).every((name) => isSame(a[name], b[name]));
  const [ours, theirs] = [a, b].map((each) => new Int32Array(each.buffer, each.byteOffset, each.byteLength / 4));
  let place = 0;
  while (place < ours.length && ours[place] === theirs[place]) place++;
  return place === ours.length && place === theirs.length;
}

/** Entities over a heat map. It keeps all in sight until it is moved. `centre` and `scale` are its camera. */
class WorldMap {
  constructor(canvas, onSelect) {
    Object.assign(this, { canvas, onSelect, centre: [0, 0], scale: 1, fitted: 1, isMoved: false, data: {}, cost: 0 });
    this.drawSoon = beforePaint(() => this.draw());
    new ResizeObserver(this.drawSoon).observe(canvas);
    steerMap(this);
  }

  get upward() { return byId("flip").checked ? -1 : 1; }

  /** `key` names the world and the axes. When it changes, so does the meaning of the camera. */
  show(data, key) {
    if (key === this.key && isSame(data, this.data)) return; // as it is all through a pause
    if (key !== this.key) Object.assign(this, { key, isMoved: false, box: null });
    this.data = data;
    this.repaint();
  }

  /** The colours are out of date. */
  repaint() {
    this.paint = null;
    this.drawSoon();
  }

  fit() {
    Object.assign(this, { isMoved: false, box: null });
    this.drawSoon();
  }

  toWorld(across, down) {
    const { canvas, centre, scale } = this;
    return [centre[0] + (across - canvas.clientWidth / 2) / scale, centre[1] - (this.upward * (down - canvas.clientHeight / 2)) / scale];
  }

  pan(across, down) {
    this.centre = [this.centre[0] + across / this.scale, this.centre[1] - (this.upward * down) / this.scale];
    this.isMoved = true;
    this.drawSoon();
  }

  zoom(factor, about = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]) {
    const before = this.toWorld(...about);
    this.scale = clamp(this.scale * factor, this.fitted / 1e3, this.fitted * 1e9);
    const after = this.toWorld(...about);
    this.centre = this.centre.map((value, axis) => value + before[axis] - after[axis]);
    this.pan(0, 0);
  }

  /** A cell of a heat map reaches from its index to the next, so a point on a lattice is drawn mid-cell. */
  get offset() { return this.data.points?.lattice && this.data.heat ? 0.5 : 0; }

  pick(across, down, pixels) {
    const [{ points }, [x, y]] = [this.data, this.toWorld(across, down)];
    const reach = Math.max(pixels / this.scale, points?.lattice ? 0.71 : 0);
    const point = points ? nearestPoint(points, x - this.offset, y - this.offset, reach) : -1;
    if (point >= 0) this.onSelect(`e${points.ids[point]}`);
  }

  /** The camera moves only when what is shown leaves its box or shrinks well inside, or the map would shake. */
  follow(width, height) {
    const { points, heat } = this.data;
    const box = this.paint.extents.map(([low, high], axis) => {
      const pad = points?.lattice ? 0.5 : 0;
      [low, high] = [low - pad + this.offset, high + pad + this.offset];
      return heat ? [Math.min(low, 0), Math.max(high, heat.extent[axis])] : [low, high];
    });
    if (!box.every(([low, high]) => low <= high)) return;
    const scaleOf = (box) => FIT_MARGIN * Math.min(...[width, height].map((side, axis) => side / (box[axis][1] - box[axis][0])));
    const isInside = this.box?.every(([low, high], axis) => {
      const slack = 0.03 * (high - low);
      return box[axis][0] >= low - slack && box[axis][1] <= high + slack;
    });
    if (!isInside || scaleOf(this.box) < REFIT_BELOW * scaleOf(box)) this.box = box;
    this.fitted = Number.isFinite(scaleOf(this.box)) && scaleOf(this.box) > 0 ? scaleOf(this.box) : 10;
    if (!this.isMoved) [this.scale, this.centre] = [this.fitted, this.box.map(([low, high]) => low / 2 + high / 2)];
  }

  colourAll() {
    const { points, heat, colours, arrays } = this.data;
    const nameIn = (choices, key) => choices.find(([each]) => each === key)?.[1];
    const [pixels, legend] = points ? paintPoints(points, theme.name, nameIn(colours, points.colour)) : [];
    const [cells, heatLegend] = heat?.cells.length ? paintHeat(heat, theme.name, nameIn(arrays, heat.key), byId("log").checked) : [];
    patch(byId("legend"), legend, heatLegend);
    this.paint = { pixels, cells, extents: [points?.x ?? [], points?.y ?? []].map(extentOf) };
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    const [start, [context, width, height], { points, heat, marked }] = [performance.now(), sheet(this.canvas), this.data];
    if (!this.paint) this.colourAll();
    this.follow(width, height);
    const scaleY = -this.upward * this.scale;
    const [left, top] = [width / 2 - this.centre[0] * this.scale, height / 2 - this.centre[1] * scaleY];
    const place = (x, y) => [left + x * this.scale, top + y * scaleY];
    if (points) this.drawPoints(context, [this.scale, scaleY, ...place(this.offset, this.offset)], width, height);
    else context.clearRect(0, 0, width, height);
    // The points have replaced every pixel, so what lies beneath them is drawn afterwards.
    Object.assign(context, { globalCompositeOperation: "destination-over", imageSmoothingEnabled: false });
    const labels = this.drawGrid(context, width, height, place);
    if (this.paint.cells) {
      context.save();
      context.transform(0, scaleY * heat.stride, this.scale * heat.stride, 0, left, top);
      context.drawImage(this.paint.cells, 0, 0);
      context.restore();
    }
    Object.assign(context, { globalCompositeOperation: "source-over", fillStyle: theme.muted, strokeStyle: theme.card, lineWidth: 3, lineJoin: "round" });
    for (const label of labels) {
      context.strokeText(...label);
      context.fillText(...label);
    }
    if (marked) this.drawRing(context, place(marked[0] + this.offset, marked[1] + this.offset), 9);
    if (this.canvas.matches(":focus-visible")) this.drawRing(context, [width / 2, height / 2], 2);
    this.cost = performance.now() - start;
  }

  /** Returns the labels, to be drawn over the points. */
  drawGrid(context, width, height, place) {
    const [[x0, y0], [x1, y1], labels] = [this.toWorld(0, 0), this.toWorld(width, height), []];
    const least = Math.max(110 / this.scale, this.data.points?.lattice ? 1 : 0);
    context.fillStyle = "#8892a626";
    for (const [x, text] of ticks(x0, x1, Infinity, least)) {
      const across = Math.round(place(x, 0)[0]);
      context.fillRect(across, 0, 1, height);
      if (across + 4 + context.measureText(text).width < width) labels.push([text, across + 4, height - 5]);
    }
    for (const [y, text] of ticks(Math.min(y0, y1), Math.max(y0, y1), Infinity, least)) {
      const down = Math.round(place(0, y)[1]);
      context.fillRect(0, down, width, 1);
      if (down > 14 && down < height - 16) labels.push([text, 4, down - 4]);
    }
    return labels;
  }

  /** Points shrink as they crowd. On a lattice each fills its cell. */
  drawPoints(context, transform, width, height) {
    const [{ points, heat }, { width: across, height: down }] = [this.data, this.canvas];
    const spacing = Math.sqrt((width * height) / Math.max(points.x.length, 1)) * Math.sqrt(this.scale / this.fitted);
    const isCell = points.lattice && this.scale >= 2 && points.x.length * this.scale ** 2 < 40 * width * height * (this.scale / this.fitted) ** 2;
    const cell = Math.min(this.scale, LARGEST_CELL) * (heat ? 0.7 : this.scale > 5 ? 0.88 : 1);
    const size = Math.max(Math.round((isCell ? cell : clamp(0.42 * spacing, 1, 7)) * devicePixelRatio), 1);
    if (this.image?.width !== across || this.image.height !== down) this.image = new ImageData(across, down);
    splat(this.image, points, this.paint.pixels, transform.map((each) => each * devicePixelRatio), stampOf(size, isCell && !heat));
    context.putImageData(this.image, 0, 0);
  }

  drawRing(context, [across, down], radius) {
    for (const [colour, lineWidth] of [[theme.card, 5], [theme.text, 2]]) {
      Object.assign(context, { strokeStyle: colour, lineWidth });
      context.beginPath();
      context.arc(across, down, radius, 0, 2 * Math.PI);
      context.stroke();
    }
  }
}

/** The array that the entities seem to move over: the first of two dimensions that holds most of them. */
function likelyHeat({ arrays, points }) {
  const holds = (values, side) => values.filter((value) => value >= 0 && value <= side).length >= 0.9 * values.length;
  const fits = (shape) => !points?.x.length || (shape.length === 2 && holds(points.x, shape[0]) && holds(points.y, shape[1]));
  return arrays.find(([, , shape]) => shape.every(Boolean) && fits(shape))?.[0] ?? "none";
}

function showMapOptions({ positions, colours, arrays, position, points, heat }) {
  offer(byId("position"), [...positions, ["none", "none"]], position);
  offer(byId("colour"), [["table", "by table"], ...colours], points?.colour ?? "table");
  offer(byId("heat"), [["none", "none"], ...arrays.map(([key, name]) => [key, name])], heat?.key ?? "none");
  const shown = { colour: points, heat: arrays.length, log: heat, layer: heat?.layers > 1 };
  for (const [name, isShown] of Object.entries(shown)) byId(`${name}-label`).hidden = !isShown;
  if (heat) byId("layer").max = heat.layers - 1;
  patch(byId("map-note"), [
    points?.stride > 1 && `Thinned: ${amount(points.x.length)} of ${amount(points.total)} entities are drawn.`,
    heat?.stride > 1 && `Thinned: one cell in ${heat.stride} along each side is drawn.`,
    !positions.length && !heat && "Nothing to draw: no component has a vector, or two numbers such as x and y.",
  ].filter(Boolean).join(" "));
}
