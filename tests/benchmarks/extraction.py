"""How well the local extractor's graph matches labelled work conversations, with no settings."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import mean

from langchain_core.messages import convert_to_messages

from langchain_taoctx.core.extraction.local import LocalExtractor
from langchain_taoctx.core.graph.facts import Reading
from langchain_taoctx.core.graph.resolve import apply
from langchain_taoctx.core.graph.state import GraphState, Source
from langchain_taoctx.core.messages.content import role_of
from tests.benchmarks import yardstick
from tests.benchmarks.harness import arguments, data_file, print_table

KINDS = {
    "completed_tasks": ("task", ("completed",)),
    "pending_tasks": ("task", ("pending", "in_progress")),
    "decisions": ("decision", ("active", "superseded")),
    "files": ("file", ("active",)),
    "errors": ("error", ("open", "resolved")),
}


@dataclass
class Folded:
    """The two calls of a graph that the measures need."""

    state: GraphState

    def nodes(self, type=None):
        latest = map(self.state.get, self.state.versions)
        return [node for node in latest if type in (None, node.type)]

    def why(self, choice):
        ids = {node.id for node in self.state.sharing("decision", choice)}
        return [step for _, step in self.state.steps if {step.old_id, step.new_id} & ids]


def graph_of(conversation):
    """The graph of a conversation's messages, read turn by turn."""
    messages, state = convert_to_messages(conversation["messages"]), GraphState()
    starts = [at for at, message in enumerate(messages) if at == 0 or message.type == "human"]
    for turn, (start, end) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
        reading = Reading(messages[start:end], messages[starts[max(0, turn - 1)] : start])
        for n, fact in enumerate(LocalExtractor().extract(reading)):
            role, now = role_of(reading.messages[fact.message]), datetime.now(UTC)
            apply(state, fact, Source(f"{turn}.{n}", now, turn, f"t{turn}", "thread", None, role))
    return Folded(state)


def labels(graph, type, statuses):
    return [node.label for node in graph.nodes(type=type) if node.status in statuses]


def names(text, choice):
    """Whether `text` holds 60% of the terms of `choice`, as a matching label must."""
    wanted = yardstick.terms(choice)
    return len(wanted & yardstick.terms(text)) >= 0.6 * len(wanted)


def measure(conversations):
    """Each measure's value for every conversation, change or option that it applies to."""
    values = defaultdict(list)
    for conversation in conversations:
        graph, truth = graph_of(conversation), conversation["ground_truth"]
        scores = {k: yardstick.label_f1(labels(graph, *KINDS[k]), truth[k]) for k in KINDS}
        for kind, score in {"F1": mean(scores.values()), **scores}.items():
            values[kind].append(score)
        for change in conversation.get("changes", ()):
            steps = graph.why(change["new"])
            told = any(names(s.old, change["old"]) and names(s.new, change["new"]) for s in steps)
            values["changes_explained"].append(told)
        active = labels(graph, "decision", ("active",))
        for option in conversation.get("not_decided", ()):
            values["wrongly_decided"].append(any(names(label, option) for label in active))
    return values


def main():
    options = arguments(__doc__).parse_args()
    natural = list(yardstick.rows(data_file(options, "sessions_natural")))
    sets = {
        "natural, English": [row for row in natural if row["language"] == "en"],
        "natural, Chinese": [row for row in natural if row["language"] == "zh"],
        "mostly templates": list(yardstick.rows(data_file(options, "sessions"))),
    }
    columns, rows = ("F1", *KINDS, "changes_explained", "wrongly_decided"), []
    for name, conversations in sets.items():
        values = measure(conversations[: 4 if options.quick else None])
        shares = [f"{100 * mean(values[c]):.0f}" if values[c] else "" for c in columns]
        rows.append((name, len(values["F1"]), *shares))
    header = ("conversations", "count", *(column.replace("_", " ") for column in columns))
    print_table("Local extraction, in %", header, rows)


if __name__ == "__main__":
    main()
