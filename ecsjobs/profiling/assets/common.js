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
  return `${Number((ns / size).toPrecision(digits))} ${unit}`;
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

// Light enough for dark text, on either theme.
const PALETTE = ["#7fa8f8", "#5ecfb1", "#f6c062", "#c3a0f5", "#f79ab3", "#a5d66f", "#6fcdee", "#f5a273", "#d9c9a3", "#e7a0e3"];
const SYNC_COLOUR = "#9aa4b6";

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

function showTooltip(event, title, ...lines) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(element("p", {}, title), ...lines.filter(Boolean).map((line) => element("p", {}, prose(line))));
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const below = event.clientY + 16;
  tooltip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : below - tooltip.offsetHeight - 28}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

function withTooltip(node, ...lines) {
  node.onpointermove = (event) => showTooltip(event, ...lines);
  node.onpointerleave = hideTooltip;
  return node;
}
