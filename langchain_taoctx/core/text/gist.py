"""The gist of a question: its words in order, less the differences that are known to be harmless.

An embedding puts "enable" beside "disable" and "A to B" beside "B to A", and no list of such
dangers is complete. So the lists here are of what may differ, and any other change counts.
"""

import re

_MAX_CHARS = 300
_HAN = "\u3400-\u9fff"
# Quotations, code and whatever follows a colon are material, in which every character counts.
_MATERIAL = re.compile(r"""(?s)(?:["“「『《`‘:：\n]|(?<!\w)').*""")
# So does every word of a question about words.
_ABOUT_WORDS = re.compile(
    r"(?i)spell|pronounc|translat|gramma|rhym|synonym|apostrophe|letter|\b(?:words?|say|means?)\b"
    r"|翻译|拼|读|意思|语法|[字词]"
)
_TOKEN = re.compile(rf"[{_HAN}]|[^\s{_HAN}]+")
# Only the capitals that grammar asks for are dropped: "Turkey" is not "turkey".
_CAPITALISED = re.compile(r"^[A-Z][a-z]+\b|(?<=[.?!] )[A-Z][a-z]+\b|(?<!\S)I(?= [a-z]|'m)")

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # Courtesy, at either end.
        (r"^(?:(?:hi|hey|hello|excuse me|quick question|你好|您好)[,!.，！。] ?)+", ""),
        (r"[,.?，。？] ?(?:please|thanks|thank you|谢谢)[.!。！]?$", ""),
        (r"(?<=\w)(?: ?[?？]+|[.。])$", ""),
        (r"(?<=[a-z]{3})!$|(?<=[" + _HAN + "])！$", ""),  # but not the factorial in "5!"
        (r"^(?:please,? )?(?:(?:can|could|would) you (?:please )?(?=tell|explain|show|give))?", ""),
        (r"^(?:请问|请(?=告诉|解释|介绍|帮)|麻烦问一下|我想知道)[,，]?(?:告诉我)?", ""),
        # Contractions.
        (r"\b(what|who|where|when|how|it|that|there)'s\b", r"\1 is"),
        (r"\bcan't\b|\bcannot\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"\bi'm\b", "i am"),
        # Ways to ask.
        (r"^((?:in|on|with|using) \S+), (.*)", r"\2 \1"),
        (r"^(?:tell me|show me|do you know|i want to know) (?=wh|how)", ""),
        (r"^(?:tell me|what are|which is) (?=the )", "what is "),
        (r"^what (?!is )(.+) (is|are)$", r"what \2 \1"),
        (r"^how (?:do|can) (?:i|we|one)\b|^what is the way to\b", "how to"),
        (r"(?<= is )(\w+)'s ([a-z]+)$", r"the \2 of \1"),
        (r"(?:应该|该)?(?:怎么|怎样|如何)(?![样了会])(?=.{2})", "如何"),
        (r"^什么是(.+)", r"\1是什么"),
        (r"(?<=[哪么少谁里儿])[呢呀啊]$", ""),
        (r"哪儿", "哪里"),
        (r"为啥|为何", "为什么"),
        (r"啥", "什么"),
        (r"(?<=解释|介绍)一下", ""),
        # Words that mean the same.
        (r"\bpurchase\b", "buy"),
        (r"\bbegin\b", "start"),
        (r"\bbiggest\b", "largest"),
        (r"\brepair\b", "fix"),
    )
]


def gist(question: str) -> str:
    """Equal for two questions only if one rewords the other. A long text is its own gist."""
    text = question.strip()
    if len(text) > _MAX_CHARS or _ABOUT_WORDS.search(text):
        return text
    text = re.sub(r"(?<=\w)’(?=\w)", "'", text)
    start = found.start() if (found := _MATERIAL.search(text)) else len(text)
    words = _CAPITALISED.sub(lambda word: word[0].lower(), " ".join(text[:start].split()))
    for pattern, replacement in _REWRITES:
        words = pattern.sub(replacement, words)
    return " ".join(_TOKEN.findall(words)) + text[start:]
