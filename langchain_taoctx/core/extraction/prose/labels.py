"""Names for nodes: a phrase made fit to show, the files that prose names, a listing's error."""

import re
from collections.abc import Iterator

from langchain_taoctx.core.text.terms import search_terms

_LABEL_CHARS = 120
_MARKUP = re.compile(r"\*\*|`")
_LOOSE_ENDS = re.compile(
    r"(?i)^(?:\W+\s|\d[.)] |[,:;，、：]|或者|另?一[种个]是|是(?!否)|也?可以|另外|以及"
    r"|还是|那就|只能|(?:and|or|but|so|also|then|i|we|i['’]ve|you|can|could|either"
    r"|just|now|is|are|ok|to|on|for|with|noticed|go with|going with|let['’]?s)\s)+"
    r"|(?:\s(?:(?<!built )in|at|to|on|of|for|with|and|or|the|a|is|are|yet|already|again"
    r"|would|sounds (?:good|right|fine|better)|from now(?: on)?"
    r"|too|tho|anyway|first|then|instead|after all|it is|because|since|but|so)"
    r"|[\s,.:;，、：(（]|写?在|吧|也?还?没[做写]|还没)+$"
)
_PATH = re.compile(
    r"(?<![\w@:/\\.~$*-])(?:[A-Z]:\\)?[\w.~/][\w./\\@+\[\]-]{2,200}+(?![(*])", re.ASCII
)
_QUOTED = re.compile(r"`([\w./-]{1,200}\.\w{1,8})`")
_EXTENSION = re.compile(r"[\w\]]\.([A-Za-z][A-Za-z0-9]{0,11})$")
# Without a folder, only these tell a file from an attribute or a host name.
_EXTENSIONS = frozenset(
    """bat bib c cc cfg cjs clj cmake conf cpp cs css csv cu dart db do docx env erb ex exs gd go
    gradle graphql h hcl hpp hs html ini ino ipynb j2 java jl js json jsonl jsx kt kts lock log lua
    m md mdx mjs mk ml mod nf nix parquet pdf php pl plist png pptx prisma properties proto ps1 py
    qmd r rb rmd rs rst sass scala scss service sh smk sol sql sqlite svelte svg swift tex tf tfvars
    timer toml ts tscn tsv tsx txt vue wxml xlsx xml yaml yml zig""".split()  # noqa: SIM905
)
_BARE_NAME = re.compile(
    r"(?:.*/)?(?:[A-Z][a-z]{2,}file(?:\.\w+)?|\.env(?:\.\w+)?|\.\w+(?:rc|ignore))"
)
_SYSTEM_FILE = re.compile(r"(?:/etc|~/\.\w+)/.*\w")
_NOT_A_FILE = re.compile(r"[A-Z][a-z]+\.js|[\w.-]+\.(?:com|org|net|io|dev|cn)/.*")
_ERROR_LINES = (
    re.compile(r"\w(?:Error|Exception)\b|(?i:\b(?:error|fatal|panic)\b[^:\n]{0,12}:)"),
    re.compile(
        r"(?i)\b(?:err|error|fail\w*|fault|denied|refused|cannot|unable|timed? ?out|killed|invalid"
        r"|not found|exceeded)\b|错误|异常|失败"
    ),
)
_CODE = re.compile(r"(?m)[;{}=]|\w\(|^[$>#]|^[^:\n]*$(?<!\n)")
_STATEMENT = re.compile(r"[;{}=]|\w\(|(?m:^\s*[$#]|^(?:raise|throw|except|catch|import)\b)")
_LOG_PREFIX = re.compile(r"^(?:\[[^\]]*\]|<\w+>|[\d:.,/TZ+-]{6,}|E |[\s>*!-])+")


def label_of(words: str) -> str:
    """Empty where `words` name nothing."""
    label = _LOOSE_ENDS.sub("", " ".join(_MARKUP.sub("", words).split()))
    if len(label) < 2 or not search_terms(label):
        return ""
    for opening, closing in ("()", "（）", "“”", "「」"):
        label += closing * (label.count(opening) > label.count(closing))
    if label.count('"') % 2:
        label = label.replace('"', "")
    if len(label) > _LABEL_CHARS:
        label = label[:_LABEL_CHARS].rsplit(" ", 1)[0] + "…"
    return label


def files_in(text: str) -> Iterator[tuple[int, str]]:
    """Each file name, with its place."""
    quoted = {m.start(1): m[1] for m in _QUOTED.finditer(text) if not m[1].isascii()}
    plain = {m.start(): m[0].rstrip(".]") for m in _PATH.finditer(_QUOTED.sub(_blanked, text))}
    for start, name in sorted((quoted | plain).items()):
        if _is_file(name) and not _NOT_A_FILE.fullmatch(name):
            yield start, name


def error_in(listing: str, is_users: bool) -> str | None:
    """The line of a pasted log that best says what went wrong, without its time and level."""
    if not is_users and (listing.count("\n") > 2 or _STATEMENT.search(listing)):
        return None  # an assistant's listing is code, unless it is a short quotation
    lines = [line for line in listing.splitlines() if not line.startswith((" ", "\t"))]
    for cue in _ERROR_LINES:
        if found := [line for line in lines if cue.search(line)]:
            return _LOG_PREFIX.sub("", found[-1 if "Traceback" in listing else 0]).strip() or None
    # A line or two pasted on their own are a message, unless they are code.
    is_message = is_users and 0 < len(listing.splitlines()) < 3 and not _CODE.search(listing)
    return listing.strip().partition("\n")[0] or None if is_message else None


def _blanked(match: re.Match[str]) -> str:
    return match[0] if match[0].isascii() else " " * len(match[0])


def _is_file(name: str) -> bool:
    if _BARE_NAME.fullmatch(name) or _SYSTEM_FILE.fullmatch(name):
        return True
    extension = _EXTENSION.search(name)
    return bool(extension and ("/" in name or extension[1].lower() in _EXTENSIONS))
