/** Lets a mouse, fingers and keys move the map and select in it. */
function steerMap(map) {
  const [canvas, held] = [map.canvas, new Map()]; // the x and y of each pointer that is down
  const middle = () => [0, 1].map((axis) => sum([...held.values()].map((at) => at[axis])) / held.size);
  const apart = ([a, b] = held.values()) => (b ? Math.max(Math.hypot(a[0] - b[0], a[1] - b[1]), 1) : 1);
  let isDrag = false;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    isDrag = held.set(event.pointerId, [event.offsetX, event.offsetY]).size > 1;
  };
  canvas.onpointermove = ({ pointerId, offsetX, offsetY }) => {
    const last = held.get(pointerId);
    if (!last || !(isDrag ||= Math.hypot(offsetX - last[0], offsetY - last[1]) > DRAG_PIXELS)) return;
    const [from, before] = [middle(), apart()];
    held.set(pointerId, [offsetX, offsetY]);
    map.zoom(apart() / before, from);
    map.pan(...middle().map((to, axis) => from[axis] - to));
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => held.delete(event.pointerId);
  canvas.onclick = (event) => isDrag || map.pick(event.offsetX, event.offsetY, PICK_PIXELS);
  canvas.onwheel = (event) => {
    event.preventDefault();
    const turned = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1); // a touchpad's pinch has Ctrl
    map.zoom(ZOOM_STEP ** clamp(-turned / 200, -1, 1), [event.offsetX, event.offsetY]);
  };
  canvas.onfocus = canvas.onblur = map.drawSoon;

  const pan = (across, down) => () => map.pan(across, down);
  const moves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const [zoomIn, zoomOut, fit] = [() => map.zoom(ZOOM_STEP), () => map.zoom(1 / ZOOM_STEP), () => map.fit()];
  onKeys(canvas, {
    ...Object.fromEntries(Object.entries(moves).flatMap(([key, [x, y]]) =>
      [[key, pan(x * PAN_PIXELS / 2, y * PAN_PIXELS / 2)], [`Shift+${key}`, pan(4 * x, 4 * y)]])),
    "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: fit,
    Enter: () => map.pick(canvas.clientWidth / 2, canvas.clientHeight / 2, Infinity),
  });
  [byId("map-in").onclick, byId("map-out").onclick, byId("map-fit").onclick] = [zoomIn, zoomOut, fit];
  byId("flip").onchange = map.drawSoon;
  byId("log").onchange = () => map.repaint();
}
