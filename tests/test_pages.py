"""The graph page and the picture of a `prepare`, in a real browser."""

# ruff: noqa: F811 (an imported fixture is named again as an argument)

from dataclasses import replace
from datetime import UTC, datetime
from html import escape
from types import SimpleNamespace

import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from langchain_taoctx import GraphEdge, Memory
from langchain_taoctx.core.report import Considered
from langgraph_taoctx.app.pages.graph import graph_page
from tests.browser import browser, page  # noqa: F401
from tests.support import FACT, QUESTION, chat, filler, recalled
from tests.test_graph import Markers, say

HOSTILE = "</script><img src=x onerror=document.title='run'><!--<script>$data"
DAYS = [
    "{decision: SQLite | subject=orders} {goal: launch the shop} {task: 接入微信支付}",
    "{decision: MySQL | subject=orders | reason=locks} {error: disk full}",
    "{decision: PostgreSQL | subject=orders | reason=JSONB}",
    "{error: bad key | status=resolved}",
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Memory(tmp_path_factory.mktemp("shop"), extractor=Markers(), strict=True) as memory:
        for day, text in enumerate(DAYS, 1):
            say(memory, text, day)
        yield memory


class Tab:
    def __init__(self, page, folder):
        self.page, self.file, self.requests, self.logged = page, folder / "page.html", [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", lambda message: self.logged.append(message.text))

    def open(self, html):
        self.file.write_text(html, encoding="utf-8")
        self.page.goto(self.file.as_uri())
        return self.page

    def draw(self, graph, **options):
        self.open(graph_page(graph, **options))
        return self.settled()

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()
        return self.settled()

    def settled(self):
        expect(self.page.locator("#canvas")).to_have_attribute("aria-busy", "false")
        return self.page

    def pixels(self):
        """Of the exported PNG."""
        with self.page.expect_download() as download:
            self.page.click("#export")
        with download.value.path().open("rb") as file:
            return imread(file, "png")


@pytest.fixture
def tab(page, tmp_path):
    tab = Tab(page, tmp_path)
    yield tab
    # The browser logs whatever the Content-Security-Policy had to block.
    assert set(tab.requests) == {tab.file.as_uri()} and not tab.logged


def has_colour(pixels, rgb):
    return (abs(pixels[..., :3] * 255 - rgb).max(axis=-1) < 2).any()


def test_the_panel_gives_evidence_relations_and_the_chain_of_replacements(tab, shop):
    tab.draw(shop.graph(user_id="ada")).fill("#search", "jsonb")
    expect(tab.page.locator("#panel li")).to_have_text(["PostgreSQL"])
    tab.page.press("#search", "Enter")
    panel = tab.page.locator("#panel")
    expect(panel.locator("blockquote")).to_contain_text("{decision: PostgreSQL")
    expect(panel.locator(".chain li")).to_have_text(
        ["2024-03-02SQLite → MySQLlocks", "2024-03-03MySQL → PostgreSQLJSONB"]
    )
    tab.press("SQLite")
    expect(panel.locator(".kind")).to_have_text("decision · superseded")
    expect(panel).to_contain_text("superseded byMySQL")
    tab.page.fill("#search", "微信")
    expect(panel.locator("li")).to_have_text(["接入微信支付"])
    tab.page.keyboard.press("Escape")
    expect(panel).to_be_hidden()


def test_counts_list_their_nodes_and_filters_combine(tab, shop):
    shown = tab.draw(shop.graph(user_id="ada")).locator("#shown")
    for count, labels in {
        "1 open error": ["disk full"],
        "2 changed decisions": ["SQLite", "MySQL"],
        "2 unconnected nodes": ["disk full", "bad key"],
    }.items():
        expect(tab.press(count).locator("#panel li")).to_have_text(labels)
    tab.page.get_by_label("error", exact=True).uncheck()
    expect(shown).to_have_text("5 of 7 nodes, 3 relations")
    tab.page.get_by_label("superseded").uncheck()
    expect(shown).to_have_text("3 of 7 nodes, 1 relation")
    tab.page.select_option("#community", label="MySQL (3)")
    expect(shown).to_have_text("1 of 7 nodes, 0 relations")
    tab.press("disk full")  # a link to a hidden node brings it back
    expect(shown).to_have_text("7 nodes, 3 relations")


def test_each_layout_and_theme_is_drawn_and_exported(tab, shop):
    tab.page.emulate_media(color_scheme="dark")
    tab.draw(shop.graph(user_id="ada"))
    assert tab.pixels()[0, 0, :3].max() < 0.2
    tab.press("Light")
    pictures = [tab.press(name) and tab.pixels() for name in ("Force", "Radial", "Timeline")]
    assert len({picture.tobytes() for picture in pictures}) == 3
    assert all(p[0, 0].min() == 1 and has_colour(p, (213, 94, 0)) for p in pictures)
    expect(tab.page.locator("#note")).not_to_contain_text("one time")


def test_one_moment_is_shown_as_order_and_no_node_as_a_hint(tab, shop):
    tab.draw(shop.graph(user_id="ada", thread_id="day1"))
    expect(tab.press("Timeline").locator("#note")).to_contain_text("shows their order")
    tab.draw(shop.graph(user_id="nobody"))
    for layout in ("Radial", "Timeline"):
        expect(tab.press(layout).locator("#empty")).to_contain_text("Nothing here yet")


def test_markup_in_a_node_stays_text(tab, shop):
    graph = shop.graph(user_id="eve")
    graph.record_decision(HOSTILE, subject=HOSTILE, reason=HOSTILE)
    box = tab.draw(graph, title=f"</title>{HOSTILE}").locator("#canvas").bounding_box()
    tab.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 - 8)
    expect(tab.page.locator("canvas.clickable")).to_be_visible()  # a lone node is in the middle
    tab.page.mouse.down()
    tab.page.mouse.up()
    expect(tab.page.locator("h2, blockquote")).to_have_text([HOSTILE, HOSTILE])
    assert tab.page.title() == f"</title>{HOSTILE}" and not tab.page.locator("img").count()


def test_it_works_in_a_sandboxed_frame(tab, shop):
    html = escape(graph_page(shop.graph(user_id="ada")))
    tab.open(
        f'<meta charset=utf-8><iframe sandbox=allow-scripts height=700 srcdoc="{html}"></iframe>'
    )
    frame = tab.page.frame_locator("iframe")
    frame.get_by_role("button", name="1 open error").click()
    expect(frame.locator("#panel li")).to_have_text(["disk full"])


def test_a_node_is_found_among_two_thousand(tab, shop):
    (task,) = shop.graph(user_id="ada").nodes("task")
    nodes = [replace(task, id=str(n), label=f"step {n}.") for n in range(2000)]
    edges = [GraphEdge(str(n), "part_of", str(n // 20)) for n in range(1, 2000)]
    tab.draw(SimpleNamespace(nodes=lambda: nodes, edges=lambda: edges)).fill("#search", "step")
    expect(tab.page.locator("#panel li").last).to_have_text("and 1800 more")
    tab.page.fill("#search", "1234.")
    expect(tab.press("step 1234.").locator("#panel")).to_contain_text("part ofstep 61.")


@pytest.fixture(scope="module")
def prepared(shop):
    said = chat(f"{FACT} {HOSTILE}", filler(200))
    shop.add(said, user_id="bob", thread_id="monday", at=datetime(2024, 3, 10))
    return shop.prepare(QUESTION, user_id="bob", thread_id="friday", memory_tokens=200)


def test_the_picture_marks_what_reached_the_prompt(tab, prepared):
    picture = tab.open(prepared.to_html())
    kept = picture.locator(".tx-text .tx-kept").all_text_contents()
    assert FACT in "".join(kept) and all(t.strip() in recalled(prepared.messages) for t in kept)
    scores = [f"{score:.2f}" for message in prepared._considered for *_, score in message.kept]
    expect(picture.locator(".tx-text .tx-score")).to_have_text(scores)
    expect(picture.locator(".tx-text .tx-dim").last).to_contain_text("plain boxes")
    expect(picture.locator(".tx-time")).to_have_text(
        [f"{stage.ms:,.1f} ms" for stage in prepared.report.stages]
    )
    expect(picture.locator(".tx-tokens").last).to_have_text(f"{prepared.report.prompt_tokens} sent")
    expect(picture.locator(".tx-text").first).to_contain_text("</script><img src=x")
    assert not picture.locator("img, script").count()


def test_the_picture_takes_a_notebooks_colour_and_styles_nothing_else(tab, prepared):
    host = tab.open(f'<body style="color: rgb(1, 2, 3)">{prepared._repr_html_()}')
    expect(host.locator(".tx-kept").last).to_have_css("color", "rgb(1, 2, 3)")
    rules = host.evaluate("[...document.styleSheets[0].cssRules].map(rule => rule.selectorText)")
    assert all(s.startswith(".taoctx-picture") for rule in rules for s in rule.split(", "))


def test_the_picture_of_huge_turns_is_small(prepared):
    text, now = "<&> " * 250_000, datetime.now(UTC)
    spans = [(n, n + 2000, 0.5) for n in range(0, len(text), 5000)]
    turns = [
        prepared.report.candidates[0].model_copy(update={"turn_id": str(n)}) for n in range(50)
    ]
    said = [
        Considered(t.turn_id, now, "tool", text, kept)
        for t in turns
        for kept in [[]] * 99 + [spans]
    ]
    report = prepared.report.model_copy(update={"candidates": turns})
    html = replace(prepared, report=report, _considered=said).to_html()
    assert len(html) < 200_000 and "98 more dropped messages" in html and "more turns" in html
