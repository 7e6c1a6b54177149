// The graph, and what the reader has chosen to see of it.

// Shapes are SVG paths around the origin, with a radius of about 1.
const SHAPES = {
  goal: "M0-1.3.38-.45 1.3-.36.61.26.8 1.17 0 .7-.8 1.17-.61.26-1.3-.36-.38-.45Z",
  decision: "M0-1.25 1.25 0 0 1.25-1.25 0Z",
  task: "M-1 0A1 1 0 1 0 1 0 1 1 0 1 0-1 0Z",
  error: "M0-1.15 1.15.9H-1.15Z",
  file: "M-.85-.85H.85V.85H-.85Z",
  dependency: "M-1.1 0-.55-.95H.55L1.1 0 .55.95H-.55Z",
  concept: "M-.4-1.1H.4V-.4H1.1V.4H.4V1.1H-.4V.4H-1.1V-.4H-.4Z",
  preference: "M0 1.15 1.15-.9H-1.15Z",
};
const FEW = 90; // up to this many nodes, every label gets room
const MANY = 500; // past this many, edges fade and physics is slow
const TYPES = Object.keys(SHAPES);
const DROPPED = ["superseded", "rejected", "invalidated"];
const CLOSED = ["completed", "resolved", ...DROPPED];
const STATUSES = ["active", "pending", "in_progress", "open", ...CLOSED];

const byId = (id) => document.getElementById(id);
const words = (name) => name.replaceAll("_", " ");
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const fold = (text) => text.normalize("NFKC").toLowerCase();
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** Cut to `width` columns, of which a Chinese character takes two. */
function shorten(text, width) {
  let short = "";
  for (const letter of text.replace(/\s+/g, " ")) {
    width -= letter > "\u2e7f" ? 2 : 1;
    if (width < 0) return `${short.trimEnd()}…`;
    short += letter;
  }
  return short;
}

/** As 2024-03-10 14:05:09, in the reader's time zone. */
const stamp = (time) => new Date(time).toLocaleString("sv");

const data = JSON.parse(byId("data").textContent);
const nodes = data.nodes.map((node) => ({
  ...node,
  links: [],
  short: shorten(node.label, 28),
  text: fold([node.label, node.subject, node.reason, node.evidence].join(" ")),
}));
const links = data.edges.map(([source, relation, target]) => ({
  source: nodes[source],
  relation,
  target: nodes[target],
}));
for (const link of links) {
  link.source.links.push(link);
  link.target.links.push(link);
}
for (const node of nodes) {
  node.weight = node.importance + Math.log2(1 + node.links.length) / 2;
}
const byWeight = (a, b) => b.weight - a.weight;
const communities = data.communities.map((members) => members.map((n) => nodes[n]).sort(byWeight));
communities.forEach((members, n) => members.forEach((node) => (node.community = n)));
for (const chain of data.chains) {
  for (const n of chain.flatMap((step) => [step.from, step.to])) {
    if (n !== null) nodes[n].chain = chain;
  }
}

const COUNTS = {
  "open error": (node) => node.type === "error" && node.status === "open",
  "changed decision": (node) => node.type === "decision" && node.status === "superseded",
  "unconnected node": (node) => !node.links.length,
};

const view = {
  layout: nodes.length > MANY ? "radial" : "force",
  hidden: new Set(), // types and statuses
  community: null,
  shown: nodes, // those that pass the filters
  count: null, // a key of COUNTS, whose nodes are listed
  query: "",
  found: null, // the nodes that the count or the query picks out
  selected: null,
  hovered: null,
};

const passes = (node) =>
  !view.hidden.has(node.type) &&
  !view.hidden.has(node.status) &&
  (view.community === null || node.community === view.community);

/** Matches in a label come before those in the evidence. */
function findNodes() {
  if (view.count) return nodes.filter(COUNTS[view.count]);
  const terms = fold(view.query).split(/\s+/).filter(Boolean);
  if (!terms.length) return null;
  const holds = (text) => terms.every((term) => text.includes(term));
  const found = view.shown.filter((node) => holds(node.text)).sort(byWeight);
  return found.sort((a, b) => holds(fold(b.label)) - holds(fold(a.label)));
}

/** The nodes to stand out, or null for all. */
function litNodes() {
  const node = view.selected;
  if (!node) return view.found && new Set(view.found);
  const chain = (node.chain ?? []).flatMap((step) => [nodes[step.from], nodes[step.to]]);
  return new Set([node, ...chain, ...node.links.flatMap((link) => [link.source, link.target])]);
}
