const [CHART_TOP, CHART_BOTTOM, CHART_RIGHT] = [16, 28, 20];

/** One field by frame. `cursor` is the frame whose value is read out, or null for the one being shown. */
class Chart {
  constructor(canvas) {
    Object.assign(this, { canvas, cursor: null });
    this.drawSoon = beforePaint(() => this.draw());
    new ResizeObserver(this.drawSoon).observe(canvas);
    const readAt = (frame) => {
      this.cursor = frame;
      this.drawSoon();
    };
    const step = (by) => () => this.data && readAt(this.data.frames[clamp(this.place + by, 0, this.data.frames.length - 1)]);
    canvas.onpointerdown = canvas.onpointermove = (event) => readAt(this.frameAt?.(event.offsetX) ?? null);
    canvas.onpointerleave = (event) => event.pointerType === "touch" || readAt(null);
    onKeys(canvas, { ArrowLeft: step(-1), ArrowRight: step(1), Home: step(-Infinity), End: () => readAt(null), Escape: () => readAt(null) });
  }

  show(data, frame) {
    Object.assign(this, { data, frame });
    offer(byId("series"), data.choices, data.series);
    this.drawSoon();
  }

  /** That of the last sample up to the cursor. */
  get place() { return Math.max(firstAbove(this.data.frames, (this.cursor ?? this.frame) + 0.5) - 1, 0); }

  draw() {
    if (!this.data || !this.canvas.clientWidth) return;
    const [[context, width, height], { frames, values, names }] = [sheet(this.canvas), this.data];
    context.clearRect(0, 0, width, height);
    if (!frames.length) return patch(byId("reading"), "No sample yet");
    const label = (value) => names?.[value] ?? figure(value);
    patch(byId("reading"), make("b", {}, label(values[this.place])), ` at frame ${amount(frames[this.place])}`);
    let [low, high] = extentOf(values);
    if (!(low < high)) [low, high] = low === high ? [low - (Math.abs(low) / 10 || 1), high + (Math.abs(low) / 10 || 1)] : [0, 1];
    const levels = names ? Object.entries(names) : ticks(low, high, height / 60, values.every(Number.isInteger) ? 1 : 0);
    const left = Math.min(Math.max(...levels.map(([, text]) => context.measureText(text).width), 10) + 18, width / 3);
    const [first, span] = [frames[0], Math.max(frames.at(-1) - frames[0], 1)];
    const x = (frame) => left + ((frame - first) / span) * (width - left - CHART_RIGHT);
    const y = (value) => height - CHART_BOTTOM - ((value - low) / (high - low)) * (height - CHART_TOP - CHART_BOTTOM);
    this.frameAt = (across) => first + ((across - left) / (width - left - CHART_RIGHT)) * span;

    Object.assign(context, { textAlign: "right", textBaseline: "middle" });
    for (const [value, text] of levels.filter(([value]) => value >= low && value <= high)) {
      context.fillStyle = theme.line;
      context.fillRect(left, Math.round(y(value)), width - left - CHART_RIGHT, 1);
      context.fillStyle = theme.muted;
      context.fillText(text, left - 8, y(value), left - 12);
    }
    Object.assign(context, { textAlign: "center", fillStyle: theme.muted });
    for (const [frame, text] of ticks(first, first + span, width / 110, 1)) context.fillText(text, x(frame), height - 12);

    Object.assign(context, { strokeStyle: theme.accent, fillStyle: theme.accent, lineWidth: 1.8, lineJoin: "round" });
    context.beginPath();
    values.forEach((value, place) => {
      const isJoined = Number.isFinite(values[place - 1]);
      if (isJoined && names) context.lineTo(x(frames[place]), y(values[place - 1]));
      context[isJoined ? "lineTo" : "moveTo"](x(frames[place]), y(value));
    });
    context.stroke();
    context.beginPath();
    context.arc(x(frames[this.place]), y(values[this.place]), 4, 0, 2 * Math.PI);
    context.fill();
  }
}
