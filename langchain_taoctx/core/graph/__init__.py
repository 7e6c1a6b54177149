"""The graph: facts that turns state, and the nodes and edges that they add up to."""
