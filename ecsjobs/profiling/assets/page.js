const figures = JSON.parse(byId("figures").textContent);
const views = JSON.parse(byId("views").textContent);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let [timeline, strip, colours, drawPending] = [null, null, themeColours(), false];

function drawSoon() {
  if (drawPending || !timeline) return;
  drawPending = true;
  requestAnimationFrame(() => {
    drawPending = false;
    timeline.draw(colours);
    strip.draw(colours);
    const [first, last] = timeline.shownFrames.map((frame) => timeline.view.frames.number[frame]);
    const frames = first === last ? `frame ${first}` : `frames ${first} to ${last}`;
    byId("shown").textContent = `${duration(timeline.to - timeline.from)} of ${frames}`;
  });
}

function showProfile(number) {
  const [profile, view] = [figures.profiles[number], views[number]];
  const hues = new Map(); // a system's copy or grid has the system's colour
  let job = 0;
  for (const label of view.labels) {
    if (!label.systems.length) label.colour = SYNC_COLOUR;
    else {
      if (!hues.has(label.systems[0])) hues.set(label.systems[0], PALETTE[hues.size % PALETTE.length]);
      Object.assign(label, profile.systems[job++], { colour: hues.get(label.systems[0]) });
    }
  }
  const held = view.frames.length.length;
  byId("strip-note").textContent =
    (held < profile.frames ? `the first ${amount(held)} of ${amount(profile.frames)}; ` : "") + "click one to see it below";
  byId("path").textContent = `critical path, ${duration(profile.critical_ns)}`;
  drawTiles(profile, figures.compile_ns);
  drawAdvice(profile);
  drawPrediction(profile);
  drawGraph(byId("graph"), view, profile);
  drawTables(view, profile);
  timeline = new Timeline(byId("timeline"), view, profile, drawSoon);
  strip = new Strip(byId("strip"), timeline);
  timeline.showTypical();
}

function retheme() {
  colours = themeColours();
  drawSoon();
}

byId("theme").onclick = () => {
  const style = document.documentElement.style;
  style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches) ? "light" : "dark";
  retheme();
};
prefersDark.onchange = retheme;
new ResizeObserver(drawSoon).observe(document.body);
byId("typical").onclick = () => timeline.showTypical();
byId("slowest").onclick = () => timeline.showSlowest();
byId("all").onclick = () => timeline.show(0, timeline.total);
byId("profile").onchange = (event) => showProfile(event.target.selectedIndex);

byId("profile").append(...figures.profiles.map((profile, number) => {
  const names = views[number].graph.signatures.map(([name]) => name);
  const systems = names.length > 3 ? `${names.slice(0, 2).join(", ")} and ${names.length - 2} more` : names.join(", ");
  return element("option", {}, `${counted(profile.workers, "worker")}, ${counted(profile.frames, "frame")}: ${systems}`);
}));
byId("profile").hidden = views.length < 2;
const warnings = views.length ? figures.warnings : [...figures.warnings, "No frame was recorded."];
byId("warnings").append(...warnings.map((text) => element("p", {}, prose(text))));
if (views.length) showProfile(0);
else document.querySelector("main").hidden = true;
