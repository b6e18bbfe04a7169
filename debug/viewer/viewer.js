"use strict";
// Users' text reaches the page through textContent alone, so it stays text.

const $ = (id) => document.getElementById(id);
const story = JSON.parse($("story").textContent);
const rows = story.rows; // the steps, with each leaf after the step that completes it
const ROW = 28;
const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue("--" + name);
const parse = (text) => (text.endsWith("inf") ? (text[0] === "-" ? -Infinity : Infinity) : Number(text));
const shapeText = (port) => (port.shape ? `[${port.shape.join(", ")}]` : "");
const isWrong = (row) => row.check === "wrong";
let current = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function shapeOf(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

function context(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function line(pen, stroke, width, ...points) {
  pen.strokeStyle = stroke;
  pen.lineWidth = width;
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
}

// ---- The graph: one row for each vertex, which holds a lane from its first sender down to itself.

const rowOf = new Map(rows.map((row, index) => [row.outputs[0].id, index]));
const lanes = [];
let stepCount = 0;
rows.forEach((row, index) => {
  row.lane ??= 0;
  row.step = row.op === undefined ? stepCount : ++stepCount;
  row.norm = Math.hypot(...row.outputs.map((port) => parse(port.grad.norm)));
  row.targets = row.inputs.filter((port) => port.grad && rowOf.has(port.id)).map((port) => rowOf.get(port.id));
  lanes[row.lane] = false;
  for (const target of row.targets.map((i) => rows[i])) {
    if (target.lane !== undefined) continue;
    const free = lanes[row.lane] ? lanes.indexOf(false) : row.lane;
    target.lane = free < 0 ? lanes.length : free;
    target.from = index;
    lanes[target.lane] = true;
  }
});
const laneWidth = Math.min(14, 110 / Math.max(lanes.length, 1));
const laneX = (row) => 20 + row.lane * laneWidth;

// Only the rows in view exist, so a long tape costs no more than a short one.
function drawTape() {
  const first = Math.max(0, Math.floor($("tape").scrollTop / ROW) - 2);
  const last = Math.min(rows.length, first + Math.ceil($("tape").clientHeight / ROW) + 4);
  const y = (index) => (Math.max(first - 1, Math.min(last, index)) - first + 0.5) * ROW;
  const indent = 28 + lanes.length * laneWidth;
  const svg = shapeOf("svg", { width: indent, height: (last - first) * ROW });
  svg.style.top = first * ROW + "px";
  const edge = (from, to, className) => {
    const [x0, x1, bend] = [laneX(rows[from]), laneX(rows[to]), y(from) + ROW / 2];
    const start = from < first ? `M${x1} ${y(from)}` : `M${x0} ${y(from)}C${x0} ${bend} ${x1} ${bend} ${x1} ${y(from + 1)}`;
    svg.append(shapeOf("path", { d: `${start}V${y(to)}`, class: className }));
  };
  rows.forEach((row, index) => row.from < first && index >= first && edge(row.from, index, ""));
  for (let i = first; i < last; ++i) rows[i].targets.forEach((target) => edge(i, target, ""));
  if (current < last) rows[current].targets.forEach((target) => target >= first && edge(current, target, "flowing"));

  const labels = rows.slice(first, last).map((row, offset) => {
    const index = first + offset;
    const done = { class: index <= current ? "done" : "" };
    svg.append(row.op === undefined
      ? shapeOf("rect", { x: laneX(row) - 4, y: y(index) - 4, width: 8, height: 8, rx: 1.5, ...done })
      : shapeOf("circle", { cx: laneX(row), cy: y(index), r: 4.5, ...done }));
    const port = row.outputs[0];
    const label = element("div", `row${index === current ? " current" : ""}${Number.isNaN(row.norm) ? " nan" : ""}${isWrong(row) ? " wrong" : ""}`,
      ...(row.op === undefined ? [] : [element("b", "", row.op)]),
      element("span", "name", port.name ?? (row.op === undefined ? "leaf" : "")),
      isWrong(row) ? element("span", "badge", "wrong") : "",
      element("span", "soft", shapeText(port)));
    label.style.cssText = `top: ${index * ROW}px; padding-left: ${indent}px`;
    label.onclick = () => show(index);
    return label;
  });
  $("rows").replaceChildren(...labels, svg);
}

// ---- The gradient's size along the tape, on a logarithmic scale.

const MARGIN = 44;

function drawChart() {
  const { clientWidth: width, clientHeight: height } = $("chart");
  const pen = context($("chart"), width, height);
  const logs = rows.map((row) => Math.log10(row.norm)).filter(Number.isFinite);
  const low = Math.floor(logs.reduce((a, b) => Math.min(a, b), logs[0] ?? 0));
  const high = Math.max(low + 1, Math.ceil(logs.reduce((a, b) => Math.max(a, b), low)));
  const x = (index) => MARGIN + ((width - MARGIN - 8) * index) / Math.max(1, rows.length - 1);
  const y = (log) => 8 + ((height - 16) * (high - Math.max(low, Math.min(high, log)))) / (high - low);
  const dot = (index, fill, radius) => {
    pen.fillStyle = fill;
    pen.beginPath();
    pen.arc(x(index), y(Number.isNaN(rows[index].norm) ? high : Math.log10(rows[index].norm)), radius, 0, 2 * Math.PI);
    pen.fill();
  };

  pen.font = "10px " + colour("mono");
  pen.textBaseline = "middle";
  pen.fillStyle = colour("soft");
  for (let log = high; log >= low; log -= Math.ceil((high - low) / 3)) {
    line(pen, colour("rule"), 1, [MARGIN, y(log)], [width, y(log)]);
    pen.fillText("1e" + log, 0, y(log));
  }
  line(pen, colour("tint"), 8, [x(current), 0], [x(current), height]);
  const steps = rows.flatMap((row, i) => (row.op === undefined || Number.isNaN(row.norm) ? [] : [[x(i), y(Math.log10(row.norm))]]));
  rows.forEach((row, index) => {
    if (!Number.isFinite(row.norm)) dot(index, colour("alarm"), 2.5);
    else if (row.op === undefined) dot(index, colour("leaf"), rows.length > 500 ? 1.5 : 2.5);
  });
  line(pen, colour("accent"), 1.6, ...steps);
  rows.forEach((row, index) => isWrong(row) && line(pen, colour("alarm"), 2, [x(index), 0], [x(index), height]));
  dot(current, colour(rows[current].op === undefined ? "leaf" : "accent"), 4.5);
}

// ---- One step: heat maps of its values and gradients.

function heat(value, scale) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? colour("alarm") : colour("ink");
  const target = value < 0 ? [59, 118, 204] : [226, 96, 63];
  const share = Math.abs(value) / scale;
  return `rgb(${target.map((channel) => 244 + (channel - 244) * share)})`;
}

// `summed` are the axes that the step sums over. An arrow runs along the side on which they lie.
function heatMap(port, map, summed) {
  const [height, width] = map.grid;
  const values = map.cells.split(" ").map(parse);
  const scale = values.reduce((a, b) => (Number.isFinite(b) ? Math.max(a, Math.abs(b)) : a), 0) || 1;
  const [w, h] = [Math.min(46, Math.floor(330 / width)), Math.min(21, Math.max(3, Math.floor(176 / height)))];
  const [right, bottom] = [w * width, h * height];
  const canvas = element("canvas", "");
  const pen = context(canvas, right + 22, bottom + (summed.length ? 18 : 0));
  canvas.style.width = right + 22 + "px";
  const gap = Math.min(w, h) > 6 ? 1 : 0;
  pen.font = "10px " + colour("mono");
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  values.forEach((value, i) => {
    const [x, y] = [(i % width) * w, Math.floor(i / width) * h];
    pen.fillStyle = heat(value, scale);
    pen.fillRect(x, y, w - gap, h - gap);
    pen.fillStyle = Math.abs(value) < 0.7 * scale ? colour("ink") : "white";
    const short = value !== 0 && Math.abs(value) < 0.01 ? value.toExponential(0) : String(+value.toPrecision(2));
    if (w >= 36 && h >= 14) pen.fillText(short, x + w / 2, y + h / 2, w - 4);
  });

  const rank = port.shape.length;
  const slab = rank > 2 && map.block[0] === 1 ? port.shape[rank - 2] : 0;
  for (let row = slab; slab > 1 && row < height; row += slab) line(pen, colour("card"), 3, [0, row * h], [right, row * h]);
  map.lines.forEach((level, depth) => {
    const thickness = map.lines.length - depth + (h > 6 ? 0.5 : 0);
    for (const row of level) line(pen, colour("ink"), thickness, [0, row * h - gap / 2], [right + 4, row * h - gap / 2]);
  });

  const isAcross = (axis) => axis === rank - 1 && !(rank === 1 && port.lod);
  const arrow = (...points) => line(pen, colour("sum"), 1.6, ...points);
  if (summed.some(isAcross)) {
    arrow([0, bottom + 8], [right - 1, bottom + 8]);
    arrow([right - 7, bottom + 4], [right - 1, bottom + 8], [right - 7, bottom + 12]);
  }
  if (!summed.every(isAcross)) {
    arrow([right + 12, 0], [right + 12, bottom - 1]);
    arrow([right + 8, bottom - 7], [right + 12, bottom - 1], [right + 16, bottom - 7]);
  }
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const zoom = (right + 22) / canvas.clientWidth;
    const [row, column] = [Math.floor((offsetY * zoom) / h), Math.floor((offsetX * zoom) / w)];
    canvas.title = row < height && column < width ? `row ${row * map.block[0]}, column ${column * map.block[1]}: ${values[row * width + column]}` : "";
  };
  return canvas;
}

