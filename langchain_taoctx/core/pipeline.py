"""Running the stages. `Memory.prepare`, the Runnable and the nodes all come through here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from langchain_core.messages import BaseMessage, HumanMessage

from langchain_taoctx.core.arguments import check_time
from langchain_taoctx.core.assembly import Block, assemble, considered
from langchain_taoctx.core.briefing import brief
from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.compaction.compactor import Compactor
from langchain_taoctx.core.compression.beaver import Beaver
from langchain_taoctx.core.compression.turns import compress, whole_turns
from langchain_taoctx.core.errors import warn
from langchain_taoctx.core.extraction.stage import Extraction
from langchain_taoctx.core.history.alignment import align
from langchain_taoctx.core.history.archive import Archive
from langchain_taoctx.core.history.view import View
from langchain_taoctx.core.messages.content import CALL_TOKENS, prompt_tokens
from langchain_taoctx.core.messages.injected import is_users
from langchain_taoctx.core.options import Options
from langchain_taoctx.core.recall import RECALL_STAGES, Recall, skip, stage
from langchain_taoctx.core.report import CandidateReport, Prepared, StageReport
from langchain_taoctx.core.request import Request
from langchain_taoctx.core.retrieval import retrieve
from langchain_taoctx.core.scope import Scope
from langchain_taoctx.core.scoring import score
from langchain_taoctx.core.settings import PROFILES, Settings
from langchain_taoctx.core.text.counting import TokenCounter, default_counter
from langchain_taoctx.core.text.terms import is_courtesy

_MATCHES = 200  # or one for every `_TOKENS_PER_MATCH` of a larger budget
_TOKENS_PER_MATCH = 15
_TURNS_IN_PROGRESS = 256
_NO_MEMORY = "there is no user_id or thread_id"


class Pipeline:
    def __init__(
        self, archive: Archive, settings: Settings, beaver: Beaver, counter: TokenCounter | None
    ) -> None:
        self.settings = settings
        self.archive, self.beaver, self._counter = archive, beaver, counter
        self.extraction = Extraction(archive, settings)
        self._in_progress: Cache[str, Recall] = Cache(_TURNS_IN_PROGRESS)

    @cached_property
    def count(self) -> TokenCounter:
        return self._counter or default_counter()

    def with_tools(self, options: Options, schemas: Sequence[str]) -> Options:
        tokens = sum(CALL_TOKENS + self.count(schema) for schema in schemas)
        return options.then(Options(tool_tokens=tokens or None))

    def request(
        self,
        messages: Sequence[BaseMessage],
        scope: Scope,
        options: Options,
        now: datetime | None = None,
    ) -> Request:
        reserved = (options.reserve_tokens or 0) + (options.tool_tokens or 0)
        settings = options.apply(self.settings)
        return Request(messages, scope, settings, check_time("now", now), reserved, self.count)

    def remember(self, request: Request, reply: Sequence[BaseMessage] = ()) -> StageReport:
        """Record a request and its reply in the middle of a run, which goes on if that fails."""
        scope = request.scope
        with stage("remember", [], strict=request.settings.strict) as report:
            if not scope.has_memory:
                skip(report, _NO_MEMORY)
            else:
                with self.archive.history(scope.owner) as history:
                    changed = history.add(
                        [*request.given, *reply], scope, request.now, append=False
                    )
                report.detail = f"{len(changed)} turns written"
        return report

    def extract(self, scope: Scope, *, strict: bool, live: bool = True) -> StageReport:
        """Update the graph from what the thread has recorded. The turns are safe if that fails."""
        with stage("extract_graph", [], strict=strict) as report:
            if not scope.has_memory:
                skip(report, _NO_MEMORY)
            elif self.settings.extractor == "none":
                skip(report, "the extractor is off")
            else:
                report.detail = self.extraction.run(scope.owner, scope, live=live)
        return report

    def prepare(self, request: Request, recall: Recall | None = None) -> Prepared:
        """The prompt for `request`. What is missing or stale in `recall` is computed."""
        return self.finish(request, self.advance(request, recall, "compress"))

    def advance(self, request: Request, recall: Recall | None, through: str) -> Recall:
        """`recall`, carried on up to and including the stage `through`."""
        if recall is None or recall.key != request.key:
            known = self._in_progress.get(request.key) if request.continues_turn else None
            recall = known or Recall(key=request.key)
        recall = recall.model_copy(update={"stages": list(recall.stages)})
        runs = {"retrieve": self._retrieve, "score": self._score, "compress": self._compress}
        for name in RECALL_STAGES[len(recall.stages) : RECALL_STAGES.index(through) + 1]:
            with stage(name, recall.stages, strict=request.settings.strict) as report:
                runs[name](request, recall, report)
        if len(recall.stages) == len(RECALL_STAGES) and not recall.failed:
            self._in_progress.put(request.key, recall.model_copy())
        return recall

    def finish(self, request: Request, recall: Recall) -> Prepared:
        """Assemble the block and fit the thread beside it. `recall` keeps only what was used."""
        stages, block = list(recall.stages), Block()
        with stage("assemble", stages, strict=request.settings.strict) as report:
            block = self._assemble(request, recall, report)
        messages = self._compact(request, block, stages)
        if block.text:
            asked = [n for n, m in enumerate(messages) if is_users(m)]
            messages.insert(asked[-1], HumanMessage(block.text))
        candidates = [
            CandidateReport(**c.model_dump(exclude={"passages"}), kept_tokens=block.kept[c.turn_id])
            for c in recall.candidates
        ]
        outcome = {
            "recalled_tokens": block.tokens,
            "prompt_tokens": prompt_tokens(messages, self.count),
            "stages": stages,
            "candidates": candidates,
        }
        return Prepared(
            messages, request.blank_report().model_copy(update=outcome), block.considered
        )

    def _retrieve(self, request: Request, recall: Recall, report: StageReport) -> None:
        if reason := _reason_not_to_retrieve(request):
            return skip(report, reason)
        with self._view(request, recall) as view:
            recall.as_of, passages = view.as_of, int(view.rows.sum())
        if not passages:
            return skip(report, "nothing is stored beyond what the request holds")
        space = self.archive.space
        vector = space.embedder.query(request.query.text)  # slow, so outside the history's lock
        limit = max(_MATCHES, request.memory_budget // _TOKENS_PER_MATCH)
        with self._view(request, recall) as view:
            recall.matches = retrieve(
                view, request.query, vector, space.embedder.signature.floor, limit
            )
        report.detail = f"{len(recall.matches)} of {passages:,} passages match"

    def _score(self, request: Request, recall: Recall, report: StageReport) -> None:
        if not recall.matches:
            return skip(report, "nothing was retrieved")
        matches, recall.matches = recall.matches, []
        profile = PROFILES[request.settings.profile]
        with self._view(request, recall) as view:
            recall.candidates = score(
                view, request.query, matches, request.memory_budget, profile, self.count
            )
        report.detail = f"{len(recall.candidates)} turns are candidates"

    def _compress(self, request: Request, recall: Recall, report: StageReport) -> None:
        if not (candidates := recall.candidates):
            return skip(report, "there are no candidates")
        recall.candidates = [c.model_copy(update={"passages": []}) for c in candidates]
        with self._view(request, recall) as view:
            recall.excerpts = whole_turns(view, candidates)  # also what a failure below leaves
            if reason := _reason_not_to_compress(request, recall):
                return skip(report, reason)
            recall.excerpts = compress(
                view, request.query, candidates, request.memory_budget, self.beaver, self.count
            )
        report.detail = f"{len(recall.excerpts)} sentences kept from {len(candidates)} turns"

    def _assemble(self, request: Request, recall: Recall, report: StageReport) -> Block:
        block, budget = Block(), request.memory_budget
        has_searched = not (recall.failed or _reason_not_to_retrieve(request))
        if recall.excerpts or has_searched or (budget and request.settings.preferences):
            with self._view(request, recall) as view:
                query, recall.as_of = request.query if has_searched else None, view.as_of
                briefing = brief(view, query, recall, request.settings, budget, self.count)
                block = assemble(view, briefing, recall.excerpts, budget, self.count)
                block = replace(block, considered=considered(view, recall.candidates, block))
        recall.excerpts = block.excerpts
        report.detail = f"{len(block.kept)} turns in {block.tokens:,} of {budget:,} tokens"
        if not block.text:
            skip(report, "there is nothing to add")
        return block

    def _compact(
        self, request: Request, block: Block, stages: list[StageReport]
    ) -> list[BaseMessage]:
        with stage("compact", stages, strict=request.settings.strict) as report:
            if (plan := request.plan(block.tokens)) is None:
                skip(
                    report,
                    "there is no max_prompt_tokens" if request.limit is None else "the thread fits",
                )
                return [message for step in request.steps for message in step.messages]
            report.detail = (
                f"{plan.end} of {len(request.steps)} steps in at most {plan.tokens:,} tokens"
            )
            return self._compactors[request.scope.has_memory].compact(request.steps, plan)
        # The budget holds even when the compressor's model does not load.
        plan = request.plan(block.tokens)
        assert plan is not None
        return Compactor(Beaver(None), self.count, references=request.scope.has_memory).compact(
            request.steps, plan
        )

    @cached_property
    def _compactors(self) -> dict[bool, Compactor]:
        """By whether the thread has a memory, in which a reference can be looked up."""
        return {has: Compactor(self.beaver, self.count, references=has) for has in (False, True)}

    @contextmanager
    def _view(self, request: Request, recall: Recall) -> Iterator[View]:
        """What `request` may recall: not the turns that it holds, nor any added since it began."""
        with self.archive.reading(request.scope.owner, again=request.has_read) as history:
            request.has_read = True
            placed = [
                place.turn for place in align(request.turns, history.ledger.thread(request.scope))
            ]
            as_of = recall.as_of
            if as_of is None and request.continues_turn and placed and placed[-1]:
                as_of = placed[-1].entry
            hidden = [turn for turn in placed[len(placed) - request.turns_in_prompt :] if turn]
            yield View(history, request.scope.project_key, hidden, as_of)


def _reason_not_to_retrieve(request: Request) -> str | None:
    least = request.settings.retrieve_min_tokens
    if not request.scope.has_memory:
        return _NO_MEMORY
    if not request.opening or is_courtesy(request.query.text):
        return "the user has said nothing to search for"
    if not request.memory_budget:
        return "the budget leaves no room for memory"
    if least and (tokens := prompt_tokens(request.given, request.count)) < least:
        return f"the request has {tokens:,} tokens, under retrieve_min_tokens ({least:,})"
    return None


def _reason_not_to_compress(request: Request, recall: Recall) -> str | None:
    settings, sizes = request.settings, [candidate.tokens for candidate in recall.candidates]
    if PROFILES[settings.profile].least_kept == 1:
        return f"the {settings.profile} profile packs whole turns"
    spent = sum(report.ms for report in recall.stages)
    if settings.prepare_budget_ms is not None and spent > settings.prepare_budget_ms:
        warn(
            f"prepare_budget_exceeded: over {settings.prepare_budget_ms:g} ms; packing whole turns."
        )
        return "prepare_budget_exceeded"
    if sum(sizes) < settings.compress_min_tokens and sizes[0] < request.memory_budget // 2:
        return f"the evidence has {sum(sizes):,} tokens, under compress_min_tokens"
    return None
