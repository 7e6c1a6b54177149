"""The files that a step created, edited or removed."""

import posixpath
import re
from collections.abc import Iterator

from langchain_taoctx.core.extraction.structure.failures import reported_errors
from langchain_taoctx.core.extraction.structure.shell import Command
from langchain_taoctx.core.extraction.structure.snippets import written_by
from langchain_taoctx.core.extraction.structure.steps import Step, ends, in_place
from langchain_taoctx.core.graph.facts import Fact

Texts = dict[str, str]  # what was written to each file, in case it is a script or a patch

_MAX_FILES = 100
_EDITS = re.compile(
    r"\b(?:write|edit|editor|create|replace|insert|append|patch|diff|save|update|modify|move|rename"
    r"|copy|overwrite)\b"
)
_NOT_EDITS = re.compile(r"\b(?:read|view|get|list|show|search|git diff|directory|folder|dir)\b")
_FILE_TOOL = re.compile(r"\b(?:file|edit|editor|write)\b")
_PATH_ARGUMENTS = (
    *("destination", "destinationpath", "newpath"),
    *("filepath", "path", "filename", "file", "targetfile", "notebookpath", "relativepath"),
)
_PATCHED = re.compile(
    r"(?m)^(?:\*\*\* (?:Add File|Update File|Move to): |--- [^\n]*+\n\+\+\+ (?:b/)?"
    r"|diff --git a/\S++ b/)([^\t\r\n]{1,300})"
)
_PATCHING = re.compile(r"(?m)^patching file '?([^'\r\n]{1,300})")
_STATUS = re.compile(
    r"(?m)^(?:\t(?:modified|new file|renamed|both modified): ++|(?:[MAR][ M]| [MA]) )"
    r"(?:\S++ -> )?(\S{1,300})\r?$"
)
_DIFF_STAT = re.compile(r"(?m)^ ([^\s.]\S{0,300}) ++\| ++(?:\d|Bin)")
_REVISION = re.compile(r"\.\.(?!/)|[~^]|^[0-9a-f]{7,40}$|^(?:origin/|main$|master$)")
_NOT_A_FILE = re.compile(r"[$*?`{}<>|\n\"]|^/(?:dev|proc)/|^[-\d.]*$|/$")


def file_facts(step: Step, texts: Texts) -> Iterator[Fact]:
    """Adds to `texts` what the step wrote. Agents tidy up, so a removed file is invalidated."""
    paths, removed = _by_shell(step, texts) if step.commands else (_by_tool(step, texts), {})
    for label, words in list(paths.items())[:_MAX_FILES]:
        yield Fact(type="file", label=label, evidence=words)
    for label in [label for label in removed if label not in paths][:_MAX_FILES]:
        yield Fact(type="file", label=label, evidence=removed[label], status="invalidated")


def _by_tool(step: Step, texts: Texts) -> dict[str, str]:
    if step.failed:
        return {}
    if step.executes:
        code = step.argument("code", "script", "query", "input", "command")
        worked = isinstance(code, str) and not reported_errors(step.output)
        return _labelled(written_by(ends(code)) if worked else [])
    if step.name.endswith(("git diff", "git status")):
        return _labelled(_changed(step.output))
    action = f"{step.name} {str(step.argument('command', 'action', 'operation'))[:30]}"
    action = action.replace("_", " ")
    if not _EDITS.search(action) or _NOT_EDITS.search(action):
        return {}
    path = step.argument(*_PATH_ARGUMENTS)
    # Other things are created and moved too: a booking has a `destination`, a route a `path`.
    if isinstance(path, str) and (_FILE_TOOL.search(step.name) or posixpath.splitext(path)[1]):
        paths = _labelled([path])
        if isinstance(text := step.argument("content", "filetext", "text"), str):
            texts.update(dict.fromkeys(paths, text))
        return paths
    patch = step.argument("patch", "patchtext", "diff", "input")
    return _labelled(_PATCHED.findall(ends(patch)) if isinstance(patch, str) else [])


