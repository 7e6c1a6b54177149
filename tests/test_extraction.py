"""The local extractor on prose, with the shipped weights. No sentence here is a training line."""

from itertools import chain
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, convert_to_messages
from safetensors.torch import save_file

from langchain_taoctx import Memory
from langchain_taoctx.core.cache import Cache
from langchain_taoctx.core.extraction.local import LocalExtractor
from langchain_taoctx.core.extraction.prose import features, tagger
from langchain_taoctx.core.extraction.prose.labels import files_in
from langchain_taoctx.core.extraction.prose.network import Linker, Voter, load_network
from langchain_taoctx.core.extraction.prose.phrases import TAGS
from langchain_taoctx.core.graph.facts import Reading
from langchain_taoctx.core.messages.content import text_of
from langchain_taoctx.core.models.files import DEFAULT_MODEL, find_file
from tests.training import corpus, examples, fit

OFFER = "Three ways:\n\n1. **Polling**: simple\n2. **Webhooks**: instant\n3. **Email**"
OFFER_ZH = "同步订单有两种办法：\n\n1. **定时轮询**：简单\n2. **消息推送**：实时"


def read(*messages, before=(), **more):
    reading = Reading(convert_to_messages(messages), convert_to_messages(before), **more)
    facts = LocalExtractor().extract(reading)
    assert all(fact.evidence in text_of(reading.messages[fact.message]) for fact in facts)
    return facts


def stated(facts, type, status):
    return " | ".join(f.label for f in facts if (f.type, f.status) == (type, status)).lower()


@pytest.mark.parametrize(
    ("text", "type", "status", "words"),
    [
        ("We decided to use Postgres for orders.", "decision", "active", "postgres for orders"),
        ("数据库改用PostgreSQL。", "decision", "active", "postgresql"),
        ("Let's disable caching.", "decision", "active", "disable caching"),
        ("We won't use Kafka, it's too heavy for us.", "decision", "rejected", "kafka"),
        ("I finished the invoice importer.", "task", "completed", "invoice importer"),
        ("We still need to write the upgrade guide.", "task", "pending", "upgrade guide"),
        ("退款接口还没写。", "task", "pending", "退款接口"),
        ("The deploy fails with a checksum mismatch.", "error", "open", "checksum mismatch"),
        ("Fixed the deadlock in the scheduler.", "error", "resolved", "deadlock"),
        ("Our goal is to launch the partner API.", "goal", "active", "partner api"),
        ("I installed tenacity for the retries.", "dependency", "active", "tenacity"),
        ("From now on, keep your answers brief.", "preference", "active", "brief"),
        ("以后请用中文回答。", "preference", "active", "中文"),
    ],
)
def test_a_statement_becomes_a_short_fact(text, type, status, words):
    label = stated(read(text), type, status)
    assert words in label and len(label) < len(text)


@pytest.mark.parametrize(
    "text",
    [
        "Should we use MongoDB for the orders?",
        "If we switched to MongoDB, would the queries get faster?",
        "Don't use MongoDB.",
        "Have you finished the importer?",
        "要不要换成 MongoDB？",
        "Don't switch from MySQL to MongoDB.",
        "We might switch from MySQL to MongoDB.",
        "不要把 Redis 换成 MongoDB。",
        "The status changes from pending to paid.",
        "My old company switched from MySQL to Oracle years ago.",
    ],
)
def test_questions_suppositions_and_refusals_settle_nothing(text):
    facts = read(text)
    assert not stated(facts, "decision", "active") + stated(facts, "task", "completed")


@pytest.mark.parametrize(
    ("text", "label", "old", "reason"),
    [
        ("Switch from Redis to Valkey because it is free.", "Valkey", "Redis", "it is free"),
        (
            "Switch the orders database from MySQL to PostgreSQL, because we need JSONB.",
            "PostgreSQL for the orders database",
            "MySQL",
            "need JSONB",
        ),
        ("Let's switch from PostgreSQL to MySQL.", "MySQL", "PostgreSQL", None),
        ("Replace Celery with RQ.", "RQ", "Celery", None),
        ("Use pnpm instead of npm, since installs are fast.", "pnpm", "npm", "installs are fast"),
        ("Drop Redux and use Zustand.", "Zustand", "Redux", None),
        ("Mongo is out. We'll go with Postgres.", "Postgres", "Mongo", None),
        ("把 Redis 换成 Memcached，因为协议变了。", "Memcached", "Redis", "协议变了"),
        ("订单库从MySQL迁到PostgreSQL。", "订单库用 PostgreSQL", "MySQL", None),
        ("不用Vue了改用React。", "React", "Vue", None),
    ],
)
def test_a_change_carries_the_old_choice_and_the_reason(text, label, old, reason):
    (fact,) = read(text)
    assert (fact.label, fact.replaces, fact.reason) == (label, old, reason)


