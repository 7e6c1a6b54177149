"""Reading text files as people really save them."""

import codecs
from pathlib import Path

from langchain_taoctx.core.errors import UsageError

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE = 200_000
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\f\r\x1a\x1b"))


def read_text(path: Path) -> str:
    """The text of a file, with `\\n` for every line end."""
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None


def decode_text(data: bytes, name: str) -> str:
    encoding = _encoding(data, name)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{name} is not valid {encoding} at byte {error.start:,}. Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _encoding(data: bytes, name: str) -> str:
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding
    sample = data[:_SAMPLE]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if (even + odd) * 100 > len(sample) and even + odd > 1:
        if min(even, odd) * 10 > max(even, odd):
            raise UsageError(f"{name} is a binary file, not text.")
        return "utf-16-le" if odd > even else "utf-16-be"
    readable = data.decode("utf-8", "ignore")
    wide, broken = len(readable.encode()) - len(readable), len(data) - len(readable.encode())
    if not broken or wide > 4 * broken:
        return "utf-8"
    if len(sample.translate(None, _CONTROLS)) < 0.95 * len(sample):
        raise UsageError(f"{name} is a binary file, not text.")
    # Both bytes of a common Chinese character are high, while an accented letter stands alone.
    high = bytes(byte > 127 for byte in data.translate(None, b"\n")[: 10 * _SAMPLE])
    return "gb18030" if 2 * high.count(b"\1\1") > 0.7 * high.count(1) else "cp1252"
