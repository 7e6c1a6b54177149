"""Every command and its flags. Nothing slow is imported here, so that `--help` is instant."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from langchain_taoctx.core.errors import UsageError
from langgraph_taoctx.app.proxy import command as proxy

STREAM = "-"  # in place of a file: standard input or output


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


class _Command:
    """A subcommand. `runs` is `module.function` in this package, imported only when it is run."""

    def __init__(self, commands: Any, name: str, runs: str, summary: str) -> None:
        self.parser: ArgumentParser = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
        )
        self.add = self.parser.add_argument
        self.parser.set_defaults(run=_deferred(runs))

    def memory(self) -> None:
        self.add(
            "--memory",
            type=_name,
            metavar="LOCATION",
            help="a folder or a Chroma server's URL (default: the location setting, .taoctx)",
        )

    def scope(self, user: str = "whose memory (default: its only user)") -> None:
        self.memory()
        self.add("--user", type=_name, help=user)
        self.add("--project", type=_name, help="one of the user's projects")

    def json(self) -> None:
        self.add("--json", action="store_true", help="print the result as JSON")

    def yes(self) -> None:
        self.add("--yes", action="store_true", help="delete without asking")


def parse(argv: Sequence[str]) -> Namespace:
    """The arguments, with the command's function as `run`."""
    parser = _Parser(
        prog="taoctx",
        description="See and look after what an agent remembers.",
        epilog="`taoctx COMMAND --help` lists a command's flags.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=version("langgraph-taoctx"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for add in (_add_starting, _add_texts, _add_reading, _add_upkeep, _add_servers):
        add(commands)
    first = argv[0] if argv else "--help"
    if first.startswith("-") and first not in ("-h", "--help", "--version"):
        parser.error(f"the command comes before {first}")
    arguments, unknown = parser.parse_known_args(argv or [first])
    if unknown:  # argparse would point to the general help, which lists no flags
        commands.choices[arguments.command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def _add_starting(commands: Any) -> None:
    _Command(commands, "demo", "programs.demo", "see it work on a sample history")

    command = _Command(commands, "import", "importing.run", "remember conversations or an export")
    command.add(
        "files",
        nargs="+",
        metavar="FILE",
        help="OpenAI or LangChain messages as JSON or JSON Lines; - reads standard input",
    )
    command.scope("whose they are (default: as the file says)")
    command.add("--thread", type=_name, help="put everything in this thread")
    command.add("--at", type=_date, metavar="DATE", help="for undated messages (default: now)")
    command.json()


def _add_texts(commands: Any) -> None:
    compress = _Command(commands, "compress", "texts.compress", "keep what matters of a long text")
    digest = _Command(commands, "digest", "texts.digest", "describe a table, JSON file or log")
    for command in (compress, digest):
        command.add("file", nargs="?", metavar="FILE", help="(default: standard input)")
        command.add("--query", help="the question that decides what is kept")
        command.json()
    size = compress.parser.add_mutually_exclusive_group()
    size.add_argument(
        "--ratio", type=_ratio, default=0.3, help="the share to keep (default: %(default)s)"
    )
    size.add_argument("--max-tokens", type=_count, metavar="N", help="or the tokens to keep")
    digest.add(
        "--max-tokens", type=_count, default=1_000, metavar="N", help="(default: %(default)s)"
    )


def _add_reading(commands: Any) -> None:
    search = _Command(commands, "search", "reading.search", "find the turns that bear on a query")
    search.add("query", nargs="+", metavar="QUERY")
    search.add("-k", type=_count, default=5, help="how many turns (default: %(default)s)")
    search.add(
        "--html",
        type=_output,
        metavar="FILE",
        help="also write a picture of the prompt that this question would get",
    )

    resume = _Command(commands, "resume", "reading.resume", "say where the work stands")
    resume.add("--max-tokens", type=_count, default=400, metavar="N", help="(default: %(default)s)")

    why = _Command(commands, "why", "reading.why", "say how a decision came about")
    why.add("query", nargs="+", metavar="DECISION", help="a choice, its subject or its id")

    graph = _Command(commands, "graph", "reading.graph", "draw the graph as one HTML file")
    graph.add(
        "-o",
        "--output",
        type=_output,
        metavar="FILE",
        help="- is standard output (default: taoctx-graph.html; with --json, standard output)",
    )

    stats = _Command(commands, "stats", "reading.stats", "count turns, threads and nodes")

    for command in (search, resume, why, graph, stats):
        command.scope()
        command.json()
    for command in (search, resume, graph):
        command.add("--thread", type=_name, help="only this thread")


def _add_upkeep(commands: Any) -> None:
    forget = _Command(commands, "forget", "upkeep.forget", "forget a user, thread or turn")
    forget.scope("whose turns; leave it out only for a thread that had no user")
    forget.add("--thread", type=_name, help="only this thread")
    forget.add("--turn", type=_name, metavar="ID", help="only this turn, as `search` names it")
    forget.yes()

    export = _Command(commands, "export", "upkeep.export", "write the memory as JSON Lines")
    export.add(
        "-o",
        "--output",
        type=_output,
        default=STREAM,
        metavar="FILE",
        help="(default: standard output)",
    )
    export.memory()
    export.add("--user", type=_name, help="only this user's turns (default: everything)")

    purge = _Command(commands, "purge", "upkeep.purge", "erase what was forgotten from the files")
    purge.memory()
    purge.yes()

    repair = _Command(commands, "repair", "upkeep.repair", "mend a folder after a crash")
    repair.memory()

    for command in (forget, export, purge, repair):
        command.json()


def _add_servers(commands: Any) -> None:
    serve = _Command(commands, "serve", "programs.serve", "run an OpenAI-compatible proxy")
    serve.memory()
    proxy.add_arguments(serve.parser)

    mcp = _Command(commands, "mcp", "programs.mcp", "run an MCP server over stdio")
    mcp.scope("whose memory the client reaches (required)")
    mcp.add(
        "--allow",
        type=_folder,
        action="append",
        default=[],
        metavar="FOLDER",
        help="let the client digest files under this folder; may be repeated (default: none)",
    )


def _deferred(name: str) -> Callable[[Namespace], None]:
    module, function = name.split(".")
    return lambda arguments: getattr(import_module(f".{module}", __package__), function)(arguments)


def _name(text: str) -> str:
    """An unset shell variable must not widen a command to everyone."""
    if not text.strip():
        raise ArgumentTypeError("it is empty")
    return text


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"give a whole number above 0, not {text!r}")
    return int(text)


def _ratio(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise ArgumentTypeError(f"give a number above 0 and at most 1, such as 0.3, not {text!r}")


def _date(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    raise ArgumentTypeError(f"give a date such as 2024-03-10 or 2024-03-10T09:30, not {text!r}")


def _folder(text: str) -> Path:
    """An MCP client starts us without a shell, so `~` arrives as it was typed."""
    if not (path := Path(_name(text)).expanduser()).is_dir():
        raise ArgumentTypeError(f"{text} is not a folder")
    return path


def _output(text: str) -> str:
    """Checked before the work, which may be long."""
    if text != STREAM and (Path(text).is_dir() or not Path(text).parent.is_dir()):
        raise ArgumentTypeError(f"give a file in a folder that exists, not {text!r}")
    return text
