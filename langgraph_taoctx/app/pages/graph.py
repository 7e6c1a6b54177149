"""The graph as one HTML file, with its data, styles and scripts inside."""

import json
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

from langchain_taoctx import Graph
from langgraph_taoctx.app.pages.graph_data import graph_data

_SCRIPTS = ("model", "layouts", "paint", "canvas", "panel", "controls")  # they share one scope


def graph_page(graph: Graph, title: str = "Memory graph") -> str:
    """A page that works offline and makes no request. Save it as UTF-8."""
    library = _read("vendor/force-graph.min.js")
    script = "\n".join(_read(f"assets/{name}.js") for name in _SCRIPTS)
    page = Template(_read("assets/graph.html")).substitute(
        title=escape(title),
        style=_read("assets/graph.css"),
        # Without a "<", no stored text can end the element that holds it.
        data=json.dumps(graph_data(graph), ensure_ascii=False).replace("<", "\\u003c"),
        library=library,
        script=script,
        allowed_scripts=f"{_hash(library)} {_hash(script)}",
    )
    return page.encode(errors="replace").decode()  # a lone surrogate could not be saved


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(script: str) -> str:
    """How a Content-Security-Policy names one inline script."""
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
