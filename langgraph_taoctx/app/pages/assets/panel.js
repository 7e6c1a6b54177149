// The panel: one node in full, or a list of those found. Stored text only ever becomes text nodes.

const MOST_LISTED = 200;
const PASSIVE = {
  supersedes: "superseded by",
  fixes: "fixed by",
  blocks: "blocked by",
  depends_on: "needed by",
  implements: "implemented by",
  part_of: "includes",
  related_to: "related to",
};

function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function icon(type, status) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, path, color] = [make("svg"), make("path"), `var(--${type})`];
  svg.setAttribute("viewBox", "-1.5 -1.5 3 3");
  path.setAttribute("d", SHAPES[type]);
  const hollow = { fill: "none", stroke: color, strokeWidth: 0.3 };
  Object.assign(path.style, CLOSED.includes(status) ? hollow : { fill: color });
  svg.append(path);
  return svg;
}

function nodeList(listed) {
  const items = listed.slice(0, MOST_LISTED).map((node) => {
    const button = { className: "link", onclick: () => goTo(node) };
    return h("li", {}, h("button", button, icon(node.type, node.status), node.label));
  });
  const more = listed.length - items.length;
  return h("ul", {}, items, more && h("li", {}, h("small", {}, `and ${more} more`)));
}

function chainList(chain) {
  const name = (label, n) =>
    n === null ? label : h("button", { onclick: () => goTo(nodes[n]) }, label);
  const item = (step) => {
    const names = [
      step.old && [name(step.old, step.from), " → "],
      step.new ? name(step.new, step.to) : "dropped",
    ];
    return h(
      "li",
      {},
      h("small", {}, stamp(step.at).slice(0, 10)),
      h("p", {}, ...names),
      step.reason,
    );
  };
  return h("ol", { className: "chain" }, chain.map(item));
}

function relationList(node) {
  const groups = new Map();
  for (const { source, relation, target } of node.links) {
    const [name, other] = source === node ? [words(relation), target] : [PASSIVE[relation], source];
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(other);
  }
  return [...groups].flatMap(([name, others]) => [h("small", {}, name), nodeList(others)]);
}

function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return h(
    "dl",
    {},
    known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

function nodeDetails(node) {
  const section = (title, content) => (content ? [h("h3", {}, title), content].flat() : []);
  const source = {
    Stated: stamp(node.created).slice(0, 16),
    Updated: node.updated !== node.created && stamp(node.updated).slice(0, 16),
    Thread: node.thread,
    Turn: node.turn,
    Node: node.id,
  };
  return [
    h(
      "p",
      { className: "kind" },
      icon(node.type, node.status),
      `${node.type} · ${words(node.status)}`,
    ),
    h("h2", {}, node.label),
    h("small", {}, node.subject),
    ...section("Reason", node.reason && h("p", {}, node.reason)),
    ...section("Evidence", node.evidence && h("blockquote", {}, node.evidence)),
    ...section("Replacements", node.chain && chainList(node.chain)),
    ...section("Relations", node.links.length && relationList(node)),
    ...section("Source", factList(source)),
  ];
}

function showPanel() {
  const { selected, found, count } = view;
  const list = () => [h("h3", {}, counted(found.length, count ?? "result")), nodeList(found)];
  byId("details").replaceChildren(...(selected ? nodeDetails(selected) : found ? list() : []));
  Object.assign(byId("panel"), { hidden: !selected && !found, scrollTop: 0 });
}
