const PANELS = ["map", "tables", "entities", "chart", "timing"];
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const worldMap = new WorldMap(byId("map"), selectAfresh);
const [chart, timing] = [new Chart(byId("chart")), new TimingPanel()];
let [theme, showingMs, heatChosenFor] = [null, 0, null];

const drawingMs = () => showingMs + (view.panel === "map" ? worldMap.cost : 0);

function showStatus(status, answer) {
  const { paused, holding, place, ending, closed, recorded } = status;
  let [kind, text] = ["running", answer.busy && !latest?.frame ? "Running, or compiling" : "Running"];
  if (ending) [kind, text] = [ending.failure ? "failed" : "ended", ending.sentence + (closed ? " This is the last view." : "")];
  else if (paused) [kind, text] = ["paused", holding ? `Paused ${place}` : "Pausing at the next frame"];
  else if (answer.worlds?.length === 0) [kind, text] = ["waiting", "Waiting for the first `schedule.run`"];
  byId("status").className = kind;
  patch(byId("status"), prose(text));
  byId("ending").hidden = !ending?.failure;
  patch(byId("ending"), make("pre", {}, ending?.failure));
  patch(byId("play"), paused ? "Play" : "Pause");
  for (const name of ["play", "step-frame"]) allow(byId(name), !ending);
  allow(byId("step-system"), !ending && !recorded);
  byId("step-system").title = recorded ? "The program is recording a trace, which such a frame would be missing from" : "";
  byId("pace").disabled = Boolean(ending);
}

function showLost(error) {
  const ending = looking ? { sentence: `No answer: ${error.message}` } : latest?.status.ending ?? { sentence: "The program has gone." };
  showStatus({ ending, closed: !looking }, {});
}

function showWorlds({ worlds, world, member }) {
  offer(byId("world"), worlds.map(({ number, name }) => [number, name]), world);
  const { members } = worlds.find(({ number }) => number === world) ?? {};
  byId("world").hidden = worlds.length < 2 && !members;
  byId("member-label").hidden = !members;
  byId("member").max = members - 1;
  if (document.activeElement !== byId("member")) byId("member").value = member;
}

function showPast({ past, frame, alive, frame_ns: frameNs }, isStale) {
  const [slider, now] = [byId("moment"), past.last + 1];
  Object.assign(slider, { min: Math.min(past.first, past.last), max: now, disabled: past.first > past.last });
  if (!isStale) slider.value = past.moment || now;
  slider.ariaValueText = `frame ${frame}`;
  byId("past").title = past.too_large ? "This world is too large to keep" : `Earlier frames, kept within ${past.most_bytes >> 20} MiB`;
  allow(byId("back"), (past.moment || now) > past.first);
  for (const name of ["forward", "present"]) allow(byId(name), past.moment > 0);
  document.body.classList.toggle("looking-back", past.moment > 0);
  patch(
    byId("figures"),
    past.moment ? "Looking back at frame " : "Frame ", make("b", { id: "frame" }, amount(frame)),
    " · ", make("b", {}, amount(alive)), " alive",
    !past.moment && frameNs !== null && [" · ", make("b", {}, duration(frameNs, 2)), " a frame"],
  );
}

function showMap({ map, world, member }) {
  const guessKey = `${world} ${map.arrays.length}`;
  if (heatChosenFor !== guessKey && heatChosenFor !== "by hand") {
    heatChosenFor = guessKey;
    if (likelyHeat(map) !== view.heat) change({ heat: likelyHeat(map) });
  }
  showMapOptions(map);
  worldMap.show(map, [world, member, map.position, map.heat?.key].join());
}

/** `isStale` says that the user has asked for something else since. */
function show(answer, isStale) {
  const [start, { status }] = [performance.now(), answer];
  showStatus(status, answer);
  if (document.activeElement !== byId("pace")) byId("pace").value = status.pace;
  if (!answer.world) return;
  if (latest && answer.world !== latest.world && view.selected[0] === "e" && !isStale) selectAfresh("");
  latest = answer;
  showWorlds(answer);
  showPast(answer, isStale);
  showInspector(answer);
  showResources(answer);
  if (answer.map) showMap(answer);
  if (answer.tables) showTables(answer.tables);
  if (answer.entities) showEntities(answer.entities);
  if (answer.chart) chart.show(answer.chart, answer.frame);
  if (view.panel === "timing") timing.update(answer.sampled, !status.holding && !status.ending);
  showingMs = performance.now() - start;
}

async function control(action, fields = {}) {
  if (action !== "pace" && action !== "pause") view.moment = 0;
  await send("control", { action, ...fields });
  refresh();
}

function lookBack(moment) {
  if (latest) change({ moment: moment > latest.past.last ? 0 : Math.max(moment, latest.past.first), world: latest.world });
}

function openPanel(panel) {
  for (const name of PANELS) {
    Object.assign(byId(`${name}-tab`), { ariaSelected: String(name === panel), tabIndex: name === panel ? 0 : -1 });
    byId(`${name}-panel`).hidden = name !== panel;
  }
  timing.drawSoon();
  change({ panel });
  return byId(`${panel}-tab`);
}

/** The report keeps its theme under the same key. A frame in a notebook may have no storage. */
function applyTheme(chosen) {
  const style = document.documentElement.style;
  if (chosen) style.colorScheme = chosen;
  try {
    if (chosen) localStorage.setItem("ecsjobs-theme", chosen);
    style.colorScheme = localStorage.getItem("ecsjobs-theme") ?? "";
  } catch {}
  theme = { ...themeColours(), name: style.colorScheme || (systemIsDark.matches ? "dark" : "light") };
  worldMap.repaint();
  for (const each of [chart, timing]) each.drawSoon();
}

const clicks = {
  play: () => control(byId("play").textContent.toLowerCase()),
  "step-frame": () => control("frame"),
  "step-system": () => control("system"),
  back: () => lookBack((view.moment || latest?.past.last + 1) - 1),
  forward: () => lookBack(view.moment + 1),
  present: () => change({ moment: 0 }),
  theme: () => applyTheme(theme.name === "dark" ? "light" : "dark"),
};
for (const [name, act] of Object.entries(clicks)) byId(name).onclick = () => byId(name).ariaDisabled === "true" || act();

const whole = ({ value, max }) => clamp(Math.floor(Number(value)) || 0, 0, Number(max) || 0);
const switchWorld = (fields) => {
  Object.assign(view, fields, { moment: 0, page: 0 });
  selectAfresh(view.selected[0] === "r" ? view.selected : "");
};
byId("pace").onchange = ({ target }) => control("pace", { pace: Number(target.value) });
byId("moment").oninput = ({ target }) => lookBack(Number(target.value));
byId("world").onchange = ({ target }) => switchWorld({ world: Number(target.value), member: 0 });
byId("member").oninput = ({ target }) => switchWorld({ world: latest.world, member: whole(target) });
byId("layer").oninput = ({ target }) => change({ layer: whole(target) });
for (const name of ["position", "colour", "series", "heat"]) {
  byId(name).onchange = ({ target }) => {
    if (name === "heat") heatChosenFor = "by hand";
    change({ [name]: target.value });
  };
}

PANELS.forEach((name, place) => {
  const go = (to) => () => openPanel(PANELS.at(to % PANELS.length)).focus();
  byId(`${name}-tab`).onclick = () => openPanel(name);
  onKeys(byId(`${name}-tab`), { ArrowLeft: go(place - 1), ArrowRight: go(place + 1), Home: go(0), End: go(-1) });
});

systemIsDark.onchange = () => applyTheme();
applyTheme();
openPanel("map");
look(0);
