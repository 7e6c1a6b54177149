"""The options that a remark puts forward, and the words by which a reply picks one."""

import re
from collections.abc import Iterator, Sequence

from langchain_taoctx.core.extraction.prose.labels import label_of
from langchain_taoctx.core.extraction.prose.remarks import Remark
from langchain_taoctx.core.graph.matching import words_of
from langchain_taoctx.core.text.spans import Span

_MOST_OPTIONS = 8
_ITEM = re.compile(
    r"(?m)^[ \t]?(?:[-*•] |\d[.)、）] ?|\(?[A-Ea-e][.)] |\**(?:Option|方案) ?\w\**[:：.] ?)(.+)"
)
_EXPLANATION = re.compile(r"[:：，。；（]|[.;] | [-–—(]|, (?!the |an? )")
_OR = re.compile(r"\bor\b|或|还是")
_PART = re.compile(  # a few words after a verb or a comma, and before the next part
    r"(?:\b(?:are|is|can|could|either|or)|[,:]) (?!which|but|so|if|since)"
    r"((?:(?!or\b)[^\s,.:?]+ ?){1,5})(?=,|[.?]?$|or\b)"
)
_VERB = r"(?:is|are|would|will|can|has|[a-z]+s(?= (?:you|your|the|an?|it|more|less|everything)\b))"
_PREDICATE = re.compile(rf" (?:that |which )?{_VERB} .*")
_BESIDE = (  # a further option, in a sentence of its own
    re.compile(
        r"(?i)(?:alternative|option|approach|route|way|other|fallback) (?:is|would be) (?:to )?"
        r"([^,.;:]{3,60})"
        r"|\b(?:alternatively|otherwise|or),? (?:you|we) (?:can|could) ([^,.;:]{3,60})"
    ),
    re.compile(
        r"^(?!(?:The|Th[aeio]\w+|It|I|We|You|Both|Either|Each|Which|What|If|An?|My|Two)\b)"
        rf"([A-Z][\w.+-]*(?: [\w.+-]+){{0,2}}?) {_VERB} "
    ),
)
_POINTER = re.compile(
    r"(?i)\b(?P<word>first|second|third|fourth|fifth|last|1st|2nd|3rd)"
    r" (?:one|option|approach|way)\b"
    r"|\bthe (?P<bare>first|second|third|fourth|former|latter)\b(?! (?!then|please|for|is|and)\w)"
    r"|\b(?:option|number|plan) #?(?P<sign>[1-5A-E])\b"
    r"|第(?P<han>[一二三四五1-5])[个种条套](?![月人次版星])|方案 ?(?P<plan>[一二三四五1-5A-E])"
    r"|(?P<side>前者|后者|最后一[个种])"
    r"|^(?:(?:ok|go with|do|use|选|用|就)[ ,]*)?#?(?P<alone>[1-5]|(?-i:[A-E]))"
    r"(?=[,.，。吧](?!\d)|$)"
)
_PLACES = {
    word: place
    for place, words in (
        (0, "first 1st former 1 a 一 前者"),
        (1, "second 2nd 2 b 二"),
        (2, "third 3rd 3 c 三"),
        (3, "fourth 4 d 四"),
        (4, "fifth 5 e 五"),
        (-1, "last latter 后者 最后一个 最后一种"),
    )
    for word in words.split()
}


def options_of(remark: Remark) -> list[str]:
    """The heads of its list's items, or else the ideas in its sentences."""
    items = list(_ITEM.finditer(remark.text))
    is_report = any(
        item.start() <= phrase.start < item.end()
        for item in items
        for phrase in remark.of("done", "todo", "bug")
        if phrase.score > 0.7
    )
    if len(items) > 1 and not is_report:
        names = [_EXPLANATION.split(item[1].replace("**", ""))[0] for item in items]
    else:
        names = [_PREDICATE.sub("", remark.text[slice(*span)]) for span in sorted(_ideas(remark))]
    return [label for name in names[:_MOST_OPTIONS] if (label := label_of(name))]


def _ideas(remark: Remark) -> Iterator[Span]:
    """Those that the tagger saw, and the other parts of a sentence that says "A, B or C"."""
    ideas = [(phrase.start, phrase.end) for phrase in remark.of("idea")]
    yield from ideas
    for first, last in remark.sentences:
        if _OR.search(remark.text, first, last) and any(first <= s < last for s, _ in ideas):
            for part in _PART.finditer(remark.text, first, last):
                if not any(start < part.end(1) and part.start(1) < end for start, end in ideas):
                    yield part.span(1)
        elif ideas and not any(first <= phrase.start < last for phrase in remark.phrases):
            sentence = remark.text[first:last]
            if match := next(filter(None, (form.search(sentence) for form in _BESIDE)), None):
                start, end = match.span(match.lastindex or 0)
                yield first + start, first + end


def option_in(words: str, options: Sequence[str]) -> int | None:
    """The place of the one option that `words` have most in common with."""
    said = words_of(words)
    shares = [len(said & words_of(option)) / min(3, len(words_of(option))) for option in options]
    best = max(shares, default=0)
    return shares.index(best) if best > 0.3 and shares.count(best) == 1 else None


def pointers_in(text: str) -> Iterator[tuple[int, int, int]]:
    """The start and end of each "the second one" or "第二个", and its place in a list."""
    for match in _POINTER.finditer(text):
        yield match.start(), match.end(), _PLACES[match[match.lastgroup or 0].lower()]
