"use strict";
// Names are the user's. They reach the page only as text nodes and canvas text, never as markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const percent = (share) => `${(100 * share).toFixed(0)}%`;
const amount = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 2 : 0 });
const counted = (n, noun, plural = `${noun}s`) => `${amount(n)} ${n === 1 ? noun : plural}`;

function duration(ns, digits = 3) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => ns >= 0.9995 * size) ?? ["ns", 1];
  return `${Number((ns / size).toPrecision(digits))}\u00a0${unit}`;
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Text in which backticks mark code. */
const prose = (text) => text.split("`").map((part, place) => (place % 2 ? element("code", {}, part) : part));

const SYNC_COLOUR = "#9aa4b6";
/** Light enough for dark text, on either theme. Hues a golden angle apart never repeat. */
const systemColour = (number) => `oklch(${[0.74, 0.81, 0.88][number % 3]} 0.115 ${(262 + 222.5 * number) % 360})`;

/** Gives each of a view's labels its colour, and its row of the profile's figures. */
function completeLabels({ labels }, profile) {
  const colours = new Map(); // a system's copy or grid has the system's colour
  let [job, sync] = [0, 0];
  for (const label of labels) {
    const [system] = label.systems;
    if (system !== undefined && !colours.has(system)) colours.set(system, systemColour(colours.size));
    const row = label.kind === "sync" ? profile.syncs[sync++] : label.systems.length ? profile.systems[job++] : {};
    Object.assign(label, row, { colour: colours.get(system) ?? SYNC_COLOUR });
  }
}

function themeColours() {
  const probe = document.body.appendChild(element("i"));
  const resolved = (name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  };
  const colours = Object.fromEntries(["card", "well", "line", "text", "muted", "bar", "accent", "hot"].map(resolved));
  probe.remove();
  return colours;
}

/** A cleared context that draws in CSS pixels. */
function pen(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

/** The first place in a sorted array whose value is above `value`. */
function firstAbove(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** A title and its lines, for a tooltip or a panel of details. Lines that are false are left out. */
const described = ([title, ...lines]) =>
  [element("b", {}, title), ...lines.filter(Boolean).map((line) => element("p", {}, prose(line)))];

/** A mouse's preview of what a click would show. With nothing to describe, it goes. */
function showTooltip(event, description) {
  if (!description || event.pointerType === "touch") return hideTooltip();
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...described(description));
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const [below, room] = [event.clientY + 16, document.documentElement.clientWidth - tooltip.offsetWidth];
  tooltip.style.left = `${clamp(event.clientX + 14, 0, room - 4)}px`;
  tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : Math.max(below - tooltip.offsetHeight - 28, 0)}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** `actions` has a function for each key that it handles, named like "Home" or "Shift+ArrowLeft". */
function onKeys(node, actions) {
  node.onkeydown = (event) => {
    const action = (event.shiftKey && actions[`Shift+${event.key}`]) || actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return; // those are the browser's
    event.preventDefault();
    action();
  };
}
