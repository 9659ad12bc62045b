const GUTTER = 104;
const AXIS = 22;

/** A lane for each worker. Frames lie end to end, without the time that the program spent between them. */
class Timeline {
  constructor(canvas, view, profile, onChange) {
    Object.assign(this, { canvas, view, profile, onChange });
    const lengths = view.frames.length;
    this.median = lengths.toSorted((a, b) => a - b)[lengths.length >> 1];
    this.frameStarts = new Float64Array(lengths.length);
    let clock = 0;
    lengths.forEach((length, frame) => {
      this.frameStarts[frame] = clock;
      clock += length;
    });
    this.total = Math.max(clock, 1);
    this.lanes = view.lanes.map((lane) => this.placed(lane));
    this.laneHeight = clamp(Math.floor(420 / this.lanes.length), 14, 34);
    this.listen();
  }

  placed(lane) {
    const [starts, ends] = [new Float64Array(lane.start.length), new Float64Array(lane.start.length)];
    let span = 0;
    lane.counts.forEach((count, frame) => {
      for (const stop = span + count; span < stop; span++) {
        starts[span] = this.frameStarts[frame] + lane.start[span];
        ends[span] = starts[span] + lane.length[span];
      }
    });
    return { ...lane, starts, ends };
  }

  get scale() { return Math.max(this.width - GUTTER, 1) / (this.to - this.from); }
  x(time) { return GUTTER + (time - this.from) * this.scale; }
  time(x) { return this.from + (x - GUTTER) / this.scale; }
  frameAt(time) { return Math.max(firstAbove(this.frameStarts, time) - 1, 0); }
  get shownFrames() { return [this.frameAt(this.from), this.frameAt(this.to - 1)]; }

  show(from, to) {
    const length = Math.min(Math.max(to - from, 100), this.total);
    this.from = clamp(from, 0, this.total - length);
    this.to = this.from + length;
    this.onChange();
  }

  showFrames(first, count) {
    const last = Math.min(first + count, this.frameStarts.length) - 1;
    this.show(this.frameStarts[first], this.frameStarts[last] + this.view.frames.length[last]);
  }

  /** The two frames in a row that are nearest the median. */
  showTypical() {
    const off = this.view.frames.length.map((length) => Math.abs(length - this.median));
    const cost = (frame) => off[frame] + (off[frame + 1] ?? Infinity);
    this.showFrames(off.reduce((best, _, frame) => (cost(frame) < cost(best) ? frame : best), 0), 2);
  }

  showSlowest() {
    const lengths = this.view.frames.length;
    this.showFrames(lengths.reduce((best, length, frame) => (length > lengths[best] ? frame : best), 0), 1);
  }

  zoom(factor, about = (this.from + this.to) / 2) {
    factor = Math.max(factor, 100 / (this.to - this.from));
    this.show(about - (about - this.from) * factor, about + (this.to - about) * factor);
  }

  pan(pixels) {
    this.show(this.from + pixels / this.scale, this.to + pixels / this.scale);
  }

