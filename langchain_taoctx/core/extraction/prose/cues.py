"""The few things that a clause's own words settle more surely than the tagger does."""

import re

_QUESTION = re.compile(r"(?:[?？]|吗|么)\W*$|要不要|是不是")
_SUPPOSES = re.compile(
    r"(?i)^\W*(?:if|what if|suppose|supposing|imagine|in case|hypothetically)\b"
    r"|^\W*(?:如果|假如|假设|万一|要是)"
)
_RECOUNTS = re.compile(
    r"(?i)\b(?:(?:my|our) (?:old|last|previous|former) (?:company|job|team|employer)|years ago"
    r"|(?:another|other) (?:teams?|compan(?:y|ies))|(?:a|my) friend(?:['’]s)?)\b[^,;]*(?:$|[.!])"
    r"|(?:(?:上一?家|以前的?|别的|其他)(?:公司|团队)|隔壁组|我朋友)[^，；]*$"
)
_DROPS = re.compile(
    r"(?i)\b(?:drop|ditch|scrap|abandon|remov|delet|retir|stop|forget|kill|rip|revert|rid\b|gone\b"
    r"|out\b|off\b|away\b|no (?:more|longer)|any ?more|g[ai]v\w+ up|done with)"
    r"|不再|不[用要做搞]|别用|[删去下撤停砍换][掉除线用了]|移除|[放废]弃"
)
_TUNES = re.compile(
    r"(?i)^(?:set|enabl|turn\w* on|increas|rais|bump|lower|reduc|cap\b|limit|pin\b|retry|add)"
    r"|开启|打开|调[大小高低]|^再?加"
)
_INSTALLS = re.compile(
    r"\b[Ii]nstalled (?!(?:the|an?|it|them|on|in|new|all|my|our|\d+)\b)([A-Za-z@][\w@/.-]*\w)",
    re.ASCII,
)
_ASKS_BACK = re.compile(r"(?i)^\W*(?:(?:why|when|how|what) )?(?:was|were|did|had)\b.*\?")
_ASKING = re.compile(r"(?i)^(?:(?:why|how come) )?(?:(?:is|are|does|do) )?|^为什么|^为啥")
_SUBJECTS = (
    re.compile(r"(?i)^(?:use |using )?\S+ to ((?:manage|handle|store|run) \S+(?: \S+){0,2})$"),
    re.compile(
        r"(?i)^(?:use |using )?\S+(?: \S+)? (?:for|as) (?:the |our |an? )?"
        r"(?!now|to(?:day|night)|this|that|it\b|every|all\b|\d)(\S+(?: \S+){0,3})$"
    ),
    re.compile(
        r"^([^\s就先还直改继]{2,8}?)(?:我们)? ?(?:就|还是)?"
        r"(?:改用|换成|采用|使用|用|选|走) ?[A-Za-z]"
    ),
    re.compile(r"^用? ?[A-Za-z][\w .-]{0,20}?(?:做|作为)(\w{2,8})$"),
)
_POINTER = re.compile(
    r"(?i)\b(?P<word>first|second|third|fourth|fifth|last|1st|2nd|3rd|former|latter)\b"
    r"|\b(?:option|number|plan) #?(?P<sign>[1-5A-E])\b"
    r"|第(?P<han>[一二三四五1-5])[个种条套]|方案 ?(?P<plan>[一二三四五1-5A-E])"
    r"|(?P<side>前者|后者|前一[个种]|后一[个种])"
    r"|^(?:(?:ok|go with|do|use|选|用|就)[ ,]*)?#?(?P<alone>[1-5A-E])\W*吧?$"
)
_PLACES = {
    word: place
    for place, words in (
        (0, "first 1st former 1 a 一 前者 前一个 前一种"),
        (1, "second 2nd 2 b 二"),
        (2, "third 3rd 3 c 三"),
        (3, "fourth 4 d 四"),
        (4, "fifth 5 e 五"),
        (-1, "last latter 后者 后一个 后一种"),
    )
    for word in words.split()
}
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


def recounts(sentence: str) -> bool:
    """Whether it tells only of what others did."""
    return bool(_RECOUNTS.search(sentence))


def drops(sentence: str) -> bool:
    """Whether it says that something is given up."""
    return bool(_DROPS.search(sentence))


def tunes(choice: str) -> bool:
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


def place_in(words: str) -> int | None:
    """The place in a list that "the second one" or "第二个" points to."""
    match = _POINTER.search(words)
    return _PLACES.get(match[match.lastgroup or 0].lower()) if match else None


def subject_of(choice: str) -> str | None:
    """What "Redis for the cache" or "缓存用 Redis" is a choice of."""
    return next((match[1] for form in _SUBJECTS if (match := form.match(choice))), None)


def matter_of(wish: str) -> str | None:
    return next((name for name, cue in _MATTERS.items() if re.search(cue, wish, re.I)), None)
