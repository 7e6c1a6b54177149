"""Errors that a step ran into, and the successes that close them."""

import re
from collections.abc import Iterator

from langchain_taoctx.core.extraction.structure.steps import Step, looks, runs
from langchain_taoctx.core.graph.facts import Fact

_MAX_ERRORS = 3
_LABEL_CHARS = 200
_SUBJECT_CHARS = 120
_FAILED_TEST = re.compile(
    r"(?m)^(?:(?:FAILED|ERROR) \S+?(?:::|\.py\b)|(?:FAIL|ERROR): \w++ \(|--- FAIL: |FAIL ++\S++"
    r"|test \S++ \.\.\. FAILED)[^\n]*+"
)
_TRACEBACK = re.compile(
    r"(?m)Traceback \(most recent call last\):?\r?\n"
    r"(?:[ \t][^\n]*+\n){1,400}+([\w.]++(?::|\r?$)[^\n]*+)"
)
_THROWN = re.compile(  # the stack traces of JavaScript and the JVM, and panics
    r"(?m)^(?:[^\s][^\n]{0,200}?(?:Error|Exception)\b[^\n]{0,500}+(?=\n[ \t]++at \S)"
    r"|panic: [^\n]++|thread '[^'\n]*+' panicked[^\n]*+)"
)
# What best explains a failure that is known from its exit code, best first.
_EXPLANATIONS = (
    re.compile(r"^(?:E {3}|[\w.]+(?:Error|Exception)\b)"),
    re.compile(r"(?i)\b(?:error|fatal)\b[^:]{0,12}:|错误|异常|失败"),
    re.compile(r"(?i)\b(?:error|err!|fail|not found|no such|no module|denied|cannot|timed out)"),
)
_WRAPPING = re.compile(
    r"(?i)<[^>]*>(?:-?\d+</\w+>)?$|.{0,30}\b(?:exit|exited|return)\D{1,12}\d+\W*$"
)


def reported_errors(text: str) -> list[str]:
    """The lines that name failing tests, or else the exception that ended a program."""
    lines = _FAILED_TEST.findall(text) or _TRACEBACK.findall(text)[-1:] or _THROWN.findall(text)[:1]
    return list(dict.fromkeys(line.strip()[:_LABEL_CHARS] for line in lines))[:_MAX_ERRORS]


def error_facts(step: Step, failing: set[str]) -> Iterator[Fact]:
    """Keeps in `failing` the subjects whose last step failed."""
    if step.commands and looks(step.commands[step.culprit]) and step.exit_code is not None:
        return  # a search without a match, or a wrong guess at a path: nothing is broken
    subject = _subject(step, step.culprit)
    # A pipe or an `|| true` hides the exit code, so a program's output is read either way.
    lines = reported_errors(step.output) if step.failed or step.executes else []
    if lines or step.failed:
        failing.add(subject)
        for line in lines or [_explanation(step.output)]:
            code = f" with exit code {step.exit_code}" if step.exit_code else ""
            label = line or f"{subject} failed{code}"
            yield Fact(type="error", label=label, evidence=line, subject=subject)
        return
    if step.exit_code is None and step.executes and _is_doubtful(step.output):
        return
    ran = {_subject(step, n): runs(command) for n, command in enumerate(step.commands)}
    for passed, is_run in (ran or {subject: step.executes}).items():
        if is_run or passed in failing:
            failing.discard(passed)
            yield Fact(type="error", label=passed, evidence="", subject=passed, status="resolved")


def _subject(step: Step, position: int) -> str:
    """The same for two tries at one thing: options and inline code are left out."""
    if not step.commands:
        return step.call["name"][:_SUBJECT_CHARS] or "tool"
    command = step.commands[position]
    if runs(command):
        operands = [w.removeprefix("./") for w in command.operands if len(w.split()) == 1]
        operands = [] if command.words[1:2] in (["-c"], ["-e"]) else operands
    else:
        operands = command.action[:1] if command.program == "git" else []
    return " ".join([command.program, *operands]).strip()[:_SUBJECT_CHARS] or "shell"


def _explanation(output: str) -> str:
    lines = [line.strip()[:_LABEL_CHARS] for line in output.splitlines()]
    lines = [line for line in lines if line and not _WRAPPING.match(line)]
    lines = [line for line in lines if not line.endswith((":", "==", "--"))]  # headings
    found = (line for pattern in _EXPLANATIONS for line in lines if pattern.search(line))
    return next(found, lines[0] if len(lines) == 1 else "")


def _is_doubtful(output: str) -> bool:
    """Without an exit code, only output that is free of complaints counts as success."""
    return bool(
        re.search(r"(?i)error(?:\[\w+\]| \w+)?:|\b[1-9]\d* (?:failed|errors?)\b|not found", output)
    )
