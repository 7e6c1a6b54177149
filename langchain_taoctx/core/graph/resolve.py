"""Working a fact into the graph: a new node, or news of one that is there."""

from langchain_taoctx.core.graph.facts import Fact
from langchain_taoctx.core.graph.state import GraphState, Source


def apply(state: GraphState, fact: Fact, source: Source) -> None:
    raise NotImplementedError
