// The canvas: force-graph gives the physics, the edges, zooming, dragging and picking.

const stage = byId("canvas");
const stageSize = () => ({ width: stage.clientWidth, height: stage.clientHeight });
let layout = { margins: { x: 0, y: 0 } };
let fitted = null; // the camera as `fit` left it

const isStressed = ({ source, target }) =>
  isFocus(source) || isFocus(target) || (lit?.has(source) && lit.has(target));

function linkColor(link) {
  if (isStressed(link)) return colors.muted;
  if (view.shown.length > MANY) return colors.edge + (layout.ticks && !lit ? "88" : "26");
  return colors.edge + (lit || layout.lanes ? "77" : "ff");
}

/** On a ring, edges bow towards the centre. */
function curvature({ source, target }) {
  if (!layout.arcs) return 0;
  const sides = Math.hypot(source.x, source.y) * Math.hypot(target.x, target.y);
  const cosine = (source.x * target.x + source.y * target.y) / sides;
  return -0.45 * (1 + cosine) * Math.sign(source.x * target.y - source.y * target.x);
}

/** Without it, the parts that no edge joins would drift apart. It gives the stage's shape too. */
function gravity(alpha) {
  const wide = clamp(Math.sqrt(canvas.width() / (canvas.height() || 1)), 0.8, 1.2);
  for (const node of view.shown) {
    node.vx -= (node.x * alpha * 0.09) / wide;
    node.vy -= node.y * alpha * 0.09 * wide;
  }
}

const canvas = new ForceGraph(stage)
  .nodeLabel(() => "") // the library would show it as HTML
  .nodeCanvasObject(paintNode)
  .nodePointerAreaPaint((node, color, ctx, scale) => {
    const reach = (radiusOf(node, scale) + 3) / scale;
    ctx.fillStyle = color;
    ctx.fillRect(node.x - reach, node.y - reach, 2 * reach, 2 * reach);
  })
  .linkPointerAreaPaint(() => {})
  .linkColor(linkColor)
  .linkWidth((link) => (isStressed(link) ? 1.5 : 1))
  .linkCurvature(curvature)
  .linkLineDash(({ relation }) => relation === "supersedes" && [4, 3].map((n) => n / canvas.zoom()))
  .linkDirectionalArrowLength((link) => {
    const shows = view.shown.length <= FEW || (view.selected && isStressed(link));
    return shows && link.relation !== "related_to" ? 9 / canvas.zoom() : 0;
  })
  .onRenderFramePre((ctx, scale) => paintGuides(ctx, scale, layout))
  .onRenderFramePost((ctx, scale) => paintLabels(ctx, scale, layout))
  .onNodeClick((node) => select(node))
  .onBackgroundClick(() => select(null))
  .onNodeHover((node) => {
    view.hovered = node;
    redraw();
  })
  .showPointerCursor((target) => Boolean(target))
  .d3Force("center", null)
  .d3Force("gravity", gravity)
  .cooldownTicks(0) // it settles before the first frame, and then costs nothing
  .onEngineStop(() => {
    if (stage.ariaBusy !== "true") return; // it also stops after a drag
    fit();
    stage.ariaBusy = "false";
  })
  .minZoom(0.02)
  .maxZoom(8);
canvas
  .d3Force("charge")
  .strength(-170)
  .theta(nodes.length > MANY ? 1.5 : 0.9);
canvas.d3Force("link").distance(55);

function redraw() {
  lit = litNodes();
  canvas.nodeCanvasObject(paintNode); // setting it asks for a frame
}

function arrange() {
  stage.ariaBusy = "true";
  layout = LAYOUTS[view.layout](view.shown, stageSize());
  const edges = links.filter((link) => passes(link.source) && passes(link.target));
  const ticks = layout.ticks ?? 0;
  canvas
    .warmupTicks(ticks)
    .d3AlphaDecay(1 - 0.005 ** (1 / (ticks || 1)))
    .graphData({ nodes: view.shown, links: edges });
  return { edges, note: layout.note };
}

const camera = () => JSON.stringify([canvas.zoom(), canvas.centerAt()]);

function fit() {
  if (!view.shown.length) return;
  const { x, y } = layout.bounds ?? canvas.getGraphBbox();
  const { width, height } = stageSize();
  const room = (length, margin) => Math.max(length - 2 * margin, length / 3);
  const across = room(width, layout.margins.x) / (x[1] - x[0]);
  const down = room(height, layout.margins.y) / (y[1] - y[0]);
  const zoom = clamp(Math.min(across, down) || 0, canvas.minZoom(), 2); // a hidden frame has no size
  const shift = (layout.margins.shift ?? 0) / zoom;
  canvas.zoom(zoom).centerAt((x[0] + x[1]) / 2 - shift, (y[0] + y[1]) / 2 + 8 / zoom);
  fitted = camera();
}

/** Bring a node into view, close enough for its neighbours' labels to show. */
function reveal(node) {
  const { x, y } = canvas.graph2ScreenCoords(node.x, node.y);
  const { width, height } = stageSize();
  const isInside = x > 20 && x < width - 20 && y > 20 && y < height - 40;
  if (isInside && (view.shown.length <= FEW || canvas.zoom() >= 0.9)) return;
  canvas.zoom(Math.max(canvas.zoom(), 0.9)).centerAt(node.x, node.y);
}

/** A reader who has moved the camera keeps their place. */
function resize() {
  const { width, height } = stageSize();
  if (width === canvas.width() && height === canvas.height()) return;
  const isUnmoved = fitted === camera();
  canvas.width(width).height(height);
  if (isUnmoved) fit();
}

function savePng() {
  const source = stage.querySelector("canvas");
  const { width, height } = source;
  const copy = Object.assign(document.createElement("canvas"), { width, height });
  const ctx = copy.getContext("2d");
  ctx.fillStyle = colors.ground;
  ctx.fillRect(0, 0, width, height);
  ctx.drawImage(source, 0, 0);
  const link = { download: `graph-${view.layout}.png`, href: copy.toDataURL() };
  Object.assign(document.createElement("a"), link).click();
}
