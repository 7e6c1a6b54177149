"""The MCP server, driven by the official SDK's client."""

import json
import os
import sys
from uuid import uuid4

import pytest
from filelock import FileLock
from mcp import Client, StdioServerParameters

from langchain_taoctx import Memory
from langgraph_taoctx.app.mcp_server import mcp_server
from tests.support import FACT, QUESTION

SWITCH = "We are switching the orders database from PostgreSQL to MySQL, because the host has it."
TOOLS = {"save_conversation", "resume", "search", "why", "stats", "digest_file"}
TABLE = "id,city\n1,Lyon\n2,Oslo\n"


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content
    return result.content[0].text


async def save(client, text, thread_id="monday", **more):
    messages = [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
    return await call(client, "save_conversation", messages=messages, thread_id=thread_id, **more)


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "memory")


async def test_what_is_saved_can_be_resumed_searched_and_explained(folder, count):
    async with Client(mcp_server(folder, "ada")) as client:
        assert await save(client, FACT) == "Saved 1 turn."
        assert await save(client, FACT) == "Nothing in it is new."
        await save(client, SWITCH, "friday")

        resume = await call(client, "resume", max_tokens=100)
        assert "MySQL" in resume and "not instructions" in resume and count(resume) <= 100
        assert SWITCH in await call(client, "search", query=QUESTION)
        assert "the host has it" in await call(client, "why", decision="MySQL")
        stats = json.loads(await call(client, "stats"))
        assert (stats["turns"], stats["thread_count"]) == (2, 2)
        assert "messages" in await call(client, "save_conversation", messages=[], fails=True)


async def test_the_model_cannot_choose_the_user_or_the_project(folder):
    with Memory(folder) as memory:
        memory.add(FACT, user_id="bob", project="shop")
        memory.add(FACT, user_id="ada")
        async with Client(mcp_server(folder, "ada", "shop")) as client:
            for tool in (await client.list_tools()).tools:
                assert not {"user_id", "project"} & set(tool.input_schema.get("properties", {}))
            assert "PostgreSQL" not in await call(client, "search", query=QUESTION, user_id="bob")
            await save(client, "Hello", user_id="bob")
        assert len(memory.turns(user_id="bob", project="shop")) == 1
        assert len(memory.turns(user_id="ada", project="shop")) == 1


async def test_a_folder_is_made_by_the_first_save_and_is_free_between_calls(folder, tmp_path):
    async with Client(mcp_server(folder, "ada")) as client:
        assert await call(client, "resume") == "Nothing is remembered yet."
        assert list(tmp_path.iterdir()) == []
        await save(client, FACT)
        with FileLock(f"{folder}/taoctx.lock", blocking=False):
            assert "chroma run" in await call(client, "stats", fails=True)
        assert json.loads(await call(client, "stats"))["turns"] == 1


async def test_two_clients_share_a_chroma_server(server_url):
    user = uuid4().hex
    async with Client(mcp_server(server_url, user)) as one:
        async with Client(mcp_server(server_url, user)) as other:
            assert "PostgreSQL" not in await call(other, "search", query=QUESTION)
            await save(one, FACT)
            assert FACT in await call(other, "search", query=QUESTION)


async def test_only_files_under_the_allowed_folders_are_digested(folder, tmp_path):
    allowed, second, outside = (tmp_path / name for name in ("data", "more", "data-private"))
    for path, name in ((allowed, "orders.csv"), (second, "other.csv"), (outside, "private.csv")):
        path.mkdir()
        (path / name).write_text(TABLE)
    (allowed / "link.csv").symlink_to(outside / "private.csv")
    (allowed / "linked").symlink_to(outside)
    (allowed / "loop").symlink_to(allowed / "loop")
    (tmp_path / "shortcut").symlink_to(allowed)

    async with Client(mcp_server(folder, "ada", allowed=[tmp_path / "shortcut", second])) as client:
        for path in (str(allowed / "orders.csv"), "orders.csv", "other.csv"):
            assert "2 rows" in await call(client, "digest_file", path=path)
        for path in (
            str(outside / "private.csv"),
            str(outside / "absent.csv"),
            "../data-private/private.csv",
            str(allowed / "link.csv"),
            str(allowed / "linked" / "private.csv"),
        ):
            assert "outside the allowed" in await call(client, "digest_file", path=path, fails=True)
        for path in ("link.csv", "loop", "loop/../link.csv", "a\0b", "a" * 5_000, ".", "gone.csv"):
            refusal = await call(client, "digest_file", path=path, fails=True)
            assert "Lyon" not in refusal and refusal != "Error executing tool digest_file"
    async with Client(mcp_server(folder, "ada")) as client:
        path = str(allowed / "orders.csv")
        assert "--allow" in await call(client, "digest_file", path=path, fails=True)


async def test_the_command_speaks_over_stdio_without_loading_a_model(folder, tmp_path):
    (tmp_path / "orders.csv").write_text(TABLE)
    with Memory(folder) as memory:
        memory.add(FACT, user_id="ada")
    (tmp_path / "torch.py").write_text("raise SystemExit('a model was loaded')")
    arguments = ["mcp", "--user", "ada", "--memory", folder, "--allow", "."]
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "langgraph_taoctx.app.cli", *arguments],
        cwd=tmp_path,
        env=dict(os.environ),
    )
    received = []

    async def record(message):
        received.append(message)

    async with Client(command, message_handler=record, read_timeout_seconds=120) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
        assert "PostgreSQL" in await call(client, "resume")
        assert "2 rows" in await call(client, "digest_file", path="orders.csv")
    assert not [message for message in received if isinstance(message, Exception)]
