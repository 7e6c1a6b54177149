// The header and the filters. Each changes `view`, and then shows what follows from that.

function showFocus() {
  view.found = findNodes();
  for (const button of byId("counts").children) button.ariaPressed = button.value === view.count;
  showPanel();
  resize();
  redraw();
}

function showGraph() {
  view.shown = nodes.filter(passes);
  if (view.selected && !passes(view.selected)) view.selected = null;
  showFocus();
  const { edges, note } = arrange();
  const [shown, isFiltered] = [view.shown.length, view.shown.length < nodes.length];
  const part = isFiltered ? `${shown.toLocaleString("en")} of ` : "";
  byId("shown").textContent =
    `${part}${counted(nodes.length, "node")}, ${counted(edges.length, "relation")}`;
  byId("note").textContent = shown ? note : "";
  byId("reset").hidden = !isFiltered;
  byId("empty").hidden = shown > 0;
  for (const button of byId("layouts").children) button.ariaPressed = button.value === view.layout;
}

function select(node) {
  view.selected = node;
  showFocus();
}

/** Follow a link in the panel, even to a node that the filters hide. */
function goTo(node) {
  const isShown = passes(node);
  if (!isShown) clearFilters();
  select(node);
  if (isShown) reveal(node);
}

function clearFilters() {
  view.hidden.clear();
  view.community = null;
  byId("community").value = "";
  for (const box of document.querySelectorAll("nav input")) box.checked = true;
  showGraph();
}

function find({ query = "", count = null }) {
  Object.assign(view, { query, count });
  if (!query) byId("search").value = "";
  select(null);
}

/** One step back: from a node to the list that led to it, and from there to the whole graph. */
const back = () => (view.selected ? select(null) : find({}));

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").textContent = isDark ? "Light" : "Dark";
  readColors();
  redraw();
}

function addFilters(fieldset, field, values) {
  for (const value of values) {
    const total = nodes.filter((node) => node[field] === value).length;
    if (!total) continue;
    const box = h("input", { type: "checkbox", checked: true, ariaLabel: words(value) });
    box.onchange = () => {
      view.hidden[box.checked ? "delete" : "add"](value);
      showGraph();
    };
    const shape = field === "type" && icon(value);
    fieldset.append(h("label", {}, box, shape, words(value), h("small", {}, `${total}`)));
  }
  fieldset.hidden = !nodes.length;
}

for (const [name, test] of Object.entries(COUNTS)) {
  const total = nodes.filter(test).length;
  const [figure, ...noun] = counted(total, name).split(" ");
  const onclick = () => find({ count: view.count === name ? null : name });
  const properties = { value: name, disabled: !total, onclick };
  byId("counts").append(h("button", properties, h("b", {}, figure), ` ${noun.join(" ")}`));
}
addFilters(byId("types"), "type", TYPES);
addFilters(byId("statuses"), "status", STATUSES);
communities.forEach((members, n) => {
  byId("community").append(new Option(`${members[0].short} (${members.length})`, n));
});
byId("community").parentElement.hidden = !communities.length;
byId("community").onchange = ({ target }) => {
  view.community = target.value ? Number(target.value) : null;
  showGraph();
};
for (const button of byId("layouts").children) {
  button.onclick = () => {
    view.layout = button.value;
    showGraph();
  };
}
byId("search").oninput = ({ target }) => find({ query: target.value });
byId("search").onkeydown = ({ key, isComposing }) => {
  if (key === "Enter" && !isComposing && view.found?.length) goTo(view.found[0]);
};
byId("empty").textContent = nodes.length
  ? "No node passes these filters."
  : "Nothing here yet. Goals, decisions, tasks and errors appear as conversations are remembered.";
byId("reset").onclick = clearFilters;
byId("close").onclick = back;
byId("fit").onclick = fit;
byId("export").onclick = savePng;
byId("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
document.onkeydown = ({ key }) => key === "Escape" && back();

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);
showGraph();
new ResizeObserver(resize).observe(stage);
