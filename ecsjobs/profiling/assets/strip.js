const STRIP_HEIGHT = 64;

/** A bar for each frame, or for the slowest of the frames that share one. It steers the timeline. */
class Strip {
  constructor(canvas, timeline) {
    Object.assign(this, { canvas, timeline, frames: timeline.view.frames, times: timeline.profile.frame_ns });
    this.ceiling = Math.max(Math.min(this.times.max, 3 * this.times.p90), 1); // one spike must not flatten the rest
    const last = this.frames.length.length - 1;
    const step = (by) => () => timeline.selectFrame(clamp(this.current + by, 0, last));
    const page = Math.ceil(last / 10);
    onKeys(canvas, {
      ArrowLeft: step(-1), ArrowDown: step(-1), PageDown: step(-page), Home: step(-last),
      ArrowRight: step(1), ArrowUp: step(1), PageUp: step(page), End: step(last),
    });
    canvas.onclick = (event) => this.choose(event);
    canvas.onpointermove = (event) => {
      if (event.buttons) this.choose(event);
      showTooltip(event, event.offsetX >= GUTTER && this.bars && timeline.describe({ frame: this.frameAt(event) }));
    };
    canvas.onpointerleave = hideTooltip;
    canvas.ariaValueMax = last;
  }

  get note() {
    const [{ unbroken, length: { length: kept } }, all] = [this.frames, this.timeline.profile.frames];
    const first = unbroken ? `the first ${amount(unbroken)}, and of the rest ` : "";
    return [
      kept < all && `${amount(kept)} of ${amount(all)}: ${first}the slowest`,
      "select one to see it below",
      this.times.max > this.ceiling && "red is off the scale",
    ].filter(Boolean).join("; ");
  }

  get current() { return this.timeline.shownFrames[0]; }
  frameAt(event) { return this.bars[clamp(Math.floor((event.offsetX - GUTTER) / this.pitch), 0, this.bars.length - 1)]; }
  choose(event) { if (this.bars) this.timeline.selectFrame(this.frameAt(event)); }

  draw(colours) {
    const [context, lengths] = [pen(this.canvas, STRIP_HEIGHT), this.frames.length];
    const width = Math.max(this.canvas.clientWidth - GUTTER, 2);
    const count = Math.min(lengths.length, Math.floor(width / 2));
    const barOf = (frame) => Math.floor((frame * count) / lengths.length);
    const y = (ns) => STRIP_HEIGHT - Math.max(Math.min(ns / this.ceiling, 1) * STRIP_HEIGHT, 1);
    if (this.bars?.length !== count) {
      this.bars = Array(count);
      lengths.forEach((length, frame) => {
        if (!(lengths[this.bars[barOf(frame)]] >= length)) this.bars[barOf(frame)] = frame;
      });
    }
    this.pitch = width / count;
    this.canvas.ariaValueNow = this.current;
    this.canvas.ariaValueText = this.timeline.describe({ frame: this.current }).join(", ");
    const [first, last] = this.timeline.shownFrames.map(barOf);
    this.bars.forEach((frame, bar) => {
      const shown = bar >= first && bar <= last;
      context.fillStyle = shown ? colours.accent : lengths[frame] > this.ceiling ? colours.hot : colours.bar;
      context.fillRect(GUTTER + bar * this.pitch, y(lengths[frame]), this.pitch - clamp(this.pitch / 5, 0.5, 2), STRIP_HEIGHT);
    });
    context.fillStyle = colours.muted;
    const median = Math.round(y(this.times.p50));
    for (let x = GUTTER; x < GUTTER + width; x += 6) context.fillRect(x, median, 3, 1);
    context.fillText(`p50 ${duration(this.times.p50)}`, 0, clamp(median, 7, STRIP_HEIGHT - 7));
    if (median > 22) context.fillText(duration(this.ceiling), 0, 7);
  }
}