def _by_shell(step: Step, texts: Texts) -> tuple[dict[str, str], dict[str, str]]:
    """The paths written and the paths removed."""
    paths: dict[str, str] = {}
    removed: dict[str, str] = {}
    piped, crashed = "", step.executes and bool(reported_errors(step.output))
    for command in step.carried_out:
        given = piped = command.stdin or (piped if command.piped else "")
        redirected = _labelled(command.writes, command.folder)
        if command.program in ("cat", "tee"):
            targets = command.operands if command.program == "tee" else command.writes
            texts.update(dict.fromkeys(_labelled(targets, command.folder), given))
        elif command.program in ("python", "patch", "git"):
            named = _labelled([*command.reads, *command.operands], command.folder)
            given += "".join(texts.get(path, "") for path in list(named)[:3])
        for label, words in _labelled(_removed(command), command.folder).items():
            removed[label] = paths.pop(label, words)
        if command.program != "python" or not crashed:
            paths |= redirected | _labelled(_targets(command, ends(given)), command.folder)
    if any(command.program == "patch" and not _is_trial(command) for command in step.carried_out):
        paths |= _labelled(_PATCHING.findall(step.output), step.carried_out[-1].folder)
    if any(map(_shows_changes, step.carried_out)):
        paths |= _labelled(_changed(step.output))
    return paths, removed


def _targets(command: Command, given: str) -> list[str]:
    """What a command writes, given the script or patch that it was fed."""
    match command.program, command.operands:
        case (("tee" | "touch"), operands):
            return operands
        case (("sed" | "perl"), operands) if in_place(command):
            files = command.operands_without("-e", "-f", "--expression")
            return files if files != operands else operands[1:]
        case "git", ["mv", *sources, target]:
            return _copies(sources, target)
        case (("mv" | "cp"), [*sources, target]) if {"-r", "-R", "-t"}.isdisjoint(command.words):
            return _copies(sources, target)
        case ("patch" | "apply_patch", _) | ("git", ["apply", *_]) if not _is_trial(command):
            return _PATCHED.findall("\n".join([given, *command.operands]))
        case "python", operands:
            return written_by("\n".join([given, *operands[:1]]))
    return []


def _removed(command: Command) -> list[str]:
    match command.program, command.operands:
        case ("rm", paths) | ("mv", [*paths, _]) | ("git", ["mv", *paths, _]):
            return [path for path in paths if posixpath.splitext(path)[1]]  # not folders
    return []


def _copies(sources: list[str], target: str) -> list[str]:
    if len(sources) == 1 and not target.endswith(("/", ".")):
        return [target]
    return [posixpath.join(target, posixpath.basename(source)) for source in sources]


def _is_trial(command: Command) -> bool:
    return not {"--check", "--dry-run", "--stat"}.isdisjoint(command.words)


def _shows_changes(command: Command) -> bool:
    """Those of the working tree. A diff between commits is history that was only read."""
    return (
        command.program == "git"
        and command.action[:1] in (["diff"], ["status"])
        and not any(map(_REVISION.search, command.action[1:]))
    )


def _changed(output: str) -> list[str]:
    return _PATCHED.findall(output) or _STATUS.findall(output) + _DIFF_STAT.findall(output)


def _labelled(paths: list[str], folder: str = "") -> dict[str, str]:
    """Each path as it was written, by its normal form.

    A folder entered by its absolute path is taken to be the project's, so that a file has one
    name whether or not the command began with a `cd`.
    """
    labels = {}
    for path in paths[: 10 * _MAX_FILES]:
        if len(path) + len(folder) > 400 or _NOT_A_FILE.search(path := path.strip()):
            continue
        label = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
        labels[label.removeprefix(f"{folder}/") if folder.startswith(("/", "~")) else label] = path
    return labels
