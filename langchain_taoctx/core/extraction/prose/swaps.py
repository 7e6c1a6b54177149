"""Changes that a sentence spells out, as in "from X to Y". Its grammar overrules the tagger.

Beside the tagger's kinds it marks the `topic` of a change, and work that is `redone` another way.
"""

import re
from collections.abc import Iterator

from langchain_taoctx.core.extraction.prose import cues
from langchain_taoctx.core.extraction.prose.labels import files_in, label_of
from langchain_taoctx.core.extraction.prose.phrases import Phrase
from langchain_taoctx.core.extraction.prose.remarks import Remark

_SURE = 0.9
_LONGEST = 400
_WORDS = r"(?:(?!because\b|since\b|but\b)[^,;:—，；：。]){1,60}?"
_PARTS = {
    # Only these words may stand before the verb, which keeps out "don't", "might" and "they".
    "LEAD": r"(?:^|(?<=[,;:—] )|(?<=\band )|(?<=\bso ))"
    r"(?:(?:ok|okay|so|then|now|just|please|actually|also|fine|let['’]?s|let us|(?:we|i)"
    r"(?:['’]?(?:ll|re|ve|m))?|will|are|am|have|(?:decided|agreed|going) to|gonna) )*",
    "先": r"(?:^|(?<=[，；：, ]))(?:我们|咱们|我|那|就|还是|决定|已经?|先|直接|干脆|现在|所以|请)*",
    "TAKE": r"(?:us(?:e|ing)|go(?:ing)? with|(?:switch|mov|go)\w* (?:back |over )?to)",
    "换": r"(?:[换改][成为用回到走]|迁移?到|切换?[到成回]|替换[成为]|转[用到向去])了?",
    "OLD": rf"(?:the |our )?(?P<old>{_WORDS})",
    "NEW": rf"(?P<use>{_WORDS})",
    "TOPIC": rf"(?P<topic>{_WORDS})",
    "NAMED": r"(?:(?:an?|the) )?(?:[a-z-]+ )?(?-i:[a-z]*[A-Z])(?!\w*[_(]|\w*\.\w)",
    "END": r"(?=[吧了啊]*(?:[,;:，；：（]| ?—|[.!。！]*$)"
    r"| (?:[-–(]|(?:because|since|so|which|and|but|instead|as (?:it|we|they))\b))",
}


def _forms(*forms: str) -> list[re.Pattern[str]]:
    slots = re.compile(r"<(LEAD|先|TAKE|换|OLD|NEW|TOPIC|NAMED|END)>")
    return [re.compile(slots.sub(lambda m: _PARTS[m[1]], form), re.I) for form in forms]


_CERTAIN = _forms(
    r"<LEAD>(?:switch|migrat)\w* (?:<TOPIC> )??(?:over |away |back )?from <OLD> to <NEW><END>",
    r"<LEAD>(?:replac|swap)\w* (?:out )?<OLD> (?:out )?(?:with|for) <NEW><END>",
    r"<LEAD>(?:drop|ditch|scrap|forget|abandon|stop using)\w* <OLD>"
    r"(?:(?:,? and|[,;]) (?:just |let['’]?s |we['’]ll )?<TAKE>| in favou?r of) <NEW><END>",
    r"<LEAD><TAKE> <NEW>,? (?:instead of|rather than|in place of) <OLD><END>",
    r"<LEAD>instead of <OLD>,? (?:let['’]?s |we['’]ll )?<TAKE> <NEW><END>",
    r"<LEAD>switch(?:ing|ed)? (?:<TOPIC> )??(?:over |back )?to <NEW><END>",
    r"<先>(?:[把将]? ?(?P<topic>[^，；不别没要想]{2,12}?) ?)??从 ?<OLD> ?<换> ?<NEW><END>",
    r"<先>(?:(?P<topic>[^，；不别没]{2,8}?) ?)??(?:不再?用|放弃|别用) ?<OLD> ?了?[，, ]*"
    r"(?:<换>|用|换) ?<NEW><END>",
    r"<先>不<OLD>了[，, ]*<换> ?<NEW><END>",
    r"<先>用 ?<NEW> ?(?:来?代替|替代|取代|替换掉?) ?<OLD><END>",
)
# These also tell of plain edits, so they count only where the tagger saw a choice.
_LIKELY = _forms(
    r"<LEAD>(?:mov|chang|go)\w* (?:<TOPIC> )??(?:over |away |back )?from <OLD> to <NEW><END>",
    r"<LEAD>(?:drop|ditch|scrap)\w* <OLD> for <NEW><END>",
    r"<LEAD><NEW> (?:instead of|rather than|in place of) <OLD><END>",
    r"<先>[把将] ?<OLD> ?(?!改[成为] ?[^A-Za-z ])<换> ?<NEW><END>",
)
_LEFT = _forms(
    r"<LEAD>(?:ditch|scrap|abandon|rip out|stop using|give up on|no more)\w* <OLD><END>",
    r"<LEAD><OLD> (?:is|are) (?:out|off the table|a no-go)<END>",
    r"<LEAD>(?:were|was) (?:going|planning) to (?:use )?<OLD>,? but\b",
    r"(?:原来|本来|原本|之前)(?:打算|计划|想|说)用? ?<OLD>[，, ]*(?:但|不过|可是|现在)",
    r"<先>不(?:再?用|要|做|走|搞) ?<OLD> ?了<END>",
    r"<先><OLD> ?(?:就|先)?(?:不用|不要|不做|不搞|放弃)了<END>",
)
_CHOSEN = _forms(
    r"<LEAD>(?:let['’]?s (?:just )?(?:use|try)|go(?:ing)? with|stick(?:ing)? with) <NEW><END>",
    r"(?:^|(?<=[，；]))[^，；不别没可]{0,10}?(?:改用|换用|就用|决定用|还是用) ?<NEW><END>",
)
# In answer to a complaint, work that is done again with a named thing puts it in another's place.
_REDONE = _forms(
    r"<LEAD>(?:mov|port|migrat|convert|swapp|chang)(?:ed?|ing)? (?!from)(?:<TOPIC> )??(?:over )?"
    r"(?:to|onto|in) (?=<NAMED>)<NEW><END>",
    r"<LEAD>re-?(?:wr[io]t|buil|did|do|implement|work|train|fit|export|creat)\w* (?:<TOPIC> )??"
    r"(?:with|on|in|as|using|around|to use) (?=<NAMED>)<NEW><END>",
    r"<LEAD>(?:<TOPIC> |it['’]s )(?:(?:is|are) )?now (?:uses?|using|on|(?:runs?|lives?) [io]n"
    r"|go(?:es)? (?:through|via)) (?=<NAMED>)<NEW><END>",
    r"<先>(?:[把将]?(?P<topic>[^，；不别没可]{2,12}?))??(?:已经?)?"
    r"(?:<换>|换了) ?(?=[A-Za-z])<NEW><END>",
)
_REASON = re.compile(
    r"(?i)(?:\b(?:because|since) |因为)([^;；。]+?)"
    r"[.!。！]*(?:$|[;；]|[,，] ?(?:so |所以))"
)
_REPORTS = re.compile(r"(?i)\b(?:i|we|now)\b|^\w+(?:ed|ing)\b|[我已了]")


