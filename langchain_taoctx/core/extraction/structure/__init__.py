"""Facts that need no model: what tool calls did, and what their results report."""
