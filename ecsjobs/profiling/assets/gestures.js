const [DRAG_PIXELS, FINGER_PIXELS, MOUSE_PIXELS] = [4, 16, 2]; // what makes a drag; how far a span is hit from
const [ZOOM_STEP, PAN_PIXELS] = [1.6, 80];

/** Lets a mouse, fingers and keys move and select in a timeline. */
function steer(timeline) {
  steerByPointer(timeline);
  steerByWheel(timeline);
  steerByKeys(timeline);
}

function steerByPointer(timeline) {
  const canvas = timeline.canvas;
  const held = new Map(); // the x and y of each pointer that is down
  const middle = () => sum([...held.values()].map(([x]) => x)) / held.size;
  const spread = ([[x1, y1], [x2, y2]] = held.values()) => Math.max(Math.hypot(x2 - x1, y2 - y1), 1);
  let [dragged, reach] = [false, MOUSE_PIXELS];
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    held.set(event.pointerId, [event.offsetX, event.offsetY]);
    [dragged, reach] = [held.size > 1, event.pointerType === "mouse" ? MOUSE_PIXELS : FINGER_PIXELS];
  };
  canvas.onpointermove = (event) => {
    if (!held.has(event.pointerId)) {
      const place = timeline.spanAt(event.offsetX, event.offsetY, MOUSE_PIXELS);
      return showTooltip(event, place && timeline.describe(place));
    }
    dragged ||= Math.abs(event.offsetX - held.get(event.pointerId)[0]) > DRAG_PIXELS;
    if (!dragged) return;
    const [from, apart] = [middle(), held.size > 1 && spread()];
    held.set(event.pointerId, [event.offsetX, event.offsetY]);
    if (apart) timeline.zoom(apart / spread(), timeline.time(from));
    timeline.pan(from - middle());
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => held.delete(event.pointerId);
  canvas.onpointerleave = hideTooltip;
  canvas.onclick = (event) => {
    if (!dragged) timeline.select(timeline.spanAt(event.offsetX, event.offsetY, reach));
  };
  canvas.ondblclick = (event) => timeline.showFrames(timeline.frameAt(timeline.time(event.offsetX)), 1);
}

/** A plain turn of the wheel is left to scroll the page. A pinch on a touchpad comes as one with Ctrl. */
function steerByWheel(timeline) {
  timeline.canvas.onwheel = (event) => {
    const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
    if (event.ctrlKey || event.metaKey) {
      timeline.zoom(ZOOM_STEP ** clamp(down / 40, -1, 1), timeline.time(Math.max(event.offsetX, GUTTER)));
    } else if (event.shiftKey || Math.abs(across) > Math.abs(down)) timeline.pan(across || down);
    else return;
    event.preventDefault();
  };
}

function steerByKeys(timeline) {
  const workers = [...timeline.lanes.keys()];
  const firstShown = () => workers
    .map((worker) => ({ worker, span: firstAbove(timeline.lanes[worker].ends, timeline.from) }))
    .filter(({ worker, span }) => span < timeline.lanes[worker].ends.length)
    .sort((a, b) => timeline.extent(a)[0] - timeline.extent(b)[0])[0];
  /** `next` gives the place to go to from the selected one, or nothing to stay. */
  const move = (next) => () => {
    const place = timeline.inSight(timeline.selected) ? next(timeline.selected) : firstShown();
    if (!place) return;
    const [start, end] = timeline.extent(place);
    const half = (timeline.to - timeline.from) / 2;
    if (!timeline.inSight(place)) timeline.show((start + end) / 2 - half, (start + end) / 2 + half);
    timeline.select(place);
  };
  const along = (by) => move(({ worker, span }) => span + by in timeline.lanes[worker].ends && { worker, span: span + by });
  const across = (by) => move(({ worker }) => {
    const beyond = by > 0 ? workers.slice(worker + 1) : workers.slice(0, worker).reverse();
    return beyond.map((other) => timeline.nearest(other, timeline.centre)).find(Boolean);
  });
  const zoom = (factor) => () => timeline.zoom(factor);
  onKeys(timeline.canvas, {
    ArrowLeft: along(-1), ArrowRight: along(1), ArrowUp: across(-1), ArrowDown: across(1),
    "Shift+ArrowLeft": () => timeline.pan(-PAN_PIXELS), "Shift+ArrowRight": () => timeline.pan(PAN_PIXELS),
    "+": zoom(1 / ZOOM_STEP), "=": zoom(1 / ZOOM_STEP), "-": zoom(ZOOM_STEP),
    Enter: () => timeline.inSight(timeline.selected) && timeline.show(...timeline.extent(timeline.selected)),
    Escape: () => timeline.select(null),
  });
}
