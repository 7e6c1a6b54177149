"""Digests: what a large table, JSON document, log or text holds, within a token budget."""
