// Points are written straight into pixels: a canvas call for each would take a hundred times as long.

/** How far in from each side each row of a disc begins, or of a square. */
function stampOf(size, isSquare) {
  const radius = size / 2;
  return Int32Array.from({ length: size }, (_, row) =>
    (isSquare || size < 4 ? 0 : Math.round(radius - Math.sqrt(radius ** 2 - (row + 0.5 - radius) ** 2))));
}

/** A point lands at (x * scaleX + left, y * scaleY + top). `insets` is a stamp. */
function splat(image, { x, y }, colours, [scaleX, scaleY, left, top], insets) {
  const [pixels, { width, height }, size] = [new Uint32Array(image.data.buffer).fill(0), image, insets.length];
  const shift = 0.5 + size / 2; // to its far corner, which is never negative if any of it shows
  for (let point = 0; point < x.length; point++) {
    const across = x[point] * scaleX + left + shift;
    const down = y[point] * scaleY + top + shift;
    if (!(across >= 1 && across < width + size && down >= 1 && down < height + size)) continue; // NaN goes too
    const column = (across | 0) - size;
    const first = (down | 0) - size;
    const colour = colours[point];
    if (size === 1) {
      pixels[first * width + column] = colour;
      continue;
    }
    for (let row = Math.max(-first, 0), rows = Math.min(size, height - first); row < rows; row++) {
      const start = (first + row) * width;
      const end = start + Math.min(column + size - insets[row], width);
      for (let at = start + Math.max(column + insets[row], 0); at < end; at++) pixels[at] = colour;
    }
  }
}

/** The place of the point nearest (atX, atY), or -1 if none is within `reach`. Of equals, the one drawn on top. */
function nearestPoint({ x, y }, atX, atY, reach) {
  let [best, least] = [-1, reach ** 2];
  for (let point = 0; point < x.length; point++) {
    const distance = (x[point] - atX) ** 2 + (y[point] - atY) ** 2;
    if (distance <= least) [best, least] = [point, distance];
  }
  return best;
}
