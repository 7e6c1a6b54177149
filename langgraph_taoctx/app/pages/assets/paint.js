// Drawing. Shapes and text keep their size on screen, so zooming in makes room for more labels.

const FAMILY = getComputedStyle(document.body).fontFamily;
const PATHS = Object.fromEntries(TYPES.map((type) => [type, new Path2D(SHAPES[type])]));
const MOST_LABELS = 140;
const ruler = document.createElement("canvas").getContext("2d");
const colors = {};
let lit = null;

function readColors() {
  const style = getComputedStyle(document.documentElement);
  for (const name of [...TYPES, "ground", "surface", "line", "edge", "text", "muted"]) {
    colors[name] = style.getPropertyValue(`--${name}`).trim();
  }
}

function textWidth(text, weight = 400) {
  ruler.font = `${weight} 12px ${FAMILY}`;
  return ruler.measureText(text).width;
}

const labelWidth = (node) => (node.width ??= textWidth(node.short));
const isLit = (node) => !lit || lit.has(node);
const faded = () => (view.selected && view.shown.length <= FEW ? 0.65 : 0.3);
const isFocus = (node) => node === view.selected || node === view.hovered;

/** In pixels. */
function radiusOf(node, scale) {
  const zoom = clamp(scale, lit?.has(node) ? 0.7 : 0.3, 1.1);
  return clamp(3.6 + 1.7 * node.weight, 4.5, 8.5) * zoom;
}

function paintNode(node, ctx, scale) {
  const radius = radiusOf(node, scale);
  const hollow = CLOSED.includes(node.status);
  ctx.save();
  ctx.translate(node.x, node.y);
  ctx.scale(radius / scale, radius / scale);
  ctx.globalAlpha = isLit(node) ? 1 : faded();
  if (isFocus(node) || node.status === "open") {
    ctx.fillStyle = `${colors[node.type]}38`;
    ctx.beginPath();
    ctx.arc(0, 0, 2, 0, 2 * Math.PI);
    ctx.fill();
  }
  ctx.fillStyle = colors[hollow ? "ground" : node.type];
  ctx.fill(PATHS[node.type]);
  if (hollow) {
    ctx.strokeStyle = colors[node.type];
    ctx.lineWidth = 0.3;
    ctx.lineJoin = "round";
    ctx.stroke(PATHS[node.type]);
  }
  ctx.restore();
}

/** Call `paint` with the context in pixels, and a function from the graph's units to those. */
function inPixels(ctx, paint) {
  const { a, e, f } = ctx.getTransform();
  const ratio = window.devicePixelRatio;
  const size = { width: ctx.canvas.width / ratio, height: ctx.canvas.height / ratio };
  ctx.save();
  ctx.setTransform(ratio, 0, 0, ratio, 0, 0);
  ctx.textBaseline = "middle";
  ctx.lineJoin = "round";
  paint((x, y) => [(a * x + e) / ratio, (a * y + f) / ratio], size);
  ctx.restore();
}

function paintText(ctx, text, x, y, color, weight = 400) {
  ctx.font = `${weight} 12px ${FAMILY}`;
  ctx.strokeStyle = colors.ground;
  ctx.lineWidth = 4;
  ctx.strokeText(text, x, y);
  ctx.fillStyle = color;
  ctx.fillText(text, x, y);
}

function paintGuides(ctx, scale, { arcs = [], lanes = [], dates = [] }) {
  inPixels(ctx, (project, size) => {
    for (const { type, from, to, radius } of arcs) {
      ctx.strokeStyle = `${colors[type]}66`;
      ctx.lineWidth = 3;
      ctx.beginPath();
      ctx.arc(...project(0, 0), radius * scale, from, to);
      ctx.stroke();
    }
    const spans = lanes.map(({ from, to }) => [project(0, from)[1], project(0, to)[1]]);
    spans.forEach(([top, bottom], n) => {
      ctx.fillStyle = colors[n % 2 ? "ground" : "surface"];
      ctx.fillRect(0, top, size.width, bottom - top);
      const y = clamp(size.height / 2, top + Math.min(21, (bottom - top) / 2), bottom - 8);
      paintText(ctx, lanes[n].type, 12, top < 0 ? y : Math.min(y, top + 21), colors.muted, 600);
    });
    let taken = -Infinity;
    for (const date of dates) {
      const [x, top] = [project(date.x, 0)[0] - 9, Math.max(spans[0][0], 26) - 20];
      if (x < taken) continue;
      ctx.fillStyle = colors.line;
      ctx.fillRect(Math.round(x), top, 1, spans.at(-1)[1] - top);
      paintText(ctx, date.text, x + 6, top + 8, colors.muted);
      taken = x + textWidth(date.text) + 16;
    }
  });
}

