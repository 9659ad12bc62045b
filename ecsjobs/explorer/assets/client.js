// One look is under way at all times. The server waits as long as it asks, and then answers with the present.

const ARRAYS = { float32: Float32Array, float64: Float64Array, int64: BigInt64Array };
const [QUICKEST_MS, IDLE_MS, SLOWEST_MS, UNSEEN_MS] = [8, 400, 2500, 2000];
// The shares of a busy program's time that the server may take, and of each CPU that this page may.
const [SERVER_SHARE, PAGE_SHARE, SPARE_SHARE] = [0.02, 0.02, 0.6];
const [REQUEST_MS, PAINT_MS] = [1, 16]; // what neither side can measure

/** What this page shows; `LookMessage` explains it. */
const view = { world: 0, member: 0, moment: 0, panel: "map", selected: "", exact: false, heat: "none", having: [], lacking: [] };
let [latest, looking, quietMs] = [null, null, QUICKEST_MS];

async function post(route, message, signal) {
  const response = await fetch(`${route}${location.search}`, { method: "POST", body: JSON.stringify(message), signal });
  if (!response.ok) throw new Error(await response.text());
  if (response.headers.get("content-type") === "application/json") return response.json();
  const buffer = await response.arrayBuffer();
  const start = new DataView(buffer).getUint32(buffer.byteLength - 4, true);
  const text = new TextDecoder().decode(buffer.slice(start, -4));
  return JSON.parse(text, (_, value) => (value?.attached in ARRAYS ? new ARRAYS[value.attached](buffer, value.start, value.count) : value));
}

const send = (route, message) => (looking ? post(route, message) : Promise.reject(new Error("The explorer has closed.")))
  .catch((error) => ({ error: error.message }));

/** A program at full speed is looked at seldom enough to lose little. One with a pace is there to be watched. */
function waitAfter(answer) {
  const { status, cost_ms: serverMs = 0 } = answer;
  if (document.hidden) return UNSEEN_MS;
  if (answer.busy) return 50;
  const isStill = status.holding || status.ending || answer.frame === latest?.frame;
  quietMs = isStill ? Math.min(1.5 * quietMs, IDLE_MS) : QUICKEST_MS;
  const [server, page] = [serverMs + REQUEST_MS, drawingMs() + PAINT_MS];
  const isBusy = status.load > 0.5 && !status.pace && !status.paused && !status.ending;
  const rest = isBusy
    ? server / SERVER_SHARE + page / (PAGE_SHARE * navigator.hardwareConcurrency)
    : Math.max(server / SPARE_SHARE, page - PAINT_MS);
  return Math.round(clamp(rest, quietMs, SLOWEST_MS));
}

async function look(wait) {
  const own = (looking = { wait, stop: new AbortController(), isStale: false });
  let answer;
  try {
    answer = await post("look", { ...view, wait }, own.stop.signal);
  } catch (error) {
    if (looking !== own) return;
    if (error instanceof TypeError) looking = null; // nothing is listening
    else setTimeout(() => looking === own && look(0), SLOWEST_MS);
    return showLost(error);
  }
  if (looking !== own) return;
  if (answer.status.closed) leave();
  else look(own.isStale ? 0 : waitAfter(answer));
  show(answer, own.isStale);
}

/** Says that the server need not wait for this page as it closes. */
function leave() {
  if (looking) navigator.sendBeacon(`control${location.search}`, JSON.stringify({ action: "leave" }));
  looking = null;
}

/** Look at once. One that is not waiting is left to finish, or a dragged slider would show nothing. */
function refresh() {
  quietMs = QUICKEST_MS;
  if (!looking) return;
  if (!looking.wait) return void (looking.isStale = true);
  looking.stop.abort();
  look(0);
}

function change(fields) {
  Object.assign(view, fields);
  refresh();
}

document.addEventListener("visibilitychange", refresh);
addEventListener("pagehide", (event) => event.persisted || leave());
