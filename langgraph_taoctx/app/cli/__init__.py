"""The `taoctx` command."""