/** Where a label may start, best first: each is its offset from the node, and an angle. */
function placesFor(node, radius, width, layout) {
  const [right, left] = [radius + 6, -radius - 6 - width];
  if (layout.spokes) {
    const angle = Math.atan2(node.y, node.x);
    return [node.x < 0 ? [left, 0, angle + Math.PI] : [right, 0, angle]];
  }
  const [below, above] = [radius + 11, -radius - 10].map((dy) => [-width / 2, dy, 0]);
  return [[right, 0, 0], [left, 0, 0], below, above];
}

const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/** The nodes whose labels are worth a try, best first. */
function toLabel(inView, layout) {
  const isPacked = inView.length > MANY && !layout.ticks; // a label would cover other nodes
  const onlyLit = isPacked || (lit && inView.length > FEW);
  const rank = (node) => 100 * isFocus(node) + 50 * isLit(node) + node.weight;
  return inView
    .filter((node) => !onlyLit || isFocus(node) || lit?.has(node))
    .sort((a, b) => rank(b) - rank(a))
    .slice(0, inView.length > MANY ? 30 : MOST_LABELS);
}

function labelOf(node, layout) {
  const text = isFocus(node) ? shorten(node.label, 60) : layout.spokes && shorten(node.label, 22);
  if (!text) return { text: node.short, width: labelWidth(node) };
  return { text, width: textWidth(text, isFocus(node) ? 600 : 400) };
}

/** Those that fit without touching. */
function paintLabels(ctx, scale, layout) {
  inPixels(ctx, (project, size) => {
    const around = (node, reach) => {
      const [x, y] = project(node.x, node.y);
      return [x - reach, y - reach, x + reach, y + reach];
    };
    const screen = [0, 0, size.width, size.height];
    const inView = view.shown.filter((node) => overlap(around(node, 9), screen));
    const avoidsNodes = inView.length <= MOST_LABELS && !layout.spokes;
    const taken = avoidsNodes ? inView.map((node) => around(node, 5)) : [];
    const fits = (box) => box[0] > 0 && box[2] < size.width && !taken.some((t) => overlap(box, t));
    const labels = [];
    for (const node of toLabel(inView, layout)) {
      const [x, y] = project(node.x, node.y);
      const { text, width } = labelOf(node, layout);
      const places = placesFor(node, radiusOf(node, scale), width, layout);
      const boxOf = ([dx, dy]) =>
        layout.spokes ? around(node, 4) : [x + dx - 2, y + dy - 7, x + dx + width + 2, y + dy + 7];
      const place = places.find((p) => fits(boxOf(p))) ?? (isFocus(node) && places[0]);
      if (!place) continue;
      taken.push(boxOf(place));
      labels.unshift({ node, text, width, x, y, place }); // the first chosen is drawn on top
    }
    for (const label of labels) paintLabel(ctx, label);
  });
}

function paintLabel(ctx, { node, text, width, x, y, place: [dx, dy, angle] }) {
  ctx.save();
  ctx.translate(x, y);
  ctx.rotate(angle);
  ctx.globalAlpha = isLit(node) || isFocus(node) ? 1 : faded();
  const color = colors[CLOSED.includes(node.status) && !isFocus(node) ? "muted" : "text"];
  paintText(ctx, text, dx, dy, color, isFocus(node) ? 600 : 400);
  if (DROPPED.includes(node.status)) ctx.fillRect(dx, dy, width, 1);
  ctx.restore();
}
