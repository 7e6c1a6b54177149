"""Reading the messages that no extractor has read yet, and storing their facts."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

from langchain_core.language_models import BaseChatModel

from langchain_taoctx.core.errors import ModelError, describe, warn
from langchain_taoctx.core.extraction.chat_model import ChatModelExtractor
from langchain_taoctx.core.extraction.local import LocalExtractor
from langchain_taoctx.core.graph.facts import Extractor, Fact, Reading
from langchain_taoctx.core.graph.nodes import GraphNode
from langchain_taoctx.core.hashing import fingerprint
from langchain_taoctx.core.history.archive import Archive
from langchain_taoctx.core.history.graphs import facts_row
from langchain_taoctx.core.history.history import History
from langchain_taoctx.core.history.ledger import Turn
from langchain_taoctx.core.messages.codec import load_message
from langchain_taoctx.core.messages.content import role_of, text_of
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.settings import Settings
from langchain_taoctx.core.storage.turn_log import Entry, new_id

# An extractor's context is the latest messages, and the first and last of each of the latest turns.
_EARLIER_MESSAGES, _EARLIER_TURNS = 24, 8
_TURNS_A_WRITE = 200
_RELATED_CHARS = 4_000
_LIVE = timedelta(hours=1)


class Extraction:
    """The log says how far each turn was read, so what a crash or a failure left is read next."""

    def __init__(self, archive: Archive, settings: Settings) -> None:
        self._archive, self._settings = archive, settings
        self._local = LocalExtractor(settings.device, settings.compressor_model)
        chosen = settings.extractor
        chosen = ChatModelExtractor(chosen) if isinstance(chosen, BaseChatModel) else chosen
        self._extractor: Extractor = self._local if isinstance(chosen, str) else chosen
        self._background = ThreadPoolExecutor(1, "taoctx-extract")

    def run(self, owner: str, scope: Scope | None = None, *, live: bool = False) -> str:
        """Read what is unread of one thread, or of all, and say what was done.

        `live` facts are dated now and not at their turn's start, so that threads which run side
        by side extend the graph and do not have it rebuilt.
        """
        if self._settings.extractor == "none":
            return "the extractor is off"
        if not self._settings.extract_in_background:
            return self._read_all(owner, scope, live)
        self._background.submit(self._read_quietly, owner, scope, live)
        return "it runs in the background"

    def close(self) -> None:
        self._background.shutdown()

    def _read_quietly(self, owner: str, scope: Scope | None, live: bool) -> None:
        try:
            self._read_all(owner, scope, live)
        except Exception as error:
            warn(f"Extraction failed, and is tried again at the next turn. {describe(error)}")

    def _read_all(self, owner: str, scope: Scope | None, live: bool) -> str:
        with self._archive.history(owner) as history:
            with history.lock:
                history.catch_up()
                unread = history.ledger.unread
                threads = [(scope.project_key, scope.thread_key)] if scope else list(unread)
                turns = [
                    t for key in threads for t in sorted(unread[key], key=lambda t: t.position)
                ]
            # A chat model is shown the nodes so far, so each of its turns is stored at once.
            size, found = _TURNS_A_WRITE if self._extractor is self._local else 1, 0
            for start in range(0, len(turns), size):
                read = filter(
                    None, (self._read(history, t, live) for t in turns[start : start + size])
                )
                batches, sources = [], []
                for heading, row, message_ids in read:
                    batches.append((heading, row))
                    sources += message_ids
                if history.add_facts(batches, sources):
                    found += sum(len(row["facts"]) for _, row in batches)
        return f"{found} facts from {len(turns)} turns"

    def _read(
        self, history: History, turn: Turn, live: bool
    ) -> tuple[Entry, Entry, list[str]] | None:
        """A batch's heading and row, and the ids of the messages that were looked at."""
        with history.lock:
            start, own = turn.read, list(turn.message_ids)
            thread = history.ledger.threads[turn.project, turn.thread]
            window = thread[max(0, turn.position - _EARLIER_TURNS) : turn.position]
            earlier = {t.id: list(t.message_ids) for t in window if t.message_ids}
        before = _context([*earlier.values(), own[:start]])
        ids = [*before, *own[start:]]
        bodies = history.log.bodies(ids)
        if start == len(own) or len(bodies) < len(ids):  # another worker got there first
            return None
        messages = [load_message(bodies[key].message) for key in ids]
        new = messages[len(before) :]
        related = partial(_related, history, turn, bodies[own[-1]].thread_id, [*map(text_of, new)])
        facts = self._extract(Reading(new, messages[: len(before)], self._settings.domain, related))
        facts = [f for f in facts if f.type != "preference" or self._settings.preferences]

        heading: Entry = {"turn": turn.id, "read": [start, len(own)], "uses": {turn.id: len(own)}}
        if any(fact.points_back for fact in facts):
            heading["uses"] |= {key: len(keys) for key, keys in earlier.items()}
        if facts:
            now = datetime.now(UTC)
            at = now if live and abs(now - turn.at) < _LIVE else turn.at
            heading |= {"id": new_id(), "project": turn.project, "thread": turn.thread}
            heading |= {
                "at": at.isoformat(),
                "has_preference": any(f.type == "preference" for f in facts),
            }
        stated, seen = [], Counter[int]()
        for fact in facts:
            # Reading a message again gives the same ids, which corrections refer to.
            key = fingerprint(turn.id, start + fact.message, seen[fact.message], size=6)
            seen[fact.message] += 1
            placed = fact.model_copy(update={"message": start + fact.message})
            stated.append((key, role_of(new[fact.message]), placed))
        return heading, facts_row(bodies[own[-1]].thread_id, stated), ids

    def _extract(self, reading: Reading) -> Sequence[Fact]:
        if self._extractor is not self._local:
            try:
                facts = [Fact.model_validate(fact) for fact in self._extractor.extract(reading)]
                if not all(0 <= fact.message < len(reading.messages) for fact in facts):
                    raise ModelError("A fact names a message that was not given.")
                return facts
            except Exception as error:
                warn(f"The extractor failed, and the local one stands in. {describe(error)}")
        return self._local.extract(reading)


def _context(turns: Sequence[Sequence[str]]) -> list[str]:
    ids = [key for turn in turns for key in turn]
    ends = {key for turn in turns if turn for key in (turn[0], turn[-1])}
    return [key for n, key in enumerate(ids) if key in ends or n >= len(ids) - _EARLIER_MESSAGES]


def _related(history: History, turn: Turn, thread_id: str, texts: Sequence[str]) -> list[GraphNode]:
    """The nodes that share words with `texts`, and the thread's latest."""
    said = " ".join(text[:_RELATED_CHARS] for text in texts)
    with history.lock:
        state = history.graphs.of(turn.project).state
        nodes = [
            node
            for kind in ("decision", "task", "error", "goal")
            for node in (*state.sharing(kind, said, 5), *[*state.recent(kind, thread_id)][:3])
        ]
    return [node for node in dict.fromkeys(nodes) if node.status != "invalidated"]
