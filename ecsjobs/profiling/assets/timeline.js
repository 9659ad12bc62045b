const GUTTER = 104;
const AXIS = 22;

/** The text, or if it is too wide its two ends: long names often differ only in the last few letters. */
function shortened(context, text, room) {
  const letters = [...text];
  let kept = Math.min(Math.floor((letters.length * room) / context.measureText(text).width), letters.length);
  if (kept === letters.length) return text;
  const ends = () => `${letters.slice(0, (kept + 1) >> 1).join("")}…${letters.slice(letters.length - (kept >> 1)).join("")}`;
  while (kept > 0 && context.measureText(ends()).width > room) kept--;
  return kept < 4 ? "" : ends();
}

/**
 * A lane for each worker. Frames lie end to end, without the time that the program spent between them.
 * A place in it is { worker, span }, or { frame }. `onChange` is called when it needs drawing.
 */
class Timeline {
  constructor(canvas, view, profile, onChange) {
    Object.assign(this, { canvas, view, profile, onChange, width: canvas.clientWidth, selected: null });
    const lengths = view.frames.length;
    this.frameStarts = new Float64Array(lengths.length);
    let clock = 0;
    lengths.forEach((length, frame) => {
      this.frameStarts[frame] = clock;
      clock += length;
    });
    this.total = Math.max(clock, 1);
    this.lanes = view.lanes.map((lane) => this.placed(lane));
    this.laneHeight = clamp(Math.floor(420 / this.lanes.length), 14, 34);
    steer(this);
  }

  placed(lane) {
    const [starts, ends] = [new Float64Array(lane.start.length), new Float64Array(lane.start.length)];
    let span = 0;
    const spansSoFar = lane.counts.map((count, frame) => {
      for (const stop = span + count; span < stop; span++) {
        starts[span] = this.frameStarts[frame] + lane.start[span];
        ends[span] = starts[span] + lane.length[span];
      }
      return span;
    });
    return { ...lane, starts, ends, spansSoFar };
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
    hideTooltip();
    this.onChange();
  }

  showFrames(first, count) {
    const last = Math.min(first + count, this.frameStarts.length) - 1;
    this.show(this.frameStarts[first], this.frameStarts[last] + this.view.frames.length[last]);
  }

  /** The two frames in a row that are nearest the median; where there is little room, the first of them. */
  showTypical() {
    const off = this.view.frames.length.map((length) => Math.abs(length - this.profile.frame_ns.p50));
    const cost = (frame) => off[frame] + (off[frame + 1] ?? Infinity);
    const best = off.reduce((best, _, frame) => (cost(frame) < cost(best) ? frame : best), 0);
    this.showFrames(best, this.width < 600 ? 1 : 2);
  }

  showSlowest() {
    const lengths = this.view.frames.length;
    this.selectFrame(lengths.reduce((best, length, frame) => (length > lengths[best] ? frame : best), 0));
  }

  zoom(factor, about = this.centre) {
    factor = Math.max(factor, 100 / (this.to - this.from));
    this.show(about - (about - this.from) * factor, about + (this.to - about) * factor);
  }

  pan(pixels) {
    this.show(this.from + pixels / this.scale, this.to + pixels / this.scale);
  }

  select(place) {
    this.selected = place;
    this.onChange();
  }

  selectFrame(frame) {
    this.showFrames(frame, 1);
    this.select({ frame });
  }

  /** The span of a worker that is nearest a time, if it has one within `reach` of it. */
  nearest(worker, time, reach = Infinity) {
    const lane = this.lanes[worker];
    if (!lane) return null;
    const distance = (span) => Math.max(lane.starts[span] - time, time - lane.ends[span], 0);
    const next = firstAbove(lane.ends, time);
    const [span] = [next, next - 1].filter((span) => distance(span) <= reach).sort((a, b) => distance(a) - distance(b));
    return span === undefined ? null : { worker, span };
  }

  /** The span within `pixels` of a point on the canvas. */
  spanAt(x, y, pixels) {
    return x < GUTTER ? null : this.nearest(Math.floor((y - AXIS) / this.laneHeight), this.time(x), pixels / this.scale);
  }

  extent({ worker, span }) {
    return [this.lanes[worker].starts[span], this.lanes[worker].ends[span]];
  }

  /** Whether a place is a span, of which some is shown. */
  inSight(place) {
    if (place?.span === undefined) return false;
    const [start, end] = this.extent(place);
    return end >= this.from && start <= this.to;
  }

  /** The middle of what is shown of the selected span, or else of all that is shown. */
  get centre() {
    const [start, end] = this.inSight(this.selected) ? this.extent(this.selected) : [this.from, this.to];
    return (Math.max(start, this.from) + Math.min(end, this.to)) / 2;
  }

  describe({ worker, span, frame }) {
    const frames = this.view.frames;
    if (frame !== undefined) {
      const alive = counted(frames.alive[frame], "entity", "entities");
      return [`frame ${frames.number[frame]}`, duration(frames.length[frame]), `${alive} at its end`];
    }
    const lane = this.lanes[worker];
    const [label, length, items] = [this.view.labels[lane.label[span]], lane.length[span], lane.items[span]];
    return [
      label.name,
      `${duration(length)} on worker ${worker}, in frame ${frames.number[firstAbove(lane.spansSoFar, span)]}`,
      label.kind === "sync" && counted(items, "command"),
      label.kind === "systems" && items && `${counted(items, "entity", "entities")}, ${duration(length / items)} each`,
      label.note,
    ];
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
      context.fillText(`worker ${worker}`, 0, top + thickness / 2);
      context.fillStyle = colours.muted;
      const use = percent(this.profile.worker_use[worker]);
      context.fillText(use, GUTTER - 6 - context.measureText(use).width, top + thickness / 2);
    });
    this.drawAxis(context, colours, height);
    if (this.inSight(this.selected)) this.drawSelection(context, colours);
  }

  drawSelection(context, colours) {
    const [left, right] = this.extent(this.selected).map((time) => clamp(this.x(time), GUTTER, this.width - 2));
    Object.assign(context, { strokeStyle: colours.text, lineWidth: 2 });
    context.strokeRect(left - 1, AXIS + this.selected.worker * this.laneHeight, right - left + 2, this.laneHeight - 1);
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
        const [room, full] = [width - 10, `${label.name}  ${duration(lane.length[span])}`];
        const text = context.measureText(full).width <= room ? full : shortened(context, label.name, room);
        context.fillStyle = "#10151f";
        context.fillText(text, left + 6, top + thickness / 2 + 0.5);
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
