"""The commands that start a program: `demo`, `serve` and `mcp`. Each imports only its own."""

from argparse import Namespace
from functools import partial
from importlib.util import find_spec

from langchain_taoctx import Memory, UsageError
from langgraph_taoctx.app.cli.opening import location_of
from langgraph_taoctx.app.proxy import command as proxy


def demo(_: Namespace) -> None:
    from langgraph_taoctx.app.demo import main

    main()


def serve(arguments: Namespace) -> None:
    proxy.run(arguments, partial(Memory, location_of(arguments)))


def mcp(arguments: Namespace) -> None:
    if not arguments.user:
        raise UsageError("Give --user: the client reaches that user's memory and no other.")
    if not find_spec("mcp"):
        raise UsageError("`taoctx mcp` needs an extra: pip install 'langgraph-taoctx[mcp]'")

    from langgraph_taoctx.app.mcp_server import mcp_server

    mcp_server(location_of(arguments), arguments.user, arguments.project, arguments.allow).run()