function panel(title, port, map, absent, summed = []) {
  const caption = element("div", "caption", element("b", "", title), map ? ` · norm ${map.norm}` : ` · ${absent}`);
  if (map && map.block[0] * map.block[1] > 1) caption.append(` · peaks of ${map.block.join("×")} blocks`);
  return element("div", "", caption, map?.cells ? heatMap(port, map, summed) : "");
}

const chips = (shape, summed) =>
  element("div", "shape", ...(shape.length ? shape : ["scalar"]).map((size, axis) => element("span", summed.includes(axis) ? "summed" : "", String(size))));

function card(role, port, summed, from) {
  const facts = element("div", "", element("h3", "", role), element("span", "name", port.name ?? ""));
  if (port.shape) facts.append(chips(port.shape, summed), element("div", "soft", port.dtype));
  if (port.lod) facts.append(element("div", "lod", "LoD " + port.lod));
  if (port.summed?.length) {
    facts.append(element("div", "sum", `Σ over ${port.summed.length > 1 ? "axes" : "axis"} ${port.summed.join(", ")} of`), chips(from, port.summed));
  }
  return element("section", "", facts, panel("Value", port, port.value, "kept only in DebugMode"), panel("Gradient", port, port.grad, "not needed", summed));
}

function drawDetail() {
  const row = rows[current];
  const isLeaf = row.op === undefined;
  const summed = [...new Set(row.inputs.flatMap((port) => port.summed))];
  const rule = Object.hasOwn(story.rules, row.op) ? story.rules[row.op] : "This Operator is not registered, so its rule is unknown.";
  const cards = (ports, make) => [...ports.slice(0, 24).map(make), ports.length > 24 ? element("p", "soft", `and ${ports.length - 24} more`) : ""];
  $("detail").replaceChildren(
    element("h2", "", row.op ?? "Leaf", element("span", "soft", row.where ?? "")),
    element("p", "formula", isLeaf ? "Its gradient is complete." : rule),
    row.check ? element("p", "check " + row.check, row.report ?? "Checked numerically, with a random incoming gradient: right.") : "",
    ...cards(row.outputs, (port, i) => card(isLeaf ? "Leaf" : row.outputs.length > 1 ? "Output " + i : "Output", port, summed)),
    ...cards(row.inputs, (port, i) => card("Input " + i, port, [], row.outputs[0].shape)));
  $("position").textContent = `${isLeaf ? "after" : "step"} ${row.step} of ${stepCount}`;
}

