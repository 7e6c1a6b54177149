// Each layout places the nodes, and returns its guides, its note and the margins that they need.

const GAP = 16; // between packed nodes

function pin(node, x, y) {
  Object.assign(node, { x, y, fx: x, fy: y });
}

function byType(shown) {
  const groups = TYPES.map((type) => [type, shown.filter((node) => node.type === type)]);
  return groups.filter(([, members]) => members.length);
}

/** The library does the physics. Starting with each community together, it needs few steps. */
function forceLayout(shown) {
  const spiral = (n, radius) => [radius * Math.cos(2.4 * n), radius * Math.sin(2.4 * n)];
  const groups = communities.map((members) => members.filter(passes));
  const alone = shown.filter((node) => !node.links.length).map((node) => [node]);
  let placed = 0;
  [...groups, ...alone].forEach((members, turn) => {
    const [x, y] = spiral(turn, placed && 40 * Math.sqrt(placed + members.length / 2));
    members.forEach((node, n) => {
      const [dx, dy] = spiral(n, 20 * Math.sqrt(n));
      [node.x, node.y] = [x + dx, y + dy];
      node.vx = node.vy = 0;
      node.fx = node.fy = undefined;
    });
    placed += members.length;
  });
  return {
    ticks: clamp(Math.round(40000 / shown.length), 25, 300),
    margins: { x: 90, y: 44 },
    note: "Hollow shapes are done or dropped. A dashed arrow points at what was replaced.",
  };
}

/** A sector for each type. Few nodes make one ring, with labels as spokes. */
function radialLayout(shown) {
  const groups = byType(shown);
  const rings = shown.length <= FEW ? 1 : Math.ceil(Math.sqrt(shown.length) / 5);
  const slots = groups.reduce((sum, [, members]) => sum + Math.ceil(members.length / rings) + 1, 0);
  const radius = Math.max(120, (slots * GAP) / (2 * Math.PI));
  const angleOf = (slot) => 2 * Math.PI * (slot / slots - 0.25);
  const group = (node) => node.community ?? communities.length;
  let first = 1;
  const arcs = groups.map(([type, members]) => {
    members.sort((a, b) => group(a) - group(b));
    members.forEach((node, n) => {
      const angle = angleOf(first + Math.floor(n / rings));
      const distance = radius + GAP * (n % rings);
      pin(node, distance * Math.cos(angle), distance * Math.sin(angle));
    });
    const from = angleOf(first - 0.4);
    first += Math.ceil(members.length / rings) + 1;
    return { type, from, to: angleOf(first - 1.6), radius: radius - GAP * 0.7 };
  });
  const reach = radius + GAP * (rings - 1);
  return {
    arcs,
    spokes: rings === 1,
    bounds: { x: [-reach, reach], y: [-reach, reach] },
    margins: rings === 1 ? { x: 175, y: 175 } : { x: 90, y: 44 },
    note: "Clockwise by type, then by community.",
  };
}

/** A lane for each type. Nodes are evenly spaced, because work comes in bursts. */
function timelineLayout(shown, size) {
  const few = shown.length <= FEW;
  const width = few ? Math.max(size.width - 290, 480) : 64 * Math.sqrt(shown.length) + 400;
  const across = new Map(shown.map((node, n) => [node, (width * n) / (shown.length - 1 || 1)]));
  const row = few ? clamp(size.height / 24, 20, 30) : GAP;
  let top = 0;
  const lanes = byType(shown).map(([type, members]) => {
    const ends = []; // how far each row of the lane is taken
    for (const node of members) {
      const x = across.get(node);
      const free = ends.findIndex((end) => end <= x);
      const n = free < 0 ? ends.length : free;
      ends[n] = x + (few ? labelWidth(node) + 34 : 4 * GAP);
      pin(node, x, top + row * (n + 1));
    }
    return { type, from: top, to: (top += row * (ends.length + 1)) };
  });
  const dates = dateMarks(shown);
  return {
    lanes,
    dates,
    bounds: { x: [0, width], y: [0, top] },
    margins: few ? { x: 145, y: 44, shift: -30 } : { x: 70, y: 44, shift: 40 },
    note: dates.length
      ? "Nodes stand where they were first stated. Quiet stretches are left out."
      : "All nodes share one time, so this shows their order.",
  };
}

/** The first node of each day, or else of each minute or second. None, if all share one time. */
function dateMarks(shown) {
  const stamps = shown.map((node) => (node.stamp ??= stamp(node.created)));
  for (const length of [10, 16, 19]) {
    const texts = stamps.map((text) => text.slice(0, length));
    const marks = texts.flatMap((text, n) =>
      text === texts[n - 1] ? [] : { text, node: shown[n] },
    );
    if (marks.length > 1) return marks.map(({ text, node }) => ({ text, x: node.x }));
  }
  return [];
}

const LAYOUTS = { force: forceLayout, radial: radialLayout, timeline: timelineLayout };
