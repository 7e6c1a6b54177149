"""Fitting the current thread into the prompt budget."""