// ---- Moving about.

function show(index) {
  current = Math.max(0, Math.min(rows.length - 1, index));
  const tape = $("tape");
  const top = current * ROW;
  if (top < tape.scrollTop + ROW || top > tape.scrollTop + tape.clientHeight - 3 * ROW) tape.scrollTop = top - tape.clientHeight / 3;
  drawTape();
  drawChart();
  drawDetail();
}

function nextWhere(matches) {
  const after = rows.findIndex((row, index) => index > current && matches(row));
  return after >= 0 ? after : rows.findIndex(matches);
}

function find(text) {
  const matches = (row) => [row.op, row.where, ...row.outputs.map((port) => port.name)].some((part) => part?.toLowerCase().includes(text));
  const found = nextWhere(matches);
  $("search").className = found < 0 ? "missing" : "";
  if (found >= 0) show(found);
}

if (story.error) {
  $("error").hidden = false;
  $("error").textContent = "The pass stopped here. " + story.error;
}
if (rows.length) {
  const moves = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, PageDown: 20, PageUp: -20, End: rows.length, Home: -rows.length };
  addEventListener("keydown", (event) => {
    if (event.target === $("search")) return event.key === "Enter" && find($("search").value.toLowerCase());
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(current + moves[event.key]);
  });
  addEventListener("resize", () => show(current));
  $("back").onclick = () => show(current - 1);
  $("on").onclick = () => show(current + 1);
  $("tape").onscroll = drawTape;
  $("chart").onclick = (event) => show(Math.round(((event.offsetX - MARGIN) / ($("chart").clientWidth - MARGIN - 8)) * (rows.length - 1)));
  $("rows").style.height = rows.length * ROW + "px";
  const count = (verdict) => rows.filter((row) => row.check === verdict).length;
  const checked = count("right") + count("wrong");
  $("verdict").textContent = rows.some((row) => row.check) ? `${checked} of ${stepCount} steps checked, ${count("wrong")} wrong` : "not checked: compute it in DebugMode";
  $("verdict").className = count("wrong") ? "check wrong" : checked ? "check right" : "check";
  $("verdict").onclick = () => count("wrong") && show(nextWhere(isWrong));
  // page.html#12 opens on step 12, and the page alone on the first wrong step.
  show(rows.findIndex(location.hash ? (row) => row.step === Number(location.hash.slice(1)) : isWrong));
}
