"""A tool call with its result: what was asked, what came back, and whether it worked."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from langchain_taoctx.core.extraction.structure.shell import Command, parse
from langchain_taoctx.core.messages.content import text_of
from langchain_taoctx.core.models.files import encodable

_END_CHARS = 100_000
_STATUS_CHARS = 300  # an exit code stands at one end of a result; further in, it is content
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHELL_TOOL = re.compile(r"\b(?:bash|shell|sh|terminal|cmd|command|exec|execute|run|powershell)\b")
_EXIT_CODE = re.compile(
    r"(?im)(?:^[\[<(]?(?:(?:the )?(?:command|process) \w+ with |exited with )?|\"|\bError: )"
    r"(?:(?:exit|return)[ _]?(?:code|status)|(?<=exited with )code|exit(?= \d))[\"':=> ]{1,4}"
    r"(-?\d{1,10})\b"
)
_REFUSAL = re.compile(
    r"(?i)\W{0,3}(?:tool_use_error|error\b(?!\"?: ?(?:null|false|\"\"))|failed\b|cannot |could not "
    r"|unable to |permission denied|no replacement|user rejected|错误|失败)"
)
_BAD_SCRIPT = re.compile(r"(?m)^\S{0,20}sh: .{0,40}(?:[Ss]yntax error|unexpected EOF)")
# Commands by what they are for. All others are taken to run or test something.
_LOOKING = frozenset(
    """cat ls ll dir tree grep egrep fgrep rg ag find fd head tail less more nl wc awk cut sort uniq
    tr echo printf pwd which whereis type command file stat du df diff cmp test [ [[ true false jq
    xargs ps pgrep date sleep export source . set printenv for done fi } od xxd""".split()  # noqa: SIM905
)
_EDITING = frozenset(
    """sed perl tee patch apply_patch mv cp rm rmdir mkdir touch chmod ln git""".split()  # noqa: SIM905
)
_GIT_LOOKING = frozenset({"diff", "status", "log", "show", "grep", "blame", "ls-files"})


@dataclass(frozen=True)
class Step:
    call: ToolCall
    asked: int  # the positions of the call's message and of the result
    answered: int
    result: ToolMessage

    @cached_property
    def name(self) -> str:
        """The tool's name as words, whatever its style: `write file`."""
        return " ".join(_NAME_WORD.findall(self.call["name"][:200])).lower()

    def argument(self, *names: str) -> Any:
        """The first of these arguments that is given. Case and underscores do not count."""
        given = {str(k).replace("_", "").lower(): v for k, v in self.call["args"].items()}
        value = next((given[name] for name in names if given.get(name)), None)
        return encodable(value) if isinstance(value, str) else value

    @cached_property
    def text(self) -> str:
        return ends(text_of(self.result))

    @cached_property
    def output(self) -> str:
        """The result's text, or the strings in it where it is a JSON object."""
        if self.text.startswith("{"):
            with suppress(ValueError, RecursionError):
                values = json.loads(self.text).values()
                return encodable("\n".join(v for v in values if isinstance(v, str)))
        return self.text

    @cached_property
    def commands(self) -> list[Command]:
        """Empty unless the tool is a shell."""
        script = self.argument("command", "cmd", "commands", "commandline", "script")
        if not _SHELL_TOOL.search(self.name) or "python" in self.name:
            return []
        if isinstance(script, list):
            parts = [encodable(str(part)) for part in script]
            script = "\n".join(parts) if " " in parts[0] else shlex.join(parts)
        return parse(script) if isinstance(script, str) else []

    @cached_property
    def executes(self) -> bool:
        """Whether the result is what a program printed, rather than something that was read."""
        if self.commands:
            return any(map(runs, self.commands))
        words = set(self.name.split())
        return not words.isdisjoint(
            ("run", "exec", "execute", "pytest", "python", "ipython", "repl", "interpreter")
        ) and words.isdisjoint(("get", "list", "read", "search"))

    @cached_property
    def exit_code(self) -> int | None:
        if not self.commands and not self.executes:
            return None
        head, tail = self.text[:_STATUS_CHARS], self.text[-_STATUS_CHARS:]
        found = _EXIT_CODE.findall(head)[:1] or _EXIT_CODE.findall(tail)[-1:]
        return int(found[0]) if found else None

    @cached_property
    def failed(self) -> bool:
        if self.result.status == "error":
            return True
        if self.exit_code is not None:
            return self.exit_code != 0
        return bool(_REFUSAL.match(self.text)) and "read" not in self.name.split()

    @cached_property
    def culprit(self) -> int:
        """The command to blame for a failure: one that complains, or else the last of note."""
        places = range(len(self.commands))
        return (
            [n for n in places if self.commands[n].program in self._complaining][:1]
            or [n for n in places if runs(self.commands[n])][-1:]
            or [n for n in places if not self.commands[n].piped][-1:]
            or [0]
        )[0]

    @cached_property
    def carried_out(self) -> list[Command]:
        """The commands that took effect: a script that fails may have written files first."""
        if not self.failed:
            return [c for c in self.commands if c.program not in self._complaining]
        never_began = self.exit_code is None or _BAD_SCRIPT.search(self.output)
        return [] if never_began else self.commands[: self.culprit]

    @cached_property
    def _complaining(self) -> set[str]:
        """Tools sign their errors, as in `sed: can't read`. The shell names the file instead."""
        names = set(re.findall(r"(?m)^([\w-]{1,30}): (?!warning)", self.output))
        paths = set(re.findall(r"(?m)^\S{0,20}sh: (?:line \d+: )?([^:\n]{1,300}): ", self.output))
        return {
            command.program
            for command in self.commands
            if command.program in names & (_LOOKING | _EDITING)
            or not paths.isdisjoint([*command.writes, command.program])
        }


def steps_of(messages: Sequence[BaseMessage]) -> Iterator[Step]:
    """A call counts once it has a result, since only that tells whether it worked."""
    calls: dict[str | None, tuple[ToolCall, int]] = {}
    for position, message in enumerate(messages):
        if isinstance(message, AIMessage):
            calls.update({call["id"]: (call, position) for call in message.tool_calls})
        elif isinstance(message, ToolMessage):
            unknown = ToolCall(name=message.name or "tool", args={}, id=None)
            yield Step(*calls.get(message.tool_call_id, (unknown, position)), position, message)


def looks(command: Command) -> bool:
    if command.writes and command.writes != ["/dev/null"]:
        return False
    if command.program == "git":
        return not _GIT_LOOKING.isdisjoint(command.action[:1])
    return command.program in _LOOKING or (command.program == "sed" and not in_place(command))


def runs(command: Command) -> bool:
    return bool(command.words) and command.program not in _LOOKING | _EDITING


def in_place(command: Command) -> bool:
    return any(re.match(r"-[Enprsz0]*i|--in-place", word) for word in command.words)


def ends(text: str) -> str:
    """A huge text's start and end, which is where a program says how things went."""
    if len(text) > 2 * _END_CHARS:
        text = f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"
    return encodable(text)
