"""Adding all the nodes to a graph at once."""

from itertools import pairwise
from typing import Any, NamedTuple

from langgraph.graph import END, StateGraph

from langchain_taoctx import Memory, UsageError
from langchain_taoctx.core.arguments import wrong
from langgraph_taoctx.nodes import (
    AssembleNode,
    CompressNode,
    ExtractGraphNode,
    RememberNode,
    RetrieveNode,
    ScoreNode,
)

_BEFORE = {
    "retrieve": RetrieveNode,
    "score": ScoreNode,
    "compress": CompressNode,
    "assemble": AssembleNode,
}
_AFTER = {"remember": RememberNode, "extract_graph": ExtractGraphNode}


class ContextNodes(NamedTuple):
    entry: str  # lead here in place of the model node
    exit: str  # lead here in place of END


def add_context_nodes(
    builder: StateGraph[Any, Any, Any, Any],
    memory: Memory | None = None,
    *,
    model_node: str = "model",
    prefix: str = "",
    **options: Any,
) -> ContextNodes:
    """Add retrieve → … → assemble → `model_node`, and remember → extract_graph → END.

        ctx = add_context_nodes(builder, memory, model_node="model", memory_tokens=1000)
        builder.add_edge(START, ctx.entry)
        builder.add_edge("model", ctx.exit)

    `options` are the nodes' keywords. `prefix` goes before each node's name. Without `memory`,
    the nodes use the one in the graph's `ChromaStore`.
    """
    if not isinstance(builder, StateGraph):
        raise wrong("builder", "a StateGraph that is not compiled yet", builder)
    nodes: dict[str, Any] = {
        prefix + name: node(memory, **options) for name, node in (_BEFORE | _AFTER).items()
    }
    if taken := sorted(nodes.keys() & builder.nodes.keys()):
        raise UsageError(f"The graph already has a node {taken[0]!r}. Give a `prefix` for ours.")
    for name, node in nodes.items():
        builder.add_node(name, node)
    before, after = ([prefix + name for name in names] for names in (_BEFORE, _AFTER))
    for start, end in (*pairwise([*before, model_node]), *pairwise([*after, END])):
        builder.add_edge(start, end)
    return ContextNodes(before[0], after[0])
