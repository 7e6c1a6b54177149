"""A shell script as its simple commands. Nothing is run or expanded."""

import posixpath
import re
from dataclasses import dataclass, field

_MAX_CHARS = 500_000
_MAX_COMMANDS = 200
_MAX_WORDS = 500
_TOKEN = re.compile(
    r"""\\\n|\#[^\n]*+
    |(?P<redirect>[\d&]?>[>|&]?|<<<|<<-?|<)
    |(?P<end>&&|\|\||[;|&()\n])
    |(?P<word>(?:[^\s;|&()<>'"\\]++|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?|\\.)++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*+)'|"((?:[^"\\]++|\\.)*+)"|\\(.)""", re.DOTALL)
_PREFIX = re.compile(
    r"(?:\w++=\S*+ |(?:sudo|time|env|exec|nohup|npx|do|then|else|if|!|\{) (?:-\S++ )*+"
    r"|timeout (?:-\S++ )*+\S++ |(?:uv|poetry|pdm|pipenv) run |bundle exec |uv (?=pip )"
    r"|\S*python[\d.]*+ -m )*+"
)
_SHELLS = frozenset({"bash", "sh", "zsh"})


@dataclass
class Command:
    words: list[str] = field(default_factory=list)  # without `sudo`, `python -m` and the like
    writes: list[str] = field(default_factory=list)  # where its output is redirected
    reads: list[str] = field(default_factory=list)
    stdin: str = ""  # its here-document
    folder: str = ""  # where the script's `cd`s have led
    piped: bool = False  # whether it reads the output of the one before

    @property
    def program(self) -> str:
        name = posixpath.basename(self.words[0]) if self.words else ""
        return re.sub(r"^(python|pip)[\d.]+$", r"\1", name)

    @property
    def operands(self) -> list[str]:
        return self.operands_without()

    def operands_without(self, *options: str) -> list[str]:
        """The words that are no options, nor the values of these `options`."""
        pairs = zip(self.words, self.words[1:], strict=False)
        return [w for last, w in pairs if w and not w.startswith("-") and last not in options]

    @property
    def action(self) -> list[str]:
        """The subcommand of a program like git, and its operands."""
        return self.operands_without("-C", "-c")


def parse(script: str, *, nested: bool = False) -> list[Command]:
    commands: list[Command] = []
    folder = ""
    for command in _split(script[:_MAX_CHARS]):
        command.words, command.folder = _unwrapped(command.words), folder
        if command.program == "cd":
            folder = posixpath.normpath(posixpath.join(folder, *command.operands[:1]))
        elif command.program in _SHELLS and command.words[1:2] in (["-c"], ["-lc"]) and not nested:
            commands += parse("".join(command.words[2:3]), nested=True)
        elif command.words or command.writes:
            commands.append(command)
    return commands[:_MAX_COMMANDS]


def _split(script: str) -> list[Command]:
    commands, redirect, position = [Command()], "", 0
    documents: list[tuple[Command, str]] = []  # those that begin on the next line
    while len(commands) <= _MAX_COMMANDS and (token := _TOKEN.search(script, position)):
        command, position = commands[-1], token.end()
        if token["redirect"]:
            redirect = token[0]
        elif token["word"]:
            word = _QUOTED.sub(_unquoted, token[0])
            if redirect in ("<<", "<<-"):
                documents.append((command, word))
            elif redirect == "<":
                command.reads.append(word)
            elif redirect.endswith((">", "|")):
                command.writes.append(word)
            elif not redirect and len(command.words) < _MAX_WORDS:
                command.words.append(word)
            redirect = ""
        elif token["end"]:
            while token[0] == "\n" and documents:
                reader, delimiter = documents.pop(0)
                reader.stdin, position = _document(script, position, delimiter)
            if command.words or command.writes:
                commands.append(Command(piped=token[0] == "|"))
    return commands


def _document(script: str, start: int, delimiter: str) -> tuple[str, int]:
    last = re.compile(rf"(?m)^\t*+{re.escape(delimiter[:100])}\r?$").search(script, start)
    return (script[start : last.start()], last.end()) if last else (script[start:], len(script))


def _unquoted(quoted: re.Match[str]) -> str:
    return quoted[1] or quoted[3] or re.sub(r'\\(["\\$`])', r"\1", quoted[2] or "")


def _unwrapped(words: list[str]) -> list[str]:
    prefix = _PREFIX.match("".join("_".join(word[:200].split()) + " " for word in words[:20]))
    return words[prefix[0].count(" ") :] if prefix else words
