"""A user's turns: how they are recognised, logged and cached for search."""
