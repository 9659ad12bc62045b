// Panels are rebuilt for every answer and then patched in, so that focus, typing and a half-made click survive.
// So nodes have no handlers of their own: `data-click` and `data-change` name one of `actions`.

const actions = {};
for (const type of ["click", "change"]) {
  addEventListener(type, (event) => {
    const node = event.target.closest?.(`[data-${type}]`);
    if (node && node.ariaDisabled !== "true") actions[node.dataset[type]](node);
  });
}

const nodes = (children) => children.flat(3).filter((child) => child || child === 0);
/** `element`, but attributes and children that are false or null are left out. */
function make(tag, attributes = {}, ...children) {
  const given = Object.entries(attributes).filter(([, value]) => value !== false && value != null);
  return element(tag, Object.fromEntries(given), nodes(children));
}
const button = (attributes, ...children) => make("button", { type: "button", ...attributes }, children);
const hint = (...children) => make("p", { class: "hint" }, children);

const isAlike = (a, b) => a.nodeName === b.nodeName && a.dataset?.key === b.dataset?.key;

/** A node is kept if its place has one with the same tag and `data-key`. One with a key also outlasts its siblings. */
function patch(parent, ...children) {
  const wanted = nodes(children).map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((fresh, place) => {
    const kept = fresh.dataset?.key && [...parent.childNodes].slice(place).find((old) => isAlike(old, fresh));
    while (kept && parent.childNodes[place] !== kept) parent.childNodes[place].remove(); // moving it would blur it
    const old = parent.childNodes[place];
    if (!old) parent.append(fresh);
    else if (isAlike(old, fresh)) patchNode(old, fresh);
    else if (old.dataset?.key) old.before(fresh);
    else old.replaceWith(fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchNode(old, fresh) {
  if (old instanceof Text) return void (old.data === fresh.data || (old.data = fresh.data));
  const [value, checked] = [fresh.value, fresh.checked];
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && name !== "value") old.setAttribute(name, value);
  }
  if (old.keepsValue) return; // it is being edited
  patch(old, [...fresh.childNodes]);
  if (old.matches("input[type=checkbox]")) old.checked = checked;
  else if (old.matches("input, select") && old.value !== value) old.value = value;
}

/** `choices` are [value, label]. */
function offer(select, choices, chosen) {
  const key = JSON.stringify(choices);
  if (select.offered !== key) select.replaceChildren(...choices.map(([value, label]) => element("option", { value }, label)));
  select.offered = key;
  if (select.value !== String(chosen)) select.value = chosen;
}

/** Not `disabled`, which would drop the keyboard's focus. */
function allow(node, isAllowed) {
  if (node.ariaDisabled !== String(!isAllowed)) node.ariaDisabled = String(!isAllowed);
}

function bytes(count) {
  const [unit, size] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, size]) => count >= size) ?? ["B", 1];
  return `${Number((count / size).toPrecision(3))}\u00a0${unit}`;
}

/** A context that draws in CSS pixels over the whole of a canvas that its parent sizes; and that size. */
function sheet(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const [across, down] = [width, height].map((side) => Math.max(Math.round(side * devicePixelRatio), 1));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.font = "11.5px system-ui, sans-serif";
  return [context, width, height];
}

/** Calls `draw` once before the next paint, however often it is asked to. */
function beforePaint(draw) {
  let isPending = false;
  return () => {
    if (!isPending) {
      requestAnimationFrame(() => {
        isPending = false;
        draw();
      });
    }
    isPending = true;
  };
}
