"""Looking after a database: export, import, purge and repair."""

from langgraph_taoctx.maintenance.files import purge, repair
from langgraph_taoctx.maintenance.jsonl import export_jsonl, import_jsonl

__all__ = ["export_jsonl", "import_jsonl", "purge", "repair"]