def graph_after(memory, *turns, threads=False):
    for n, turn in enumerate(turns):
        messages = list(zip(("user", "assistant"), turn.split(" | "), strict=False))
        memory.add(messages, user_id="ada", thread_id=f"t{n * threads}", append=True)
    return memory.graph(user_id="ada")


@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "statuses"),
    [
        ("Use Postgres for orders.", "Use Redis for the cache.", ["active", "active"]),
        ("Let's enable caching.", "Let's disable caching.", ["superseded", "active"]),
        (
            "Let's use MySQL for the orders database.",
            "Switch the orders database from MySQL to PostgreSQL, because we need JSONB.",
            ["superseded", "active"],
        ),
        ("Let's use SQLite.", "SQLite is too slow. Turn on WAL mode.", ["active", "active"]),
        (
            "Use Postgres for orders.",
            "The orders page is too slow. Let's use lazy loading.",
            ["active", "active"],
        ),
    ],
)
def test_a_decision_ends_only_its_rival(memory, first, second, statuses, threads):
    graph = graph_after(memory, first, second, threads=threads)
    assert [node.status for node in graph.decisions(None)] == statuses


@pytest.mark.parametrize(
    ("old", "new", "turns"),
    [
        (
            "cron",
            "Airflow",
            [
                "Also schedule it with cron at 2am. | Added the cron entry.",
                "cron silently skipped two nights. I'm done with it, put the job in Airflow",
            ],
        ),
        (
            "Celery",
            "Huey",
            [
                "Let's use Celery for background jobs. | OK.",
                "ops won't give us a broker. so the other one | Ported the two tasks to Huey.",
            ],
        ),
        (
            "BERT",
            "FastText",
            [
                "情感分类这块我们用 BERT 微调。 | 训练脚本写好了。",
                "线上没有显卡，BERT 一条要八百毫秒，太慢了。 | 可以试试 FastText，它很快。",
                "行，就它了。",
            ],
        ),
    ],
)
def test_a_change_of_mind_need_not_be_spelled_out(memory, old, new, turns):
    step = graph_after(memory, *turns).why(new)[-1]
    assert old in step.old and new in step.new


@pytest.mark.parametrize(
    "turns",
    [
        "Use Redis for sessions./Use Redis for the queue./Switch the queue from Redis to SQS.",
        "Use MySQL for billing./Use MySQL for analytics./Switch analytics from MySQL to Druid.",
        "会话用 Redis。/任务队列用 Redis。/任务队列从 Redis 换成 Kafka，因为需要持久化。",
    ],
)
def test_one_tool_can_serve_two_subjects_and_be_replaced_for_one(memory, turns):
    graph = graph_after(memory, *(f"{turn} | OK." for turn in turns.split("/")))
    assert [node.status for node in graph.decisions(None)] == ["active", "superseded", "active"]


def test_going_back_leaves_the_first_choice_without_the_later_reason(memory):
    turns = ("Let's use npm.", "Switch from npm to pnpm.", "Go back to npm, because Docker breaks.")
    steps = graph_after(memory, *turns).why("npm")
    assert [(s.old, s.new, s.reason) for s in steps] == [
        ("npm", "pnpm", ""),
        ("pnpm", "npm", "Docker breaks"),
    ]


def test_a_question_makes_no_broken_error():
    assert not read("Why were emails sent three times?")
    label = stated(read("Why is the login page returning 500?"), "error", "open")
    assert label == "the login page returning 500"


def test_a_folder_with_the_default_model_stands_in_for_the_hub(tmp_path, monkeypatch):
    copy, other = find_file(DEFAULT_MODEL, "config.json").parent, tmp_path / "other"
    other.mkdir()
    save_file(
        {"embeddings.word_embeddings.weight": torch.ones(9, 384)}, other / "model.safetensors"
    )
    assert features.load_backbone("cpu", other) is features.load_backbone("cpu")

    monkeypatch.setattr(features, "DEFAULT_MODEL", str(other))  # which cannot be loaded
    monkeypatch.setattr(tagger, "_marked", Cache(8))
    settings = {"embedder": DeterministicFakeEmbedding(size=8), "compressor_model": copy}
    with Memory(tmp_path / "memory", strict=True, **settings) as memory:
        assert graph_after(memory, "We decided to use Postgres for orders.").decisions()


