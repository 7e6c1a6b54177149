"""Reading the training text, which `data/README.md` describes."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).with_name("data")
LANGUAGES = ("en", "zh")
_PART = re.compile(r"(?s)```.*?```|\{([a-z+]+)(?::(\w+))?(?:>(\w+))? |\}|.")
_NAME = re.compile(r"(?<=[:>])\w+(?=(?:>\w+)? )")
_OPENING = re.compile(r"\{[a-z+]+\S* ")
_SLOT = re.compile(r"<([a-z]+)(\d?)>")
_FILLS = 6


@dataclass
class Mark:
    kinds: list[str]
    name: str | None
    replaces: str | None
    start: int
    end: int = 0


def blocks(path):
    """The runs of lines between blank ones, each line as its key and its text."""
    return [
        [tuple(line.replace("\\n", "\n").split("\t")) for line in block.splitlines()]
        for block in path.read_text(encoding="utf-8").strip().split("\n\n")
    ]


def unmarked(marked):
    """The plain text, and its marks."""
    text, marks, unclosed = "", [], []
    for part in _PART.finditer(marked):
        if part[1]:
            unclosed.append(Mark(part[1].split("+"), part[2], part[3], len(text)))
            marks.append(unclosed[-1])
        elif part[0] == "}":
            unclosed.pop().end = len(text)
        else:
            text += part[0]
    return text, marks


def written():
    return [talk for path in sorted(DATA.glob("work/*.tsv")) for talk in blocks(path)]


def small_talk():
    return blocks(DATA / "chat.tsv")[0]


def from_frames(language, random):
    """Conversations of filled frames, a few to a message."""
    waiting = blocks(DATA / f"frames_{language}.tsv")[0] * _FILLS
    random.shuffle(waiting)
    while waiting:
        talk = []
        for _ in range(random.randint(1, 6)):
            parts = [
                waiting.pop() for _ in range(min(len(waiting), random.choice((1, 1, 1, 2, 3))))
            ]
            parts = [
                (who, _filled(language, _own_names(frame, f"{len(waiting)}_{n}"), random))
                for n, (who, frame) in enumerate(parts)
            ]
            talk += _strung(language, parts, random) if parts else []
        yield talk


def _own_names(frame, suffix):
    return _OPENING.sub(lambda mark: _NAME.sub(rf"\g<0>_{suffix}", mark[0]), frame)


def _filled(language, frame, random):
    numbered = {}

    def fill(slot):
        words = _SLOT.sub(fill, random.choice(_pools(language)[slot[1]]))
        return numbered.setdefault(slot[0], words) if slot[2] else words

    text = _SLOT.sub(fill, frame)
    capital = re.sub(r"^(\{\S+ )?[a-z]", lambda m: m[0][:-1] + m[0][-1].upper(), text)
    return capital if random.random() < 0.7 else text


def _strung(language, parts, random):
    """The messages of `parts`, often with a remark among them that states nothing to keep."""
    if random.random() < 0.3:
        parts.insert(random.randint(0, len(parts)), ("*", _filled(language, "<aside>", random)))
    speaker = next((who for who, _ in parts if who != "*"), random.choice("ua"))
    space, stops = (" ", (". ", ". ", ", ", "\n")) if language == "en" else ("", "，。")
    texts = [t + (space if t[-1] in ".?!。？" else random.choice(stops)) for _, t in parts[:-1]]
    first, *rest = re.split(" ([¶§]) ", "".join([*texts, parts[-1][1]]))
    messages = [(speaker, first)]
    for sign, text in zip(rest[::2], rest[1::2], strict=True):
        messages += [("a", _filled(language, "<nod>", random))] * (sign == "¶") + [("u", text)]
    return [(who, _roughened(text, random)) for who, text in messages]


@functools.cache
def _pools(language):
    pools = defaultdict(list)
    for slot, text in blocks(DATA / f"phrases_{language}.tsv")[0]:
        pools[slot].append(text)
    return pools


def _roughened(text, random):
    """As it might be typed in a hurry."""
    if random.random() < 0.2:
        text = text.lower().replace("'", random.choice(("", "'")))
    if random.random() < 0.2:
        text = text.rstrip(".。?？")
    return text.replace("`", "") if random.random() < 0.3 else text