def respell(remark: Remark, asked: Remark | None) -> None:
    """Put the phrases of each spelled-out change in the place of those that the tagger saw."""
    is_cure = asked is not None and _wants_a_cure(asked)
    for start, end in remark.sentences:
        sentence = remark.text[start:end]
        if end - start > _LONGEST or not any(a <= start < b for a, b in remark.work):
            continue
        if cues.asks(sentence) or cues.supposes(sentence):
            continue
        seen = {p.kind for p in remark.phrases if start <= p.start < end}
        forms = [*_CERTAIN, *(_LIKELY if seen & {"use", "old"} else ())]
        if remark.is_user:
            forms += [*_LEFT, *(() if "use" in seen else _CHOSEN)]
        elif not (seen & {"use", "done"} or (_REPORTS.search(sentence) and "idea" not in seen)):
            continue  # advice
        elif is_cure:
            forms += _REDONE
        found = [*_phrases(sentence, start, forms)]
        if any(p.kind == "use" for p in found) and (why := _REASON.search(sentence)):
            found.append(Phrase("why", start + why.start(1), start + why.end(1), _SURE))
        kept = [p for p in remark.phrases if not any(_yields(p, other) for other in found)]
        remark.phrases = sorted([*kept, *found], key=lambda phrase: phrase.start)


def _wants_a_cure(asked: Remark) -> bool:
    """Whether a user complains, and does not say what to take in its place."""
    names_one = any(not cues.refers(asked.words(phrase)) for phrase in asked.of("use"))
    return (
        asked.is_user and not names_one and bool(asked.of("bug", "why") or cues.sours(asked.text))
    )


def _phrases(sentence: str, offset: int, forms: list[re.Pattern[str]]) -> Iterator[Phrase]:
    taken: list[re.Match[str]] = []
    for match in (match for form in forms for match in form.finditer(sentence)):
        if any(other.start() < match.end() and match.start() < other.end() for other in taken):
            continue
        parts = {kind: words for kind, words in match.groupdict().items() if words}
        new = parts.get("use")
        if new and (not label_of(new) or any(name == new.strip("`") for _, name in files_in(new))):
            continue
        taken.append(match)
        for kind in filter(lambda kind: label_of(parts[kind]), parts):
            yield Phrase(kind, offset + match.start(kind), offset + match.end(kind), _SURE)
        if match.re in _REDONE:
            yield Phrase("redone", offset + match.start(), offset + match.end(), _SURE)


def _yields(tagged: Phrase, spelled: Phrase) -> bool:
    kinds = ("use", "why") if spelled.kind == "why" else ("use", "not", "old", "why", "bug", "ask")
    return tagged.kind in kinds and tagged.start < spelled.end and spelled.start < tagged.end
