"""Packages that a step installed, and tasks that it committed or listed."""

import re
from collections.abc import Iterator

from langchain_taoctx.core.extraction.structure.shell import Command
from langchain_taoctx.core.extraction.structure.steps import Step
from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.nodes import Status
from langchain_taoctx.core.models.files import encodable

_MAX_ITEMS = 50
_LABEL_CHARS = 200
_INSTALLERS = frozenset(
    """pip pipx uv poetry pdm pipenv conda mamba micromamba npm pnpm yarn bun cargo go gem bundle
    composer apt apt-get apk dnf yum brew""".split()  # noqa: SIM905
)
_VALUE_OPTIONS = """-r --requirement -e --editable -c --constraint --channel -i --index-url -f -t
    --extra-index-url --find-links --target --prefix -n --name -p --python --group -G --features -F
    --registry --filter -w --workspace -v --version --path --git --no-binary --only-binary
    --trusted-host --timeout""".split()  # noqa: SIM905
_PACKAGE = re.compile(r"(@?[A-Za-z][\w./-]{0,150})(?:\[[\w, -]*\])?(?:[=<>~!@:].*)?")
_ARCHIVE = (".whl", ".gz", ".tgz", ".zip", ".txt", ".deb", "/")
_STATUSES: dict[str, Status] = {
    "in_progress": "in_progress",
    "completed": "completed",
    "done": "completed",
    "cancelled": "invalidated",
}


def dependency_facts(step: Step) -> Iterator[Fact]:
    if step.failed and step.commands and step.commands[step.culprit].program in _INSTALLERS:
        return  # of several installs, any may be the one that failed
    for command in step.carried_out:
        if command.program not in _INSTALLERS or "--dry-run" in command.words:
            continue
        match command.operands_without(*_VALUE_OPTIONS):
            case ["install" | "add" | "i" | "get" | "require", *wanted]:
                for words in wanted[:_MAX_ITEMS]:
                    package = _PACKAGE.fullmatch(words[:_LABEL_CHARS])
                    if package and "://" not in words and not words.endswith(_ARCHIVE):
                        yield Fact(type="dependency", label=package[1], evidence=package[0])


def task_facts(step: Step) -> Iterator[Fact]:
    for command in step.carried_out:
        if command.program == "git" and command.action[:1] == ["commit"]:
            yield from _task(_commit_message(command), "completed")
    items = step.argument("todos", "todolist", "plan")
    if isinstance(items, list) and re.search("todo|plan", step.name) and not step.failed:
        for item in items[:_MAX_ITEMS]:
            fields = item if isinstance(item, dict) else {"content": item}
            text = next(filter(None, map(fields.get, ("content", "step", "title", "task"))), None)
            status = _STATUSES.get(str(fields.get("status")).replace("-", "_"), "pending")
            if isinstance(text, str):
                yield from _task(encodable(text), status)


def _commit_message(command: Command) -> str:
    for option, value in zip(command.words, [*command.words[1:], ""], strict=True):
        if option.startswith("--message="):
            return option.partition("=")[2]
        if re.fullmatch(r"-[asqn]*m|--message", option):
            # `-m "$(cat <<EOF` has the message on the next line.
            return value.partition("\n")[2] if value.startswith("$") else value
    return command.stdin


def _task(text: str, status: Status) -> Iterator[Fact]:
    if label := text.strip()[:_LABEL_CHARS].partition("\n")[0].strip():
        yield Fact(type="task", label=label, evidence=label, status=status)
