"""The files that a piece of Python writes, as far as its text names them."""

import re

_STRING = r"""r?["']([^"'\n]{1,300})["']"""
_PATH = rf"(?:(?:pathlib\.)?Path\()?(?:{_STRING}|(\w++))\)?"
_MODE = r"""(?:mode=)?["'](?:[wax]|r\+)"""
_USE = re.compile(
    rf"(?<![\w.])(?:(\w++) ?= ?{_PATH}(?= *+(?:[;#\r\n]|$))"
    rf"|open\(\s*+{_PATH},\s*+{_MODE}"
    rf"|{_PATH}\.(?:write_text\(|write_bytes\(|open\({_MODE}))"
    rf"|\.(?:save(?=\([^,)]{{1,300}}\.\w+[\"'])|savefig|to_csv|to_json|to_parquet)\({_PATH}"
)


def written_by(code: str) -> list[str]:
    """Matched rather than parsed, so that notebook cells and cut-off scripts are read too."""
    values: dict[str, str] = {}
    paths = []
    for use in _USE.finditer(code):
        variable, *groups = use.groups("")
        path = "".join(groups[::2]) or values.get("".join(groups[1::2]), "")
        if variable:
            values[variable] = path
        elif path:
            paths.append(path)
    return paths
