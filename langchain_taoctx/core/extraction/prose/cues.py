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
    r"|second thoughts?|new plan|(?:moving|move|migrating) to|will have to do|you win|screw it)\b"
    r"|改用|改走|转[去向]|迁到"
    r"|换成|换回|改回|换用|转用|切到|切回|算了.{0,3}还是|只[能好]|换(?=[ A-Za-z])"
)
_SOURS = re.compile(
    r"(?i)n['’]t\b|\b(?:not|no|never|cant|wont|doesnt|isnt|too|ugh|hates?|done with|sick of"
    r"|tired of|enough|useless|slow|expensive|reject\w*|veto\w*|fail\w*|turns out)\b|[不没太]"
)
_REFERS = re.compile(
    r"(?i)\b(?:the|that|your) (?:[\w-]+ ){1,2}(?:one|way|option|thing)\b"
    r"|\b(?:the|your) (?:other|alternative|fallback|suggestion|recommendation|idea|way)\b(?! \w{4})"
    r"|\bwhat you (?:said|suggested|proposed|recommended)|\byour (?:call|pick)\b"
    r"|(?:另[一外]{1,2}[个种]|的?那[个种套]|你说的|你的建议|你推荐的)(?:方案|办法)?[来办做]?吧?(?!\w)"
    r"|(?:^|[，。])[先就用选要]\w{2,4}的吧?(?!\w)"
)
_RETURNS = re.compile(r"(?i)\b(?:other|alternative|fallback|back to|you were right)\b|另[一外]|换")
_TUNES = re.compile(
    r"(?i)^(?:set|enable|turn on|increase|raise|bump|lower|reduce|cap|limit|pin|retry)\b"
    r"|开启|打开|调[大小高低到]"
)
_ASKS_BACK = re.compile(r"(?i)^\W*(?:(?:why|when|how|what) )?(?:was|were|did|had)\b.*\?")
_ASKING = re.compile(r"(?i)^(?:(?:why|how come) )?(?:(?:is|are|does|do) )?|^为什么|^为啥")
_ADDS = re.compile(r"(?i)\b(?:add\w*|also|too|as well|plus|keep\w*|stay\w*)\b|[加再也]|继续|保持")
_DROPS = re.compile(
    r"(?i)(?:(?:kill|scrap|ditch|forget|no|not(?: bothering with| using| doing)?"
    r"|don['’]?t (?:use|(?:switch|move|migrate) (?:from .+ )?to)) "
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
        r"(?!now|to(?:day|night)|this|that|it\b|every|all\b|\d)(\S+(?: \S+){0,3})$"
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


def sours(text: str) -> bool:
    """Whether it speaks against something."""
    return bool(_SOURS.search(text))


def refers(words: str) -> bool:
    """Whether they describe an option, as "the cheap one" does, and do not name it."""
    return bool(_REFERS.search(words))


def relents(sentence: str) -> bool:
    """Whether it turns to an option that was passed over."""
    return bool(_RETURNS.search(sentence)) or switches(sentence)


def tunes(choice: str) -> bool:
    """Whether it adjusts what is there, which then stays."""
    return bool(_TUNES.search(choice))


def asks_back(sentence: str) -> bool:
    """Whether it asks about the past, which reports nothing new."""
    return bool(_ASKS_BACK.match(sentence))


def unasked(words: str, sentence: str) -> str:
    """`words` without the "why is" of a question."""
    return _ASKING.sub("", words) if asks(sentence) else words


def installed_in(work: str) -> str | None:
    match = _INSTALLS.search(work)
    return match[1] if match else None


def subject_of(choice: str) -> str | None:
    """What "Redis for the cache" or "缓存用 Redis" is a choice of."""
    return next((match[1] for form in _SUBJECTS if (match := form.match(choice))), None)


def matter_of(wish: str) -> str | None:
    return next((name for name, cue in _MATTERS.items() if re.search(cue, wish, re.I)), None)
