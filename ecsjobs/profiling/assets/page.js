const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let [timeline, strip, graph, colours, drawPending] = [null, null, null, null, false];

/** Shows what `report.page_data` gives. It can be called again with newer data. */
function showReport({ figures, views }) {
  const choice = byId("profile");
  choice.replaceChildren(...figures.profiles.map((profile, number) => {
    const names = views[number].graph.signatures.map(([name]) => name);
    const systems = names.length > 3 ? `${names.slice(0, 2).join(", ")} and ${names.length - 2} more` : names.join(", ");
    return element("option", {}, `${number + 1}. ${counted(profile.workers, "worker")}, ${counted(profile.frames, "frame")}: ${systems}`);
  }));
  choice.hidden = views.length < 2;
  const show = () => showProfile(figures.profiles[choice.selectedIndex], views[choice.selectedIndex], figures.compile_ns);
  choice.onchange = () => {
    history.replaceState({ profile: choice.selectedIndex }, ""); // for Back and a reload
    show();
  };
  const warnings = views.length ? figures.warnings : [...figures.warnings, "No frame was recorded."];
  byId("warnings").replaceChildren(...warnings.map((text) => element("p", {}, prose(text))));
  document.querySelector("main").hidden = !views.length;
  choice.selectedIndex = Math.min(history.state?.profile ?? 0, views.length - 1);
  if (views.length) show();
}

function showProfile(profile, view, compileNs) {
  completeLabels(view, profile);
  timeline = new Timeline(byId("timeline"), view, profile, drawSoon);
  strip = new Strip(byId("strip"), timeline);
  graph = new Graph(byId("graph"), byId("job-details"), view, profile);
  byId("strip-note").textContent = strip.note;
  byId("path").textContent = `critical path, ${duration(profile.critical_ns)}`;
  drawTiles(profile, compileNs);
  drawAdvice(profile);
  drawPrediction(profile);
  drawTables(view, profile);
  graph.draw();
  timeline.showTypical();
}

function drawSoon() {
  if (drawPending || !timeline) return;
  drawPending = true;
  requestAnimationFrame(() => {
    drawPending = false;
    graph.draw();
    timeline.draw(colours);
    strip.draw(colours);
    const [first, last] = timeline.shownFrames.map((frame) => timeline.view.frames.number[frame]);
    const frames = first === last ? `frame ${first}` : `frames ${first} to ${last}`;
    byId("shown").textContent = `${duration(timeline.to - timeline.from)} of ${frames}`;
    showSelection(byId("span-details"));
  });
}

function showSelection(panel) {
  const prompt = element("p", { class: "hint" }, "Select a span or a frame to see its details. Worker 0 is the calling thread.");
  const content = timeline.selected ? described(timeline.describe(timeline.selected)) : [prompt];
  // A screen reader speaks each replacement, and this runs for every pan.
  if (panel.textContent !== content.map((node) => node.textContent).join("")) panel.replaceChildren(...content);
}

/** Gives the stored theme, after storing `chosen` if there is one. A notebook's sandboxed frame has no storage. */
function storedTheme(chosen) {
  try {
    if (chosen) localStorage.setItem("ecsjobs-theme", chosen);
    return localStorage.getItem("ecsjobs-theme") ?? "";
  } catch {
    return chosen ?? "";
  }
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  colours = themeColours();
  drawSoon();
}

byId("theme").onclick = () => {
  const theme = document.documentElement.style.colorScheme;
  setTheme(storedTheme((theme ? theme === "dark" : prefersDark.matches) ? "light" : "dark"));
};
prefersDark.onchange = () => setTheme(document.documentElement.style.colorScheme);
new ResizeObserver(drawSoon).observe(document.body);
for (const event of ["scroll", "keydown", "resize"]) addEventListener(event, hideTooltip, true);
byId("typical").onclick = () => timeline.showTypical();
byId("slowest").onclick = () => timeline.showSlowest();
byId("all").onclick = () => timeline.show(0, timeline.total);
byId("zoom-in").onclick = () => timeline.zoom(1 / ZOOM_STEP);
byId("zoom-out").onclick = () => timeline.zoom(ZOOM_STEP);

setTheme(storedTheme());
showReport({ figures: JSON.parse(byId("figures").textContent), views: JSON.parse(byId("views").textContent) });
