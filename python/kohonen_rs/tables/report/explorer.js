// Draws what page.py has worked out. Text from the table is only ever set as text, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const NO_SHADE = 255;
const EMPTY = [238, 238, 238];
const MOST_KEYS = 40;

function unpack(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Geometry, in the coordinates of the plots: neighboring units are 1 apart.

const centers = unpack(data.centers, Float32Array);
const sides = unpack(data.sides, Int32Array);
const hits = unpack(data.hits, Float64Array);
const units = [...hits.keys()];
const x = (unit) => centers[2 * unit];
const y = (unit) => centers[2 * unit + 1];
const [reachX, reachY] = [0, 1].map((axis) => Math.max(...data.corners.map((at) => at[axis])));
const width = units.reduce((most, unit) => Math.max(most, x(unit)), 0) + 2 * reachX;
const height = y(units.length - 1) + 2 * reachY;
const pitch = data.rows > 1 ? y(data.cols) : 1;
const within = (value, count) => Math.max(0, Math.min(count - 1, value));

// The unit at a point given in shares of the picture, or -1 beside the map's ragged edge.
function unitAt(across, down) {
  const [px, py] = [across * width - reachX, down * height - reachY];
  let [best, least] = [-1, Infinity];
  for (let row = Math.floor(py / pitch); row <= Math.floor(py / pitch) + 1; row++) {
    const shift = row % 2 && data.corners.length === 6 ? 0.5 : 0;
    const col = Math.round(px - shift);
    const distance = (px - shift - col) ** 2 + (py - row * pitch) ** 2;
    if (distance >= least) continue;
    const isInside = row >= 0 && row < data.rows && col >= 0 && col < data.cols;
    [best, least] = [isInside ? row * data.cols + col : -1, distance];
  }
  return best;
}

// The unit under each pixel of a picture, so that coloring it is one look-up a pixel.
function raster(longestSide) {
  const zoom = longestSide / Math.max(width, height);
  const [across, down] = [width, height].map((side) => Math.ceil(side * zoom));
  const under = new Int32Array(across * down).map((_, pixel) =>
    unitAt(((pixel % across) + 0.5) / across, (Math.floor(pixel / across) + 0.5) / down),
  );
  return { across, down, under };
}

// Layers: each gives a unit's color and its value as text, a legend, and a short key for print.

const classColor = (code) => data.palette[code % data.palette.length];

function swatch(color) {
  const node = element("span", { className: "swatch" });
  node.style.background = `rgb(${color})`;
  return node;
}

function numberLayer(layer) {
  const [shades, values] = [unpack(layer.shades, Uint8Array), unpack(layer.values, Float32Array)];
  const ramp = unpack(data.ramps[layer.colors], Uint8Array);
  const colorOf = (shade) => (shade === NO_SHADE ? EMPTY : ramp.subarray(3 * shade, 3 * shade + 3));
  const digits = 2 - Math.floor(Math.log10(layer.spread ?? (Math.abs(layer.start) || 100)));
  return {
    name: layer.name,
    color: (unit) => colorOf(shades[unit]),
    text(unit) {
      const value = layer.start + layer.unit * values[unit];
      if (shades[unit] === NO_SHADE) return "none";
      if (digits > 7 || Math.abs(value) >= 1e15) return value.toPrecision(4);
      const options = { maximumFractionDigits: Math.max(digits, 0), signDisplay: "negative" };
      return value.toLocaleString("en-US", { ...options, useGrouping: "min2" });
    },
    key: () => [layer.ticks.length > 1 ? `${layer.ticks[0]} (dark) to ${layer.ticks.at(-1)}` : ""],
    legend() {
      const bar = element("canvas", { className: "ramp" });
      const under = Int32Array.from({ length: NO_SHADE }, (_, shade) => shade);
      paint(bar, { across: NO_SHADE, down: 1, under }, [...under].map(colorOf));
      const ticks = layer.ticks.map((tick) => element("span", {}, tick));
      return [bar, element("div", { className: "ticks" }, ...ticks)];
    },
  };
}

// A class is paler where it has less of a unit.
function classLayer(layer) {
  const [codes, shares] = [unpack(layer.codes, Int32Array), unpack(layer.shares, Uint8Array)];
  const entry = (name, code) =>
    element("span", { className: "key" }, swatch(classColor(code)), name);
  const paled = (level, unit) => 255 - ((255 - level) * shares[unit]) / 100;
  return {
    name: layer.name,
    color: (unit) => (codes[unit] < 0 ? EMPTY : classColor(codes[unit]).map((c) => paled(c, unit))),
    text: (unit) => (codes[unit] < 0 ? "none" : `${layer.classes[codes[unit]]} ${shares[unit]}%`),
    legend: () => (layer.classes.length > MOST_KEYS ? [] : layer.classes.map(entry)),
    key: () => layer.classes.slice(0, 6).map(entry),
  };
}

const cuts = data.cuts.map((cut) => ({ ...cut, codes: unpack(cut.codes, Int16Array) }));
const asLayer = (layer) => (layer.classes ? classLayer(layer) : numberLayer(layer));
const [overview, planes] = [data.overview.map(asLayer), data.planes.map(asLayer)];
const clusterLayer = {
  name: "Clusters",
  color: (unit) => classColor(state.cut.codes[unit]),
  text: (unit) => `${state.cut.codes[unit]}`,
  legend: () => [],
};
const layers = [clusterLayer, ...overview, ...planes];
const state = { layer: clusterLayer, cut: cuts[data.first], unit: -1 };

// Pictures. All of them show the same two paths, so a border or the mark is drawn only once.

const borders = shape("path", { id: "borders" });
const mark = shape("path", { id: "mark" });

function paint(canvas, { across, down, under }, colors) {
  Object.assign(canvas, { width: across, height: down });
  const image = new ImageData(across, down);
  const opaque = Uint8ClampedArray.from(colors.flatMap((color) => [...color, 255]));
  const [pixels, words] = [image.data, opaque].map((bytes) => new Uint32Array(bytes.buffer));
  under.forEach((index, pixel) => (pixels[pixel] = index < 0 ? 0 : words[index]));
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function picture(canvas) {
  const use = (href, kind) => shape("use", { href, class: kind });
  const lines = [
    ...["borders", "ink"].map((kind) => use("#borders", kind)),
    ...["halo", "mark"].map((kind) => use("#mark", kind)),
  ];
  const box = { viewBox: `${-reachX} ${-reachY} ${width} ${height}`, "aria-hidden": true };
  const node = element("span", { className: "picture" }, canvas, shape("svg", box, ...lines));
  node.style.setProperty("--shape", width / height);
  const point = (event) => {
    const area = node.getBoundingClientRect();
    const [across, down] = [event.clientX - area.left, event.clientY - area.top];
    showUnit(unitAt(across / area.width, down / area.height));
  };
  node.addEventListener("pointermove", point);
  node.addEventListener("pointerdown", point);
  return node;
}

const large = { canvas: element("canvas", {}), raster: raster(1200), badges: element("span", {}) };
large.picture = picture(large.canvas);
large.picture.append(large.badges);
large.picture.querySelector("svg").append(shape("defs", {}, borders, mark));
byId("map").append(large.picture);

const smallRaster = raster(planes.length < 10 ? 450 : 260);
const small = planes.map((layer) => {
  const [canvas, value] = [element("canvas", {}), element("span", { className: "value" })];
  paint(canvas, smallRaster, units.map(layer.color));
  const options = { type: "button", title: layer.name, onclick: () => showLayer(layer) };
  const breakable = layer.name.split(/(?<=_)|(?=\()/).flatMap((part) => [part, element("wbr", {})]);
  const title = element("b", {}, ...breakable);
  const key = element("span", { className: "printed" }, ...layer.key());
  const button = element("button", options, title, picture(canvas), value, key);
  byId("planes").append(button);
  return { layer, button, value };
});

// What changes with the state.

function showLayer(layer) {
  state.layer = layer;
  byId("layer").selectedIndex = layers.indexOf(layer);
  byId("caption").textContent = layer.name;
  byId("legend").replaceChildren(...layer.legend());
  paint(large.canvas, large.raster, units.map(layer.color));
  for (const each of small) each.button.setAttribute("aria-pressed", each.layer === layer);
  showUnit(state.unit);
}

function showUnit(unit) {
  if (unit < 0) return;
  state.unit = unit;
  const outline = data.corners.map(([dx, dy]) => `${x(unit) + dx},${y(unit) + dy}`);
  mark.setAttribute("d", `M${outline.join("L")}Z`);
  for (const { layer, value } of small) value.textContent = layer.text(unit);
  const place = `row ${Math.floor(unit / data.cols)}, col ${unit % data.cols}`;
  const rows = `${hits[unit].toLocaleString("en-US")} ${hits[unit] === 1 ? "row" : "rows"}`;
  const [, hitsLayer, ...label] = overview;
  const told = new Set([...label, state.layer]);
  for (const known of [clusterLayer, hitsLayer]) told.delete(known);
  byId("unit").replaceChildren(
    element("b", {}, `Unit ${unit}`),
    ` (${place}): ${rows}, cluster ${clusterLayer.text(unit)}`,
    ...[...told].map((layer) => ` · ${layer.name}: ${layer.text(unit)}`),
  );
}

function showCut(cut) {
  state.cut = cut;
  byId("shown").textContent = cut.clusters.length;
  byId("count").setAttribute("aria-valuetext", `${cut.clusters.length} clusters`);
  borders.setAttribute("d", borderPath(cut.codes));
  large.badges.replaceChildren(...(cut.clusters.length > MOST_KEYS ? [] : badges(cut)));
  byId("clusters").replaceChildren(...cut.clusters.map(clusterLine));
  byId("profiles").replaceChildren(...profileTable(cut.clusters));
  showLayer(state.layer);
}

function borderPath(codes) {
  const [half, lines] = [Math.abs(data.corners[0][1]), []];
  for (let at = 0; at < sides.length; at += 2) {
    const [a, b] = [sides[at], sides[at + 1]];
    if (codes[a] === codes[b]) continue;
    const [dx, dy] = [(y(b) - y(a)) * half, (x(a) - x(b)) * half];
    lines.push(`M${(x(a) + x(b)) / 2 - dx},${(y(a) + y(b)) / 2 - dy}l${2 * dx},${2 * dy}`);
  }
  return lines.join("");
}

// Each cluster's number, on the one of its units that is nearest to their middle.
function badges(cut) {
  return cut.clusters.map((_, code) => {
    const members = units.filter((unit) => cut.codes[unit] === code);
    const middle = (axis) => members.map(axis).sort((a, b) => a - b)[members.length >> 1];
    const [middleX, middleY] = [middle(x), middle(y)];
    const gap = (unit) => Math.hypot(x(unit) - middleX, y(unit) - middleY);
    const unit = members.reduce((best, other) => (gap(other) < gap(best) ? other : best));
    const badge = element("span", { className: "badge" }, `${code}`);
    badge.style.left = `${(100 * (x(unit) + reachX)) / width}%`;
    badge.style.top = `${(100 * (y(unit) + reachY)) / height}%`;
    return badge;
  });
}

function clusterLine(cluster, code) {
  const size = `${code}: ${cluster.rows} ${cluster.rows === "1" ? "row" : "rows"}, ${cluster.share}`;
  const line = element("li", {}, element("b", {}, swatch(classColor(code)), size), " ", cluster.line);
  if (data.label) line.append(element("span", { className: "label" }, `${data.label}: ${cluster.label}`));
  return line;
}

function profileTable(clusters) {
  const heading = (scope, ...content) => element("th", { scope }, ...content);
  const cell = (cluster, column) => {
    const [node, score] = [element("td", {}, cluster.figures[column]), cluster.scores[column]];
    const strength = Math.min(Math.abs(score) / 3, 0.7);
    node.style.background = `rgb(${score > 0 ? "214 96 77" : "67 147 195"} / ${strength})`;
    return node;
  };
  const titles = clusters.map((_, code) => heading("col", swatch(classColor(code)), `${code}`));
  const head = element("tr", {}, heading("col", "Column"), ...titles, heading("col", "All"));
  const withAll = [...clusters, cuts[0].clusters[0]];
  const rows = planes.map((layer, column) =>
    element("tr", {}, heading("row", layer.name), ...withAll.map((each) => cell(each, column))),
  );
  return [element("thead", {}, head), element("tbody", {}, ...rows)];
}

// Controls.

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

byId("map").addEventListener("keydown", (event) => {
  if (!(event.key in STEPS)) return;
  event.preventDefault();
  const [down, across] = state.unit < 0 ? [0, 0] : STEPS[event.key];
  const from = Math.max(state.unit, 0);
  const row = within(Math.floor(from / data.cols) + down, data.rows);
  showUnit(row * data.cols + within((from % data.cols) + across, data.cols));
});
byId("layer").append(...layers.map((layer) => element("option", {}, layer.name)));
byId("layer").addEventListener("change", (event) => showLayer(layers[event.target.selectedIndex]));
Object.assign(byId("count"), { max: cuts.length - 1, value: data.first });
byId("count").addEventListener("input", (event) => showCut(cuts[event.target.value]));
showCut(state.cut);
