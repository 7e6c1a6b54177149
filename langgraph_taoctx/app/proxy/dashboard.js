// Stored text reaches the page only through `textContent`, and the graph only through its sandbox.
"use strict";

const $ = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const signed = (value) => (value > 0 ? "+" : value < 0 ? "−" : "") + number(Math.abs(value));
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const time = (iso) => new Date(iso).toLocaleString("sv").slice(0, 16); // 2024-03-10 09:30

class NeedsKey extends Error {}

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

async function get(path, query = {}) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { headers });
  if (response.status === 401) throw new NeedsKey(key ? "That is not a key of this proxy." : "");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response.headers.get("content-type").includes("json") ? response.json() : response.text();
}

function showOnly(view) {
  for (const other of [$("login"), $("nobody"), document.querySelector("main")]) {
    other.hidden = other !== view;
  }
  $("picker").hidden = view.tagName !== "MAIN";
}

function showProblem(message) {
  Object.assign($("problem"), { textContent: message, hidden: !message });
}

function attempt(action) {
  return (...given) => {
    showProblem("");
    action(...given).catch((error) => {
      if (error instanceof NeedsKey) {
        sessionStorage.removeItem("key");
        showOnly($("login"));
      }
      showProblem(error.message);
    });
  };
}

function showHealth({ status, failed_writes, failed_recalls }) {
  const failures = [counted(failed_writes, "failed write"), counted(failed_recalls, "failed recall")];
  const textContent = status === "ok" ? "Healthy" : `Degraded: ${failures.join(", ")}`;
  Object.assign($("health"), { textContent, className: status, hidden: false });
}

function showUsage(usage) {
  const saved = usage.tokens_saved;
  const cached = usage.cache_hits ? `, ${number(usage.cache_hits)} from the cache,` : "";
  $("requests").textContent =
    `${counted(usage.requests, "request")}${cached} since the proxy started, ${time(usage.since)}`;
  $("given").textContent = number(usage.input_tokens);
  $("added").textContent = signed(usage.recalled_tokens);
  $("removed").textContent = signed(-saved - usage.recalled_tokens);
  $("sent").textContent = number(usage.prompt_tokens);
  $("verdict").textContent = saved < 0 ? "Net cost" : "Net saving";
  $("net").textContent = number(Math.abs(saved));
  $("balance").className = saved < 0 ? "cost" : saved > 0 ? "saving" : "";
}

function showResume(resume) {
  const lines = (resume || "No goal, task, decision or error has come up yet.").split("\n");
  $("resume").replaceChildren(...lines.flatMap((line) => {
    const [, heading, text] = line.match(/^([^:]{1,30}): (.*)$/s) ?? [];
    if (!heading) return element("i", "note", line);
    return [element("span", "note", heading), element("p", "", text)];
  }));
}

function threadRow(user, { thread_id, turns, last_at }) {
  const [row, summary, body] = [element("details", ""), element("summary", ""), element("div", "rows")];
  summary.append(
    element("b", "", thread_id),
    element("span", "note", counted(turns, "turn")),
    element("time", "note", time(last_at)),
  );
  row.append(summary, body);
  row.ontoggle = attempt(async () => {
    if (!row.open) return;
    const { earlier, messages } = await get("dashboard/thread", { user, thread: thread_id });
    body.replaceChildren(...messages.flatMap(({ speaker, text }) => [
      element("span", "note", speaker),
      element("p", "", text),
    ]));
    if (earlier) body.prepend(element("i", "note", `After ${counted(earlier, "earlier turn")}:`));
  });
  return row;
}

async function showUser() {
  const user = $("user").value;
  const [stats, { resume }, graph] = await Promise.all(
    ["v1/memory/stats", "v1/memory/resume", "dashboard/graph"].map((path) => get(path, { user })),
  );
  if (user !== $("user").value) return; // another was chosen meanwhile
  sessionStorage.setItem("user", user);
  showUsage(stats.usage);
  $("stored").textContent =
    `${counted(stats.turns, "turn")} in ${counted(stats.threads.length, "thread")}`;
  $("threads").replaceChildren(...stats.threads.map((thread) => threadRow(user, thread)));
  showResume(resume);
  showOnly(document.querySelector("main"));
  $("graph").srcdoc = graph; // once it is visible, so that it is laid out for its real size
}

async function showAll() {
  showHealth(await get("health"));
  const { users } = await get("dashboard/users");
  const chosen = sessionStorage.getItem("user");
  $("user").replaceChildren(...users.map((user) => new Option(user, user, false, user === chosen)));
  return users.length ? showUser() : showOnly($("nobody"));
}

$("example").textContent = `client = OpenAI(base_url="${new URL("v1", location)}", api_key=key)
client.chat.completions.create(model=model, messages=messages, user="ada")`;
$("user").onchange = attempt(showUser);
$("refresh").onclick = attempt(showAll);
$("login").onsubmit = attempt(async (event) => {
  event.preventDefault();
  const key = $("key").value.trim();
  $("key").value = "";
  if (/[^!-~]/.test(key)) throw new NeedsKey("A key has only ASCII characters, and no spaces.");
  sessionStorage.setItem("key", key);
  await showAll();
});
attempt(showAll)();
