"""The few things that a clause's own words settle more surely than the tagger does."""

import re

from langchain_taoctx.core.text.spans import Span

_QUESTION = re.compile(r"(?:[?？]|吗|么)\W*$|要不要|是不是")
_SUPPOSES = re.compile(
    r"(?i)^\W*(?:if|what if|suppose|supposing|imagine|in case|hypothetically)\b"
    r"|^\W*(?:如果|假如|假设|万一|要是)"
)
_DENIES = re.compile(
    r"(?i)\b(?:not|no|never|don['’]?t|won['’]?t|skip|forget|drop|kill|too|isn['’]?t)\b|[不没别太]"
)
_SWITCHES = re.compile(
    r"(?i)\b(?:instead|after all|switch(?:ing|ed)?|swap(?:ping|ped)?|replac\w+|revert\w*|scrap"
    r"|(?:go|going|went|move|moving|moved) (?:back|over) to|change of plan|changed my mind"
    r"|second thoughts?|new plan|you win|screw it)\b"
    r"|改用|改走|换成|换回|改回|换用|转用|切到|切回|算了.{0,3}还是|只[能好]|换(?=[ A-Za-z])"
)
_NAME = r"(?:the )?([^,.;:，。；]{1,60}?)"
_SWAPS = (
    re.compile(rf"(?i)\b(?:replac|swap)\w* {_NAME} (?:with|for) {_NAME}(?: in .*)?$"),
    re.compile(rf"(?i)\b(?:switch|mov|migrat)\w*\b.{{0,30}}?from {_NAME} to {_NAME}$"),
    re.compile(rf"[把从] ?{_NAME} ?(?:换成|改成|改为|迁到|迁移到|切到|切换到)了? ?{_NAME}了?$"),
)
_ADDS = re.compile(r"(?i)\b(?:add\w*|also|too|as well|plus|keep\w*|stay\w*)\b|[加再也]|继续|保持")
_DROPS = re.compile(
    r"(?i)(?:(?:kill|scrap|ditch|forget|no|not(?: bothering with| using| doing)?|don['’]?t use) "
    r"|不用|不要|放弃|别用) ?(.+)"
)
_INSTALLS = re.compile(
    r"(?:\b[Ii]nstalled |装了 ?)(?!(?:the|an?|it|them|on|in|new|all|my|our|\d+)\b)"
    r"([A-Za-z@][\w@/.-]*\w)",
    re.ASCII,
)
_CLAUSE_END = re.compile(r"[,;，；]")
_CLAUSE = re.compile(r"[^,;，；]+")
_SUBJECTS = (
    re.compile(
        r"(?i)^(?:use |using )?\S+(?: \S+)? (?:for|as) (?:the |our |an? )?"
        r"(?!now|to(?:day|night)|this|that|it\b|every|all\b|\d)(\S+(?: \S+){0,2})$"
    ),
    re.compile(
        r"^([^\s就先还直改继]{2,8}?) ?(?:就|还是)?(?:改用|换成|采用|使用|用|选|走) ?[A-Za-z]"
    ),
    re.compile(r"^用? ?[A-Za-z][\w .-]{0,20}?(?:做|作为)(\w{2,8})$"),
)
# A later wish on one of these matters takes the place of an earlier one.
_MATTERS = {
    "length": r"brief|short|concise|terse|detail|long|verbose|thorough|简短|简洁|详细|废话|啰嗦",
    "language": r"\bin (?-i:[A-Z])[a-z]+(?:ish|ese|an|ch)\b|in (?:english|chinese)|用.[文语]",
    "tone": r"tone|formal|casual|blunt|polite|语气|正式|随意",
    "layout": r"bullet|plain text|markdown|prose|分点|列表|纯文本",
    "emoji": r"emoji|表情",
    "name": r"call me|address me|叫我|称呼",
    "units": r"metric|imperial|公制|英制",
}


def asks(sentence: str) -> bool:
    return bool(_QUESTION.search(sentence))


def supposes(sentence: str) -> bool:
    return bool(_SUPPOSES.search(sentence))


def denies(opening: str) -> bool:
    """Whether the clause that `opening` ends in is negated."""
    return bool(_DENIES.search(_CLAUSE_END.split(opening)[-1]))


def clauses(text: str, sentence: Span) -> list[Span]:
    return [clause.span() for clause in _CLAUSE.finditer(text, *sentence)]


def dropped_in(choice: str) -> str | None:
    """The thing that "drop the cache" or "不用缓存" turns down."""
    match = _DROPS.fullmatch(choice)
    return match[1] if match else None


def switches(sentence: str) -> bool:
    """Whether a choice is said to take another's place."""
    return bool(_SWITCHES.search(sentence))


def adds(clause: str) -> bool:
    """Whether a choice is said to join what is there."""
    return bool(_ADDS.search(clause))


def swap_in(phrase: str) -> tuple[str, str] | None:
    """The old and the new of "replaced X with Y"."""
    return next(((m[1], m[2]) for form in _SWAPS if (m := form.search(phrase))), None)


def installed_in(work: str) -> str | None:
    match = _INSTALLS.search(work)
    return match[1] if match else None


def subject_of(choice: str) -> str | None:
    """What "Redis for the cache" or "缓存用 Redis" is a choice of."""
    return next((match[1] for form in _SUBJECTS if (match := form.match(choice))), None)


def matter_of(wish: str) -> str | None:
    return next((name for name, cue in _MATTERS.items() if re.search(cue, wish, re.I)), None)
