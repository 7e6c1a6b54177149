"""The Studio example under the real `langgraph dev`, through the SDK."""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client

from langgraph_taoctx import ChromaStore
from langgraph_taoctx.studio import may_access
from tests.servers import HOST, ScriptedServer, free_port, running
from tests.support import FACT, QUESTION

EXAMPLE = Path(__file__).parents[1] / "examples" / "studio"
ADA = ChromaStore.turns_namespace("ada")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "studio", ignore=shutil.ignore_patterns(".*"))


@contextmanager
def serving(project, config="langgraph.json", **variables):
    ours = ("TAOCTX_", "TAOMEM_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_", "LANGGRAPH_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    env |= {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", **variables}
    port = free_port()
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--config", config]
    command += ["--no-browser", "--no-reload", "--host", HOST, "--port", str(port)]
    url = f"http://{HOST}:{port}"
    with running(command, f"{url}/ok", cwd=project, env=env):
        yield url


def connect(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else None
    return get_sync_client(url=url, api_key=None, headers=headers)


def say(client, text, thread=None, config=None, **context):
    """The thread and the reply."""
    thread = thread or client.threads.create()["thread_id"]
    given = {"messages": [{"role": "user", "content": text}]}
    state = client.runs.wait(thread, "chat", input=given, config=config, context=context or None)
    return thread, state["messages"][-1]["content"]


def test_recall_and_history_outlive_the_server(project, tmp_path):
    location = {"TAOCTX_LOCATION": str(tmp_path / "memory")}
    with serving(project, **location) as url, connect(url) as client:
        assistant = client.assistants.search()[0]["assistant_id"]
        editable = client.assistants.get_schemas(assistant)["context_schema"]["properties"]
        assert {"user_id", "memory_profile", "memory_tokens", "max_prompt_tokens"} <= {*editable}
        nodes = {node["id"] for node in client.assistants.get_graph(assistant)["nodes"]}
        assert {"retrieve", "score", "compress", "assemble", "model", "remember"} <= nodes

        monday, _ = say(client, FACT, user_id="ada")
        assert FACT in say(client, QUESTION, user_id="ada")[1]
        assert FACT not in say(client, QUESTION, user_id="ada", memory_tokens=0)[1]
        assert FACT not in say(client, QUESTION)[1]
        history = client.threads.get_history(monday, limit=50)
    assert (tmp_path / "memory").is_dir() and not (project / ".taoctx").exists()

    with ScriptedServer() as model:
        model.script("PostgreSQL.", "You are welcome.")
        chosen = {"TAOCTX_BASE_URL": model.url, "TAOCTX_MODEL": "scripted"}
        with serving(project, **location, **chosen) as url, connect(url) as client:
            assert len(history) > 5 and client.threads.get_history(monday, limit=50) == history
            assert say(client, QUESTION, user_id="ada")[1] == "PostgreSQL."
            assert FACT in model.requests[0]["messages"][0]["content"]
            say(client, "Thanks.", monday, user_id="ada")
            assert FACT in [message["content"] for message in model.requests[1]["messages"]]

            assert client.store.list_namespaces()["namespaces"] == [list(ADA)]
            assert FACT in client.store.search_items(ADA)["items"][0]["value"]["text"]


def test_with_auth_a_caller_gets_none_of_anothers_memory(project):
    tokens = json.dumps({"token-a": "ada", "token-b": "bob"})
    with serving(project, "langgraph.auth.json", STUDIO_TOKENS=tokens) as url:
        with connect(url, "token-a") as ada, connect(url, "token-b") as bob, connect(url) as nobody:
            monday, _ = say(ada, FACT, user_id="ada")
            assert FACT in say(ada, QUESTION)[1]
            assert FACT not in say(bob, QUESTION, user_id="ada")[1]
            assert FACT not in say(bob, QUESTION, config={"configurable": {"user_id": "ada"}})[1]

            key = ada.store.search_items(ADA)["items"][0]["key"]
            ada.store.put_item(["users", "ada"], "drink", {"text": "tea"})
            for status, call in [
                (401, lambda: nobody.store.search_items(ADA)),
                (403, lambda: bob.store.search_items(ADA, query=QUESTION)),
                (403, lambda: bob.store.search_items([])),
                (403, lambda: bob.store.get_item(ADA, key)),
                (403, lambda: bob.store.delete_item(ADA, key)),
                (403, lambda: bob.store.get_item(["users", "ada"], "drink")),
                (403, lambda: bob.store.list_namespaces()),
                (404, lambda: bob.threads.get_state(monday)),
                (404, lambda: say(bob, QUESTION, monday)),
            ]:
                with pytest.raises(httpx.HTTPStatusError) as refused:
                    call()
                assert refused.value.response.status_code == status
            assert FACT in ada.store.get_item(ADA, key)["value"]["text"]


def test_the_guard_tells_similar_identities_apart():
    turns = ChromaStore.turns_namespace
    assert may_access("a.b", turns("a.b")) and may_access("a.b", turns("a.b/guest", "work"))
    assert may_access("a.b", ["users", "a%2Eb", "notes"]) and may_access("a/b", turns("a%2Fb"))
    for identity, namespace in [
        ("a", turns("ab")),
        ("a/b", turns("a/b")),
        ("a", turns("a%2Fb")),
        ("*", ("users", "*")),
        ("a", ADA[:2]),
        ("a", None),
    ]:
        assert not may_access(identity, namespace)
