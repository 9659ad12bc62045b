function drawTiles(profile, compileNs) {
  const times = profile.frame_ns;
  const share = (ns) => percent(ns / (times.mean || 1));
  const atSyncs = sum(profile.syncs.map((sync) => sync.applying_ns + sync.waiting_ns));
  const tiles = [
    ["Median frame", duration(times.p50), `${counted(profile.frames, "frame")}, mean ${duration(times.mean)}`],
    ["99th percentile", duration(times.p99), `p90 ${duration(times.p90)}, max ${duration(times.max)}`],
    ["Entities", amount(profile.entities), "at the end"],
    ["Worker use", percent(sum(profile.worker_use) / profile.workers), `of ${counted(profile.workers, "worker")}`],
    ["Lost at sync points", duration(atSyncs), `${share(atSyncs)} of a frame`],
    ["Compiling and loading", duration(compileNs), "in no other figure"],
  ];
  byId("tiles").replaceChildren(...tiles.map(([name, value, note]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, element("b", {}, value), element("small", {}, note)))));
}

function drawAdvice(profile) {
  const frameNs = profile.advice_workers === profile.workers ? profile.frame_ns.mean : profile.predicted_ns[profile.advice_workers];
  byId("advice-note").textContent = profile.advice.length
    ? `with the time at stake in a frame on ${profile.advice_workers} workers`
    : "";
  byId("verdict").replaceChildren(...prose(profile.advice.length ? profile.cap : profile.verdict));
  byId("advice").replaceChildren(...profile.advice.map((advice) => element(
    "li",
    { class: advice.redesign ? "redesign" : "" },
    element(
      "div",
      { class: "stake" },
      element("b", {}, duration(advice.stake_ns)),
      element("small", {}, `${percent(advice.stake_ns / frameNs)} of a frame`),
      element("small", { class: "effort" }, advice.redesign ? "a redesign" : "a small edit"),
    ),
    element("div", {}, element("p", {}, prose(advice.problem)), element("p", { class: "fix" }, prose(advice.fix))),
  )));
}

function drawPrediction(profile) {
  const predicted = Object.entries(profile.predicted_ns).map(([workers, ns]) => [+workers, ns, ns ? profile.predicted_ns[1] / ns : 1]);
  const most = Math.max(...predicted.map(([, , ratio]) => ratio), 2);
  byId("prediction").replaceChildren(...predicted.map(([workers, ns, ratio]) => element(
    "tr",
    { class: workers === profile.workers ? "traced" : "" },
    element("th", { scope: "row" }, workers),
    element("td", {}, element("i", { style: `width: ${(100 * ratio) / most}%` })),
    element("td", {}, `${ratio.toFixed(2)}×`),
    element("td", {}, duration(ns)),
  )));
  byId("measured").textContent = `Blue is the count that was traced, whose mean frame took ${duration(profile.frame_ns.mean)}.`;
}

/** A column is [heading, key, cell, whether it holds words]. A click on its heading sorts by it. */
function drawTable(table, rows, columns, sortedBy, descending = true) {
  const order = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : (a ?? -1) - (b ?? -1));
  const sorted = rows.toSorted((a, b) => (descending ? -1 : 1) * order(a[sortedBy], b[sortedBy]));
  const headings = columns.map(([heading, key, , words], place) => {
    const button = element("button", { type: "button" }, heading);
    button.onclick = () => {
      drawTable(table, rows, columns, key, key === sortedBy ? !descending : !words);
      table.querySelectorAll("button")[place].focus();
    };
    const state = key === sortedBy ? { "aria-sort": descending ? "descending" : "ascending" } : {};
    return element("th", { class: words ? "words" : "", ...state }, button);
  });
  const cells = (row) => columns.map(([heading, key, cell, words]) =>
    element("td", { class: words ? "words" : "", "data-heading": heading }, cell(row[key], row)));
  table.replaceChildren(
    element("thead", {}, element("tr", {}, headings)),
    element("tbody", {}, sorted.map((row) => element("tr", {}, cells(row)))),
  );
}

function drawTables(view, profile) {
  const jobs = view.labels.filter((label) => label.systems.length);
  const total = sum(jobs.map((job) => job.work_ns)) || 1;
  const time = (ns) => duration(ns);
  const meter = (ns, job) =>
    element("span", { class: "meter" }, element("i", { style: `width: ${(100 * ns) / total}%; background: ${job.colour}` }));
  drawTable(byId("systems"), jobs, [
    ["System", "name", (name, job) => [element("i", { class: "swatch", style: `background: ${job.colour}` }), name], true],
    ["Work", "work_ns", (ns, job) => [duration(ns), meter(ns, job)]],
    ["Elapsed", "elapsed_ns", time],
    ["Entities", "entities", (count) => (count ? amount(count) : "–")],
    ["ns / entity", "ns_per_entity", (ns) => (ns === null ? "–" : ns < 100 ? ns.toFixed(2) : amount(ns))],
    ["Critical", "critical", (critical) => (critical ? "yes" : "–")],
    ["Notes", "note", prose, true],
  ], "work_ns");
  drawTable(byId("syncs"), profile.syncs, [
    ["Sync point", "name", String, true],
    ["Commands", "commands", amount],
    ["Applying", "applying_ns", time],
    ["Waiting", "waiting_ns", time],
    ["Why it is there", "reason", prose, true],
  ], "name", false);
}
