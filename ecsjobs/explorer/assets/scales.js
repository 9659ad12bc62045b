// From numbers to colours and to ticks. A pixel is a colour as the 32 bits that ImageData holds.

const CATEGORIES = {
  light: ["#3563e0", "#e8820c", "#129a74", "#d63a6a", "#8b54d9", "#0c9fc4", "#a68a00", "#8d5b3c", "#5c9e1f", "#c94fc0"],
  dark: ["#6f9bff", "#ffab45", "#3fd6a5", "#ff7099", "#bb93ff", "#4fd0f0", "#e6d14a", "#cf9c7c", "#9ad95a", "#f08ae6"],
};
// Each begins where it can be told from the background, but for heat, whose least is nearly the background.
const RAMPS = {
  light: { points: ["#30308f", "#2a7ab9", "#1fa187", "#9ab520", "#f08c00"], heat: ["#f3f4f8", "#ddd0ee", "#e39ac2", "#d9566b", "#7a1230"] },
  dark: { points: ["#5a55d6", "#3b95d8", "#2fc79c", "#b0dd45", "#ffe252"], heat: ["#141925", "#3b2468", "#8c2f80", "#e0605c", "#ffe0a3"] },
};
const MISSING = "#8a93a5";
const MOST_CATEGORIES = 10;

const channels = (hex) => [1, 3, 5].map((place) => parseInt(hex.slice(place, place + 2), 16));
const packed = ([red, green, blue]) => (0xff000000 | (blue << 16) | (green << 8) | red) >>> 0;
const pixelOf = (hex) => packed(channels(hex));

function rampPixels(stops) {
  const colours = stops.map(channels);
  return Uint32Array.from({ length: 256 }, (_, level) => {
    const at = (level / 256) * (colours.length - 1);
    const [low, high] = colours.slice(Math.floor(at));
    return packed(low.map((value, channel) => Math.round(value + (high[channel] - value) * (at % 1))));
  });
}

/** The least and greatest finite values, or [Infinity, -Infinity]. */
function extentOf(values) {
  let [low, high] = [Infinity, -Infinity];
  for (let place = 0; place < values.length; place++) {
    const value = values[place];
    if (value < low && value > -Infinity) low = value;
    if (value > high && value < Infinity) high = value;
  }
  return [low, high];
}

function figure(value) {
  if (!Number.isFinite(value) || Number.isSafeInteger(value)) return value.toLocaleString("en");
  const size = Math.abs(value);
  if (size >= 1e9 || size < 1e-4) return value.toExponential(2);
  return value.toLocaleString("en", size < 1e4 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });
}

/** About `count` round numbers from `low` to `high`, each with its label. */
function ticks(low, high, count, leastStep = 0) {
  const least = Math.max((high - low) / Math.max(count, 1), leastStep);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least);
  const first = Math.ceil(low / step);
  return Array.from({ length: clamp(Math.floor(high / step) - first + 1, 0, 100) || 0 }, (_, place) => {
    const value = Number(((first + place) * step).toPrecision(13)) + 0;
    return [value, step >= 1e9 || step < 1e-5 ? value.toExponential() : value.toLocaleString("en", { maximumFractionDigits: 5 })];
  });
}

const swatch = (colour, text, count) => make(
  "span",
  { title: text },
  make("i", { class: "swatch", style: `background: ${colour}` }),
  make("span", {}, text),
  make("small", {}, `(${amount(count)})`),
);

/** Gives `values` their pixels along a ramp, and returns its legend. */
function paintRamp(pixels, values, stops, name, isLog = false) {
  const [[low, high], table, missing] = [extentOf(values), rampPixels(stops), pixelOf(MISSING)];
  const scale = high > low ? 1 / (high - low) : 0;
  let [absent, infinite] = [0, 0];
  for (let place = 0; place < values.length; place++) {
    const share = clamp((values[place] - low) * scale, 0, 1);
    if (Number.isFinite(values[place])) pixels[place] = table[(255 * (isLog ? Math.log1p(9999 * share) / Math.log(1e4) : share)) | 0];
    else {
      pixels[place] = missing;
      if (Number.isNaN(values[place])) absent++;
      else infinite++;
    }
  }
  const ramp = make("i", { class: "ramp", style: `background: linear-gradient(to right, ${stops})` });
  return [
    make("span", {}, make("small", {}, name), low <= high && [figure(low), ramp, figure(high)]),
    infinite > 0 && swatch(MISSING, "infinite", infinite),
    absent > 0 && swatch(MISSING, "no value", absent),
  ];
}

/** The same for named values, or a few whole numbers. */
function paintCategories(pixels, values, colours, names, name) {
  const [order, entries] = [names && Object.keys(names).map(Number), new Map()];
  let entry;
  for (let place = 0; place < values.length; place++) {
    const value = values[place];
    if (entry?.value !== value && !(entry = entries.get(value))) {
      const colour = colours.at((order ? order.indexOf(value) : value) % colours.length);
      entry = { value, count: 0, colour: value === value ? colour : MISSING };
      entries.set(value, Object.assign(entry, { pixel: pixelOf(entry.colour) }));
    }
    entry.count++;
    pixels[place] = entry.pixel;
  }
  const listed = [...entries.values()].sort((a, b) => (a.value - b.value) || Number.isNaN(a.value) - Number.isNaN(b.value));
  const label = (value) => (value === value ? names?.[value] ?? figure(value) : "no value");
  return [
    make("span", {}, make("small", {}, name)),
    listed.slice(0, 2 * MOST_CATEGORIES).map(({ value, colour, count }) => swatch(colour, label(value), count)),
    listed.length > 2 * MOST_CATEGORIES && make("span", {}, `and ${amount(listed.length - 2 * MOST_CATEGORIES)} more`),
  ];
}

function paintTables(pixels, runs, colours) {
  let start = 0;
  const colourOf = (place) => colours[place % colours.length];
  for (const [place, count] of runs) pixels.fill(pixelOf(colourOf(place)), start, (start += count));
  const named = runs.filter(([, , name]) => name);
  return [
    named.map(([place, count, name]) => swatch(colourOf(place), name, count)),
    runs.length > named.length && make("span", {}, `and ${counted(runs.length - named.length, "smaller table")}`),
  ];
}

/** A pixel for each point, and the legend. */
function paintPoints(points, theme, name) {
  const [pixels, { values, names }] = [new Uint32Array(points.x.length), points];
  if (!values) return [pixels, paintTables(pixels, points.tables, CATEGORIES[theme])];
  const isFew = ([low, high] = extentOf(values)) => high - low < MOST_CATEGORIES && Math.max(-low, high) <= Number.MAX_SAFE_INTEGER;
  return names || (points.whole && isFew())
    ? [pixels, paintCategories(pixels, values, CATEGORIES[theme], names, name)]
    : [pixels, paintRamp(pixels, values, RAMPS[theme].points, name)];
}

/** The cells as a canvas, with the first index across, and the legend. */
function paintHeat({ cells, shape: [across, down] }, theme, name, isLog) {
  const pixels = new Uint32Array(cells.length);
  const legend = paintRamp(pixels, cells, RAMPS[theme].heat, name, isLog);
  const canvas = new OffscreenCanvas(down, across); // as they lie in memory; the map turns it
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), down), 0, 0);
  return [canvas, legend];
}
