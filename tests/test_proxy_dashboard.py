"""The dashboard in a real browser."""

import pytest
from playwright.sync_api import expect

from langchain_taoctx import Memory
from tests.browser import browser, page
from tests.proxying import API_KEYS, KEYS, PATIENCE, proxy_of, raw_upstream
from tests.support import FACT, QUESTION, chat

__all__ = ["browser", "page"]  # fixtures

MARKUP = "</script><img src=x onerror=window.broken=1>"
expect.set_options(timeout=1_000 * PATIENCE)


@pytest.fixture(scope="module")
def upstream():
    with raw_upstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with Memory(folder := tmp_path_factory.mktemp("memory"), extractor="none") as memory:
        memory.add(chat(MARKUP, FACT), user_id=MARKUP, thread_id=MARKUP)
        memory.graph(user_id=MARKUP).record_decision(MARKUP)
        memory.add(chat(FACT, "Noted."), user_id="shop/ada", thread_id="monday")
    return folder


@pytest.fixture(scope="module")
def proxy(folder, upstream):
    with Memory(folder, base_url=upstream.url) as memory, proxy_of(memory) as proxy:
        yield proxy


def test_it_shows_the_real_memory_and_markup_stays_text(page, proxy):
    block = proxy.post(QUESTION, user=MARKUP, session_id="friday").json()["taoctx"]
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(proxy.url)
    expect(page.locator("summary b")).to_have_text(["friday", MARKUP])
    expect(page.locator("#resume")).to_contain_text(MARKUP)
    expect(page.locator("#balance")).to_have_text(f"Net cost{block['recalled_tokens']}")
    page.locator("summary").last.click()
    expect(page.locator("details p")).to_have_text([MARKUP, FACT])
    graph = page.frames[1]
    expect(graph.locator("canvas").first).to_be_attached()
    expect(graph.locator("h1")).to_contain_text(MARKUP)
    assert graph.evaluate("origin") == "null"  # so it cannot read the key
    assert not any(frame.locator("img").count() for frame in page.frames)
    assert all(url.startswith(proxy.url) for url in requested)

    page.select_option("#user", "shop/ada")
    expect(page.locator("summary b")).to_have_text(["monday"])


def test_it_asks_for_a_key_and_shows_only_that_keys_users(page, folder, upstream):
    def log_in(key):
        page.fill("#key", key)
        page.press("#key", "Enter")

    with Memory(folder, base_url=upstream.url, api_keys=API_KEYS) as memory:
        with proxy_of(memory) as proxy:
            page.goto(proxy.url)
            log_in("wrong")
            expect(page.locator("#problem")).to_contain_text("not a key")
            log_in(KEYS["shop"])
            expect(page.locator("#user option")).to_have_text(["ada"])
            expect(page.frame_locator("#graph").locator("h1")).to_contain_text("ada")
            page.evaluate("sessionStorage.clear()")
            page.reload()
            log_in(KEYS["blog"])
            expect(page.locator("#nobody")).to_be_visible()


def test_a_page_of_another_origin_cannot_write_to_memory(page, proxy, upstream):
    page.goto(f"{upstream.url}/page")
    before = len(upstream.requests)
    page.evaluate(
        """url => fetch(url, {method: "POST", mode: "no-cors", body: JSON.stringify(
            {model: "m", user: "visitor", messages: [{role: "user", content: "Hello."}]})})""",
        f"{proxy.url}/v1/chat/completions",
    )
    assert len(upstream.requests) == before and not proxy.memory.turns(user_id="visitor")