  listen() {
    const canvas = this.canvas;
    let grabbedAt = 0;
    canvas.onwheel = (event) => {
      event.preventDefault();
      hideTooltip();
      const pixels = event.deltaMode ? 30 : 1;
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX * pixels);
      else this.zoom(Math.exp(event.deltaY * pixels * 0.003), this.time(Math.max(event.offsetX, GUTTER)));
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      grabbedAt = event.clientX;
      hideTooltip();
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return this.hover(event);
      this.pan(grabbedAt - event.clientX);
      grabbedAt = event.clientX;
    };
    canvas.onpointerleave = hideTooltip;
    canvas.ondblclick = (event) => this.showFrames(this.frameAt(this.time(event.offsetX)), 1);
    canvas.onkeydown = (event) => {
      const [pan, zoom] = [{ ArrowLeft: -80, ArrowRight: 80 }[event.key], { ArrowUp: 0.7, ArrowDown: 1 / 0.7 }[event.key]];
      if (pan) this.pan(pan);
      if (zoom) this.zoom(zoom);
      if (pan || zoom) event.preventDefault();
    };
  }

  hover(event) {
    const worker = Math.floor((event.offsetY - AXIS) / this.laneHeight);
    const [lane, time, slack] = [this.lanes[worker], this.time(event.offsetX), 2 / this.scale];
    if (!lane || event.offsetX < GUTTER) return hideTooltip();
    const near = [0, slack].map((reach) => [firstAbove(lane.ends, time - reach), reach]);
    const [span] = near.find(([span, reach]) => lane.starts[span] <= time + reach) ?? [];
    if (span === undefined) return hideTooltip();
    const [label, length, items] = [this.view.labels[lane.label[span]], lane.length[span], lane.items[span]];
    showTooltip(
      event,
      label.name,
      `${duration(length)} on worker ${worker}, in frame ${this.view.frames.number[this.frameAt(lane.starts[span])]}`,
      label.kind === "sync" && counted(items, "command"),
      label.kind === "systems" && items && `${counted(items, "entity", "entities")}, ${duration(length / items)} each`,
      label.note,
    );
  }

  draw(colours) {
    const height = AXIS + this.lanes.length * this.laneHeight;
    const context = pen(this.canvas, height);
    this.width = this.canvas.clientWidth;
    this.lanes.forEach((lane, worker) => {
      const [top, thickness] = [AXIS + worker * this.laneHeight + 1, this.laneHeight - 3];
      context.fillStyle = colours.well;
      context.fillRect(GUTTER, top, this.width, thickness);
      this.drawLane(context, lane, top, thickness);
      context.fillStyle = colours.text;
      context.fillText(worker ? `worker ${worker}` : "caller", 0, top + thickness / 2);
      context.fillStyle = colours.muted;
      const use = percent(this.profile.worker_use[worker]);
      context.fillText(use, GUTTER - 6 - context.measureText(use).width, top + thickness / 2);
    });
    this.drawAxis(context, colours, height);
  }

  /** It skips to the next pixel after each span, so its cost depends on the width and not on the spans. */
  drawLane(context, lane, top, thickness) {
    for (let span = firstAbove(lane.ends, this.from); lane.starts[span] < this.to; ) {
      const left = Math.max(this.x(lane.starts[span]), GUTTER);
      const width = Math.min(this.x(lane.ends[span]), this.width) - left;
      const label = this.view.labels[lane.label[span]];
      context.fillStyle = label.colour;
      context.fillRect(left, top, Math.max(width - (width > 4 ? 1 : 0), 1), thickness);
      if (width > 30) {
        const room = Math.floor((width - 10) / 6.4);
        const full = `${label.name}  ${duration(lane.length[span])}`;
        const text = [full, label.name].find((text) => text.length <= room) ?? `${label.name.slice(0, room - 1)}…`;
        context.fillStyle = "#10151f";
        context.fillText(text, left + 6, top + thickness / 2 + 0.5, width - 9);
      }
      span = Math.max(span + 1, firstAbove(lane.ends, this.time(left + 1)));
    }
  }

  /** Frame numbers; and inside a frame, once there is room, the time since it began. */
  drawAxis(context, colours, height) {
    const mark = (time, text, colour, bottom) => {
      const x = Math.max(Math.round(this.x(time)), GUTTER);
      context.fillStyle = colour;
      if (time >= this.from) context.fillRect(x, 3, 1, bottom - 3);
      if (x + 5 + context.measureText(text).width < this.width) context.fillText(text, x + 5, 10);
      return x + 90;
    };
    const least = 100 / this.scale;
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least);
    const [first, last] = this.shownFrames;
    const crowded = (last - first) * 90 > this.width;
    for (let frame = first; frame <= last; ) {
      const [start, length] = [this.frameStarts[frame], this.view.frames.length[frame]];
      const free = mark(start, `frame ${this.view.frames.number[frame]}`, colours.text, crowded ? AXIS : height);
      const end = Math.min(start + length - 0.6 * least, this.to);
      for (let tick = Math.ceil((this.time(free) - start) / step) * step; start + tick < end; tick += step) {
        mark(start + tick, duration(tick, 8), colours.muted, AXIS - 4);
      }
      frame = Math.max(frame + 1, firstAbove(this.frameStarts, this.time(free)));
    }
  }
}