@pytest.mark.parametrize(
    ("offer", "reply", "label"),
    [
        (OFFER, "the second one", "Webhooks"),
        (OFFER, "Go with option 1.", "Polling"),
        (OFFER_ZH, "就第二个吧", "消息推送"),
        ("I suggest a message queue between the two services.", "Yes, let's do that.", "queue"),
    ],
)
def test_a_reply_picks_from_what_was_offered(offer, reply, label):
    (fact,) = read(reply, before=[("assistant", offer)])
    assert label in fact.label and (fact.status, fact.points_back) == ("active", True)


def test_an_offer_alone_or_a_question_about_it_decides_nothing():
    facts = read(("assistant", OFFER), ("user", "How hard is the second one?"))
    assert not stated(facts, "decision", "active")


def test_a_pasted_log_names_the_error():
    log = "```\n12:00:01 starting\n12:00:02 FATAL: role app does not exist\n```"
    assert "role app does not exist" in stated(read(f"the api won't start\n{log}"), "error", "open")


def test_only_the_user_has_preferences_and_system_prompts_are_not_read():
    wish = "From now on, keep your answers brief."
    assert not stated(read(AIMessage(wish)), "preference", "active")
    assert not read(SystemMessage("We decided to use Postgres."))


def test_small_talk_yields_nothing():
    assert not read(
        ("user", "We spent Sunday at the beach and the kids built a sandcastle. So much fun!"),
        ("assistant", "How lovely! I finished knitting a scarf for my niece."),
    )


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "See `src/app.py`, README.md and the Dockerfile.",
            ["src/app.py", "README.md", "Dockerfile"],
        ),
        ("改了config.yml和`docs/设计.md`。", ["config.yml", "docs/设计.md"]),
        ("Edit /etc/hosts or .github/ci.yml.", ["/etc/hosts", ".github/ci.yml"]),
        ("Node.js calls os.path, res.json(), e.g. and/or v1.2.3 on https://a.example/x.html", []),
    ],
)
def test_file_names(text, names):
    assert [name for _, name in files_in(text)] == names


def test_of_a_huge_message_only_the_ends_are_read(monkeypatch):
    sizes, states = [], features.Backbone.states

    def counted(self, rows):
        sizes.extend(len(row.ids) for row in rows)
        return states(self, rows)

    monkeypatch.setattr(features.Backbone, "states", counted)
    filler = "The worker retries the job and logs the exception.\n" * 400_000
    facts = read(f"{filler}\nWe decided to use Postgres for the job queue.")
    assert "postgres" in stated(facts, "decision", "active") and sum(sizes) < 3_000


@settings(max_examples=40)
@given(
    st.lists(
        st.sampled_from([*"`\n \x00\ud800（?", "```\n", "用 Redis", "Fixed a.py", "<s>", "1. x"])
    )
)
def test_odd_text_is_read_without_failing(parts):
    read(HumanMessage("".join(parts)), AIMessage("".join(reversed(parts))))


def test_the_layers_match_those_of_transformers():
    from transformers import AutoModel

    backbone = features.load_backbone("cpu")
    rows = [backbone.tokenize(text, True) for text in ("Use Redis.", "数据库改用 PostgreSQL。")]
    with torch.inference_mode():
        model = AutoModel.from_pretrained(DEFAULT_MODEL)
        theirs = model(torch.tensor([rows[1].ids]), output_hidden_states=True).hidden_states
        ours = backbone.states(rows)[1][:, features.WIDTH :]
    assert torch.allclose(ours, theirs[features.LAYERS][0], atol=1e-4)


def test_the_training_text_is_well_formed():
    frames = [corpus.from_frames(language, Random(0)) for language in corpus.LANGUAGES]
    for speaker, marked in chain(*corpus.written(), *chain(*frames), corpus.small_talk()):
        _, marks = corpus.unmarked(marked)
        assert speaker in "ua" and all(m.end > m.start and set(m.kinds) <= set(TAGS) for m in marks)


def test_fitting_lowers_the_loss_of_a_voter_and_of_the_linker(tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "CACHE", tmp_path / "states")
    backbone, voter = features.load_backbone("cpu"), Voter().eval()
    talks = [examples.Conversation(backbone, talk) for talk in corpus.written()[:2]]
    examples.encode(backbone, passages := [p for talk in talks for p in talk.passages])
    linker, batch = Linker().eval(), [*fit.linker_examples(load_network().voters[0], talks)]
    voter.tags.bias.data.fill_(-4)

    def losses():
        torch.manual_seed(0)
        return fit.voter_loss(voter, passages).item(), fit.linker_loss(linker, batch).item()

    before = losses()
    fit.fit_voter(voter, talks, Random(0))
    fit.fit_linker(linker, batch * 8, Random(0))
    assert all(now < then for now, then in zip(losses(), before, strict=True))
