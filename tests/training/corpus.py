"""The tagger's training text. All of it is model-written and model-labelled.

Each line of a file in `data/` is a key, a tab and a text, in which `\\n` stands for a line break.

- `work_*`: whole conversations. The key is the speaker, `u` or `a`, and a blank line ends one.
- `frames_*`: sentences with `<slots>`, filled from `phrases_*`. `*` is either speaker.
- `chat`: small talk and general advice, in which nothing is to be marked.

`{kind words}` marks a phrase, and `{kind+kind words}` one of two kinds; see `phrases.KINDS`.
"""

import functools
import re
from collections import defaultdict
from pathlib import Path

DATA = Path(__file__).with_name("data")
LANGUAGES = ("en", "zh")
MARK = re.compile(r"\{([a-z+]+) ([^{}]*)\}")
_SLOT = re.compile(r"<([a-z]+)>")
_SENTENCE = re.compile(r"(?<=[.?!]) (?![^{]*\})|(?<=[。？！])(?![^{]*\})")
_FILLS = 5
_VARIANTS = 2


def blocks(name):
    """The runs of lines between blank ones, each line as its key and its text."""
    text = (DATA / f"{name}.tsv").read_text(encoding="utf-8")
    return [
        [tuple(line.replace("\\n", "\n").split("\t")) for line in block.splitlines()]
        for block in text.strip().split("\n\n")
    ]


def unmarked(marked):
    """The plain text, and the kind, start and end of each phrase in it."""
    text, phrases, position = "", [], 0
    for match in MARK.finditer(marked):
        text += marked[position : match.start()]
        phrases += [(kind, len(text), len(text) + len(match[2])) for kind in match[1].split("+")]
        text, position = text + match[2], match.end()
    return text + marked[position:], phrases


def examples(language, conversations, frames, random):
    """Each message as it is and in a few disguises, and the frames filled and strung together."""
    messages = [message for conversation in conversations for message in conversation]
    alike = defaultdict(list)
    for _, text in messages:
        for kind, words in MARK.findall(text):
            alike[kind].append(words)
    yield from messages
    for speaker, text in messages * _VARIANTS:
        parts = [(speaker, _varied(text, alike, random))]
        if random.random() < 0.3:
            parts.insert(0, random.choice([m for m in messages if m[0] == speaker]))
        yield _strung(language, parts, random)
    waiting = filled(language, frames * _FILLS, random)
    random.shuffle(waiting)
    while waiting:
        parts = [waiting.pop() for _ in range(min(len(waiting), random.choice((1, 1, 2, 3))))]
        yield _strung(language, parts, random)


def small_talk(random):
    (chat,) = blocks("chat")
    yield from chat
    for speaker, text in chat * 2:
        others = [t for who, t in chat if who == speaker and _is_chinese(t) == _is_chinese(text)]
        yield speaker, _roughened(f"{random.choice(others)} {text}", random)


def filled(language, frames, random):
    def fill(text):
        return _SLOT.sub(lambda slot: fill(random.choice(_pools(language)[slot[1]])), text)

    def capital(text):
        return re.sub(r"^(\{\S+ )?[a-z]", lambda m: m[0][:-1] + m[0][-1].upper(), text)

    return [(who, capital(fill(t)) if random.random() < 0.7 else fill(t)) for who, t in frames]


def _strung(language, parts, random):
    """One message of `parts`, often with a remark among them that states nothing to keep."""
    if random.random() < 0.35:
        parts.insert(random.randint(0, len(parts)), *filled(language, [("*", "<aside>")], random))
    speaker = next((who for who, _ in parts if who != "*"), random.choice("ua"))
    space, stops = (" ", (". ", ". ", ", ", "\n")) if language == "en" else ("", "，。")
    texts = [t + (space if t[-1] in ".?!。？" else random.choice(stops)) for _, t in parts[:-1]]
    return speaker, _roughened("".join([*texts, parts[-1][1]]), random)


@functools.cache
def _pools(language):
    pools = defaultdict(list)
    for slot, text in blocks(f"phrases_{language}")[0]:
        pools[slot].append(text)
    return pools


def _varied(text, alike, random):
    """With some phrases swapped for others of their kind, or with only some of its sentences."""
    if random.random() < 0.4:
        parts = [part for part in _SENTENCE.split(text) if part]
        start = random.randrange(len(parts))
        text = (" " * (not _is_chinese(text))).join(parts[start : start + random.randint(1, 2)])

    def swap(match):
        return f"{{{match[1]} {random.choice(alike[match[1]])}}}"

    return MARK.sub(lambda match: swap(match) if random.random() < 0.4 else match[0], text)


def _roughened(text, random):
    """As it might be typed in a hurry."""
    if random.random() < 0.25:
        text = text.lower().replace("'", random.choice(("", "'")))
    if random.random() < 0.25:
        text = text.rstrip(".。?？")
    if random.random() < 0.3:
        text = text.replace("`", "")
    return text


def _is_chinese(text):
    return bool(re.search("[\u4e00-\u9fff]", text))
