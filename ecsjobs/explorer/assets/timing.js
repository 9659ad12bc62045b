const [TIMING_MILLISECONDS, TIMING_SHARE] = [1000, 0.02];
const MOST_MENU_CHARACTERS = 70;

/** The report's tiles, strip, timeline and graph, for the latest sampled frames. Touching them stops the updates. */
class TimingPanel {
  constructor() {
    Object.assign(this, { dueAt: 0, sampled: -1, live: byId("timing-live") });
    this.drawSoon = beforePaint(() => this.draw());
    for (const type of ["pointerdown", "focusin"]) byId("timing").addEventListener(type, () => (this.live.checked = false));
    byId("profile").onchange = () => this.showProfile();
    byId("zoom-in").onclick = () => this.timeline.zoom(1 / ZOOM_STEP);
    byId("zoom-out").onclick = () => this.timeline.zoom(ZOOM_STEP);
    new ResizeObserver(this.drawSoon).observe(byId("stage"));
    for (const type of ["scroll", "keydown"]) addEventListener(type, hideTooltip, true);
  }

  /** `sampled` counts the frames that the server has recorded. */
  async update(sampled, isBusy) {
    if (this.isAsking || !this.live.checked || sampled === this.sampled || (isBusy && performance.now() < this.dueAt)) return;
    this.isAsking = true;
    const data = await send("timing", {});
    this.isAsking = false;
    if (!data.views || !this.live.checked) return;
    Object.assign(this, { data, sampled, dueAt: performance.now() + clamp(data.cost_ms / TIMING_SHARE, TIMING_MILLISECONDS, 10_000) });
    const choices = data.views.map(({ graph }, number) => {
      const name = `${counted(data.figures.profiles[number].workers, "worker")}: ${graph.signatures.map(([name]) => name).join(", ")}`;
      return [name, name.length > MOST_MENU_CHARACTERS ? `${name.slice(0, MOST_MENU_CHARACTERS)}…` : name];
    });
    const chosen = choices.find(([name]) => name === byId("profile").value) ?? choices[0];
    offer(byId("profile"), choices, chosen?.[0]);
    byId("profile").hidden = choices.length < 2;
    byId("timing").hidden = !choices.length;
    patch(byId("timing-note"), choices.length
      ? "The latest sampled frames. Those run a system at a time are not timed."
      : "No frame has been timed yet. Play, or step a frame.");
    if (choices.length) this.showProfile();
  }

  showProfile() {
    const number = byId("profile").selectedIndex;
    const [profile, view] = [this.data.figures.profiles[number], this.data.views[number]];
    completeLabels(view, profile);
    this.timeline = new Timeline(byId("timeline"), view, profile, this.drawSoon);
    this.strip = new Strip(byId("strip"), this.timeline);
    this.graph = new Graph(byId("graph"), byId("job-details"), view, profile);
    drawTiles(profile, 0);
    patch(byId("strip-note"), this.strip.note);
    patch(byId("path"), `critical path, ${duration(profile.critical_ns)}`);
    this.timeline.showTypical();
    this.draw();
  }

  draw() {
    const { timeline } = this;
    if (!timeline || !byId("timing").clientWidth) return;
    this.graph.draw();
    for (const each of [timeline, this.strip]) each.draw(theme);
    patch(byId("span-details"), timeline.selected ? described(timeline.describe(timeline.selected)) : hint("Select a span to see its details."));
  }
}
