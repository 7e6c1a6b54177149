"""Reading the facts that a turn's structure states, and finding the words for each."""

import functools
import json

from langchain_taoctx.core.extraction.structure.failures import error_facts, reported_errors
from langchain_taoctx.core.extraction.structure.files import Texts, file_facts
from langchain_taoctx.core.extraction.structure.steps import Step, ends, steps_of
from langchain_taoctx.core.extraction.structure.work import dependency_facts, task_facts
from langchain_taoctx.core.graph.facts import Fact, Reading
from langchain_taoctx.core.messages.content import role_of, text_of

_EVIDENCE_CHARS = 80


def read_structure(reading: Reading) -> list[Fact]:
    """Files, dependencies, errors and tasks, in the order of the messages that settle them."""
    messages, first = [*reading.before, *reading.messages], len(reading.before)
    steps = {step.answered: step for step in steps_of(messages)}
    texts: Texts = {}
    failing: set[str] = set()
    facts: list[Fact] = []

    @functools.cache
    def text_at(position: int) -> str:
        return ends(text_of(messages[position]))

    for position, message in enumerate(messages):
        if step := steps.get(position):
            # Earlier steps are read too, for the scripts that they wrote and what failed in them.
            found = [*file_facts(step, texts), *dependency_facts(step), *task_facts(step)]
            found += error_facts(step, failing)
            if position >= first:
                facts += (_placed(fact, step, text_at(step.asked), first) for fact in found)
        elif position >= first and role_of(message) == "user":
            facts += (
                Fact(type="error", label=line, evidence=line, message=position - first)
                for line in reported_errors(text_at(position))
            )
    return facts


def _placed(fact: Fact, step: Step, asked: str, first: int) -> Fact:
    """`fact` with evidence from a message of the reading: its own words, or the result's start."""
    places = [(step.answered, step.text)]
    if step.asked >= first and fact.type != "error":
        places.insert(0, (step.asked, asked))
    spellings = (fact.evidence, json.dumps(fact.evidence, ensure_ascii=False)[1:-1])
    position, evidence = next(
        ((at, words) for at, text in places for words in spellings if words and words in text),
        (step.answered, step.text.strip()[:_EVIDENCE_CHARS].partition("\n")[0]),
    )
    place = {"evidence": evidence, "message": position - first, "points_back": step.asked < first}
    return fact.model_copy(update=place)
